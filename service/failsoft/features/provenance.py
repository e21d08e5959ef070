"""Where each row's values came from: the lookup and the source of each view."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import batched

import msgspec
import numpy as np

from failsoft.core.outcomes import (
    FILL,
    INJECTED,
    OUTCOMES,
    REDUCED,
    REJECTED,
    REQUEST,
    SNAPSHOT,
    SOURCES,
    STALE,
    Codes,
    Outcome,
    Source,
)
from failsoft.features.fallback import Fallback

_NONE = -1


class ViewReport(msgspec.Struct, frozen=True, omit_defaults=True):
    lookup: Outcome
    source: Source | None
    """None where the policy rejected the row."""
    age_seconds: int | None = None
    lag_seconds: int | None = None
    """For a row from the snapshot: since it was last known to be the store's current row."""


@dataclass(frozen=True, slots=True, eq=False)
class Provenance:
    views: dict[str, ViewReport]
    views_as_json: msgspec.Raw
    injected: frozenset[str]
    """The views whose lookup a fault emptied."""
    degraded: bool
    rejected: bool
    is_guess: bool
    """Whether a reduced model, a fill or a row past its limit on lag stood in."""


class ProvenanceCache:
    """Rows with the same outcomes, sources, ages and lags share one object."""

    def __init__(self, views: list[str]) -> None:
        self._views = views
        self._cached = lru_cache(maxsize=1024)(self._make)
        self.healthy = self._cached(0, *[0] * 2 * len(views), *[_NONE] * 2 * len(views))

    def of(self, outcomes: Codes, fallback: Fallback) -> list[Provenance]:
        """One for each row. `outcomes` has shape (n_views, n_rows)."""
        count, sources = len(self._views), fallback.sources
        codes = np.full((1 + 4 * count, outcomes.shape[1]), _NONE)
        codes[0] = 0 if fallback.past_lag is None else fallback.past_lag
        codes[1 : 1 + count], codes[1 + count : 1 + 2 * count] = outcomes, sources
        if fallback.ages is not None and fallback.lags is not None:
            seconds = np.maximum([fallback.ages, fallback.lags], 0)
            is_dated = ((sources == SNAPSHOT) | (sources == STALE)) & (seconds == seconds)
            dates = codes[1 + 2 * count :].reshape(seconds.shape)
            np.copyto(dates, seconds, casting="unsafe", where=is_dated)
        return list(map(self._cached, *codes.tolist(), strict=True))

    def _make(self, past_lag: int, *codes: int) -> Provenance:
        outcomes, sources, ages, lags = batched(codes, len(self._views), strict=True)
        views = {
            view: ViewReport(
                OUTCOMES[outcome % INJECTED],
                SOURCES[source],
                *(None if seconds == _NONE else seconds for seconds in dates),
            )
            for view, outcome, source, *dates in zip(
                self._views, outcomes, sources, ages, lags, strict=True
            )
        }
        injected = (view for view, code in zip(views, outcomes, strict=True) if code >= INJECTED)
        return Provenance(
            views,
            msgspec.Raw(msgspec.json.encode(views)),
            frozenset(injected),
            degraded=max(sources) > REQUEST,
            rejected=REJECTED in sources,
            is_guess=bool(past_lag) or REDUCED in sources or FILL in sources,
        )
