"""Whether answers are degraded now, and why, in one sentence."""

from collections import Counter
from typing import Literal

import msgspec

from failsoft.monitoring.health import Health
from failsoft.monitoring.periods import Period

_CAUSES = {
    "null": "rows of {} have empty cells",
    "not_found": "rows of {} are missing",
    "expired": "rows of {} have expired",
    "timeout": "lookups of {} time out",
    "error": "lookups of {} fail",
    "outdated": "rows of {} have gone back in time",
    "circuit_open": "the store's breaker is open",
}
_FALLBACKS = {
    "snapshot": "the snapshot",
    "stale": "an expired row",
    "reduced": "a reduced model",
    "fill": "a fill",
}


class Verdict(msgspec.Struct, frozen=True):
    level: Literal["idle", "healthy", "degraded", "failing"]
    sentence: str


def verdict(now: Period, health: Health) -> Verdict:
    """Describe the worst problem in `now`, the last few seconds, or say that there is none."""
    rows = sum(now.rows.values())
    if not health.ready:
        return Verdict("failing", "Not ready: neither the store nor a snapshot can answer.")
    if now.shed:
        share = _percent(now.shed, now.requests)
        return Verdict("failing", f"Overloaded: {share} of requests are turned away.")
    if rejected := now.rows.get("rejected"):
        share = _percent(rejected, rows)
        return Verdict("failing", f"The policy rejects {share} of rows, because {_cause(now)}.")
    if now.model_errors:
        share = _percent(now.model_errors, rows)
        return Verdict("failing", f"The pipeline fails on {share} of rows.")
    if degraded := now.rows.get("degraded"):
        share = _percent(degraded, rows)
        return Verdict(
            "degraded",
            f"{share} of answers are degraded, because {_cause(now)}; {_fallbacks(now)}.",
        )
    if any(store.breaker == "open" for store in health.stores.values()):
        return Verdict("degraded", "A breaker is open, so the next answers may be degraded.")
    if not rows:
        return Verdict("idle", "Ready, and nothing was scored in the last few seconds.")
    return Verdict("healthy", "Answers are healthy: none needed a fallback.")


def _cause(now: Period) -> str:
    """Name the most frequent real empty and the most frequent injected one."""
    real, injected = _most_frequent(now, "empties"), _most_frequent(now, "injected")
    causes = filter(None, (real, injected and f"{injected} (injected)"))
    return " and ".join(causes) or "requests supply nulls"


def _most_frequent(now: Period, field: str) -> str | None:
    by_view = {name: getattr(view, field) for name, view in now.views.items()}
    outcomes = sum(map(Counter, by_view.values()), Counter[str]())
    if not outcomes:
        return None
    ((outcome, _),) = outcomes.most_common(1)
    hit = [name for name, counted in by_view.items() if outcome in counted]
    return _CAUSES[outcome].format(" and ".join(hit) if len(hit) < 3 else f"{len(hit)} views")


def _fallbacks(now: Period) -> str:
    sources = sum((Counter(view.sources) for view in now.views.values()), Counter[str]())
    used = [_FALLBACKS[source] for source, _ in sources.most_common() if source in _FALLBACKS]
    return f"{' or '.join(used)} stands in"


def _percent(part: int, whole: int) -> str:
    """Format a share, never rounded to 0% or 100%. `part` may be counted before `whole`."""
    share = part / max(whole, part)
    return "<1%" if share < 0.01 else f"{min(share, 0.99) if share < 1 else 1:.0%}"
