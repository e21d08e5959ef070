"""Where each row's values came from: the lookup and the source of each view."""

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
class Provenance:
    views: dict[str, ViewReport]
    views_as_json: msgspec.Raw
    injected: frozenset[str]
    """The views whose lookup a fault emptied."""
    degraded: bool
    rejected: bool


class ProvenanceCache:
    """Rows with the same outcomes, sources and ages share one object."""

    def __init__(self, views: list[str]) -> None:
        self._views = views
        self._cached = lru_cache(maxsize=1024)(self._make)
        self.healthy = self._cached(*[0] * 3 * len(views))

    def of(
        self, outcomes: Codes, sources: Codes, ages: NDArray[np.float64] | None
    ) -> list[Provenance]:
        """One for each row. The arguments have shape (n_views, n_rows)."""
        seconds = np.zeros(sources.shape, dtype=np.int64)
        if ages is not None:
            dated = (sources == SNAPSHOT) | (sources == STALE)
            np.copyto(seconds, ages, casting="unsafe", where=dated)
        codes: list[list[int]] = np.concatenate([outcomes, sources, seconds]).tolist()
        return list(map(self._cached, *codes, strict=True))

    def _make(self, *codes: int) -> Provenance:
        count = len(self._views)
        outcomes, sources, ages = codes[:count], codes[count:-count], codes[-count:]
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
        return Provenance(
            views, as_json, frozenset(injected), max(sources) > REQUEST, REJECTED in sources
        )
