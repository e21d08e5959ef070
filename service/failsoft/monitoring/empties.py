"""The empties per feature view, as `/v1/empties` and the log show them."""

from collections import defaultdict

from pydantic import BaseModel, Field

from failsoft.log import log
from failsoft.scoring.counters import Counts

_ENOUGH_LOOKUPS = 20
_NEARLY_ALL = 0.95
HINTS = {
    "not_found": (
        "Nearly every id is missing from the store. It may be empty, or written under another "
        "project, database, key type or key serialization version. Run `failsoft doctor`."
    ),
    "expired": (
        "Nearly every row is older than its view's ttl. Materialize newer rows or, for "
        "historical data, serve with --as-of DATE."
    ),
}


class Empties(BaseModel):
    lookups: int = 0
    empties: dict[str, int] = Field(default_factory=dict, description="Real ones, by outcome.")
    injected: dict[str, int] = Field(default_factory=dict, description="Those that faults caused.")


def empties_by_view(counts: Counts) -> dict[str, Empties]:
    views: dict[str, Empties] = defaultdict(Empties)
    for (kind, *labels), count in sorted(counts.items()):
        if kind == "lookups":
            view, outcome, injected = labels
            views[view].lookups += int(count)
            if outcome != "ok":
                by_outcome = views[view].injected if injected == "true" else views[view].empties
                by_outcome[outcome] = int(count)
    return dict(views)


def log_empties(counts: Counts) -> None:
    for view, counted in empties_by_view(counts).items():
        if counted.empties or counted.injected:
            log.warning("empties", feature_view=view, **counted.model_dump(), **_hint(counted))


def hints(counts: Counts) -> list[str]:
    """The likely causes, where nearly all of a view's lookups miss."""
    views = empties_by_view(counts).values()
    return list(dict.fromkeys(hint for view in views for hint in _hint(view).values()))


def _hint(counted: Empties) -> dict[str, str]:
    threshold = max(counted.lookups * _NEARLY_ALL, _ENOUGH_LOOKUPS)
    for outcome, hint in HINTS.items():
        if counted.empties.get(outcome, 0) >= threshold:
            return {"hint": hint}
    return {}
