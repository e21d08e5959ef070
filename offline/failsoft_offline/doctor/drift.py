"""Compares a published model's schema with Feast's current definitions."""

from collections.abc import Iterator

from failsoft.core.schema import Schema, View
from failsoft_offline.adopt.on_demand import source_code


def differences(published: Schema, current: Schema) -> Iterator[str]:
    """Describe each difference as "X is A in the model and B in Feast"."""
    ours, theirs = _facts(published), _facts(current)
    for what in ours | theirs:
        if ours.get(what) != theirs.get(what):
            yield (
                f"{what} is {ours.get(what, 'absent')} in the model "
                f"and {theirs.get(what, 'absent')} in Feast"
            )
    functions = {view.name: source_code(view) for view in current.on_demand}
    for view in published.on_demand:
        if functions.get(view.name) != source_code(view):
            yield f"the function of the on-demand view {view.name} has changed in Feast"


def _facts(schema: Schema) -> dict[str, object]:
    facts: dict[str, object] = {f"the key type of {key.name}": key.type for key in schema.keys}
    for view in schema.views:
        facts |= _facts_of(view)
    for computed in schema.on_demand:
        facts |= {f"{computed.name}:{each.feast_name}": each.type for each in computed.features}
    return facts | {f"the request's {each.name}": each.type for each in schema.request_inputs}


def _facts_of(view: View) -> dict[str, object]:
    return {
        f"the ttl of {view.name}": f"{view.ttl_seconds:,.0f} s" if view.ttl_seconds else "none",
        f"the stored name of {view.name}": view.table,
        f"the key of {view.name}": ", ".join(sorted(view.join_keys)) or "none",
        **{f"{view.name}:{feature.feast_name}": feature.type for feature in view.features},
    }
