"""Where each row's values came from. Rows with the same story share one report."""

from dataclasses import dataclass
from functools import lru_cache

import msgspec
import numpy as np
from numpy.typing import NDArray

from failsoft.core.outcomes import (
    INJECTED,
    OUTCOMES,
    REJECTED,
    REQUEST,
    SNAPSHOT,
    SOURCES,
    STALE,
    Codes,
    Outcome,
    Source,
)


class ViewReport(msgspec.Struct, frozen=True, omit_defaults=True):
    lookup: Outcome
    source: Source | None
    """None where the policy rejected the row."""
    age_seconds: int | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Report:
    views: dict[str, ViewReport]
    views_as_json: msgspec.Raw
    injected: frozenset[str]
    """The views whose lookup a fault emptied."""
    degraded: bool
    rejected: bool


class Reports:
    def __init__(self, views: list[str]) -> None:
        self._views = views
        self._report = lru_cache(maxsize=1024)(self._make)
        self.healthy = self._report(*[0] * 3 * len(views))

    def of(self, outcomes: Codes, sources: Codes, ages: NDArray[np.float64] | None) -> list[Report]:
        seconds = np.zeros(sources.shape, dtype=np.int64)
        if ages is not None:
            dated = (sources == SNAPSHOT) | (sources == STALE)
            np.copyto(seconds, ages, casting="unsafe", where=dated)
        stories: list[list[int]] = np.concatenate([outcomes, sources, seconds]).tolist()
        return list(map(self._report, *stories, strict=True))

    def _make(self, *story: int) -> Report:
        count = len(self._views)
        outcomes, sources, ages = story[:count], story[count:-count], story[-count:]
        views = {
            view: ViewReport(
                OUTCOMES[outcome % INJECTED],
                SOURCES[source],
                max(age, 0) if source in (SNAPSHOT, STALE) else None,
            )
            for view, outcome, source, age in zip(self._views, outcomes, sources, ages, strict=True)
        }
        injected = (view for view, code in zip(views, outcomes, strict=True) if code >= INJECTED)
        as_json = msgspec.Raw(msgspec.json.encode(views))
        return Report(
            views, as_json, frozenset(injected), max(sources) > REQUEST, REJECTED in sources
        )
