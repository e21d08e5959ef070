"""`forget`: erase entities from every copy that failsoft keeps, and keep them out from then on.

The hashes are saved first. If the rest is cut short, no later command brings the ids back, and
running it again finishes the job.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from failsoft.chaos.registry import FaultRegistry
from failsoft.core.ids import canonical_id, canonical_ids
from failsoft.core.schema import Id, Key, Schema
from failsoft.errors import FailsoftError, RequestError
from failsoft.model.repository import current_manifest
from failsoft.workspace.forgotten import Forgotten
from failsoft.workspace.paths import Workspace
from failsoft.workspace.settings import Settings
from failsoft_offline.adopt.snapshots import refresh_snapshot
from failsoft_offline.jobs.locking import locked
from failsoft_offline.shop.definitions import load_definitions
from failsoft_offline.shop.erasing import erase_from_files, erase_from_store
from failsoft_offline.shop.features import KEY
from failsoft_offline.shop.layout import Shop
from failsoft_offline.shop.materializing import snapshot_shop

_ANY_KEY = Key("id", "string", case_folded=True)


@dataclass(frozen=True)
class Erased:
    ids: int
    """How many different ones were given."""
    customers: int | None = None
    """How many of them a shop had lines of. None for an adopted repo, which is left as it is."""
    lines: int = 0


def forget(
    workspace: Workspace, settings: Settings, given: Sequence[str], *, force: bool = False
) -> Erased:
    """Each of `given` is an id or, where a model has several entities, `KEY=ID`."""
    is_adopted = workspace.facts().kind == "adopted"
    with locked(workspace):
        if is_adopted:
            return _forget_in_adopted(workspace, settings, given, force)
        return _forget_in_shop(Shop(workspace, settings), given)


def _forget_in_shop(shop: Shop, given: Sequence[str]) -> Erased:
    # As `ingest` does. A list saved on Windows and passed by xargs has a return on every id.
    ids = _by_join_key(load_definitions(shop).schema, [each.strip() for each in given])[KEY]
    # `ingest --replace` may yet turn this into a shop of e-mail ids.
    folded = {str(each).casefold() for each in ids if "@" in str(each)}
    customers, lines = erase_from_files(shop, _remember(shop.workspace, {KEY: ids | folded}))
    _end_faults(shop.workspace, shop.settings, ids)
    try:
        _replace_snapshots(shop.workspace, shop.settings, lambda: _snapshot_or_none(shop))
    finally:
        erase_from_store(shop, [str(each) for each in ids])
    return Erased(len(ids), customers, lines)


def _snapshot_or_none(shop: Shop) -> None:
    """If a new snapshot cannot be written, the old one must still go."""
    try:
        snapshot_shop(shop, force=True)
    except FailsoftError:
        shop.workspace.snapshot_file.unlink()
        raise


def _forget_in_adopted(
    workspace: Workspace, settings: Settings, given: Sequence[str], force: bool
) -> Erased:
    schema = current_manifest(workspace.model_dir).schema
    ids = _by_join_key(schema, given)
    count = sum(map(len, ids.values()))
    _remember(workspace, ids)
    _end_faults(workspace, settings, set().union(*ids.values()))
    _replace_snapshots(
        workspace,
        settings,
        lambda: refresh_snapshot(workspace, settings, force=force, leaving=count),
    )
    return Erased(count)


def _by_join_key(schema: Schema, given: Sequence[str]) -> dict[str, set[Id]]:
    """Canonical ids by their entity's own join key, which covers every name it is asked by."""
    keys = {key.name: key for key in schema.keys}
    entities = {
        spelling: (join_key, keys[name])
        for view in schema.views
        for name, join_key in zip(view.keys, view.join_keys, strict=True)
        for spelling in (name, join_key)
    }
    join_keys = sorted({join_key for join_key, _ in entities.values()})
    ids = defaultdict(set)
    for each in given:
        name, equals, value = each.partition("=")
        if not equals or name not in entities:
            if len(join_keys) != 1:
                raise RequestError(
                    f"This model has several entities, so say which {each!r} is: "
                    f"{' or '.join(f'{join_key}={each}' for join_key in join_keys)}."
                )
            name, value = join_keys[0], each
        join_key, key = entities[name]
        ids[join_key].add(canonical_id(key, value))
    return ids


def _remember(workspace: Workspace, ids: dict[str, set[Id]]) -> Forgotten:
    forgotten = Forgotten.of(workspace)
    for join_key, own in ids.items():
        forgotten.add(join_key, own)
    forgotten.save(workspace)
    return forgotten


def _replace_snapshots(
    workspace: Workspace, settings: Settings, write: Callable[[], object]
) -> None:
    """Write the snapshot again, and drop the copies that services made of earlier ones."""
    copies = _in_state(workspace, settings, "*snapshot-*")
    if workspace.snapshot_file.exists():
        write()
    for copy in copies:
        copy.unlink(missing_ok=True)


def _end_faults(workspace: Workspace, settings: Settings, ids: set[Id]) -> None:
    """A service keeps its faults in a file, with the ids that they list."""
    gone = set(canonical_ids(_ANY_KEY, list(ids)))
    for file in _in_state(workspace, settings, "faults.json"):
        chaos = FaultRegistry(file.parent)
        for fault in chaos.active():
            rows = (it.values() if isinstance(it, dict) else [it] for it in fault.ids or ())
            if gone.intersection(canonical_ids(_ANY_KEY, [each for row in rows for each in row])):
                chaos.clear(fault.id)
        chaos.drop_expired()


def _in_state(workspace: Workspace, settings: Settings, pattern: str) -> list[Path]:
    places = {workspace.state_dir, settings.state_dir or workspace.state_dir}
    return [file for place in places for file in place.glob(f"serve-*/run/{pattern}")]
