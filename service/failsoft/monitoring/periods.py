"""The counts of a period, in the shape that the status page draws."""

from typing import Self

import msgspec
import numpy as np

from failsoft.monitoring.empties import empties_by_view
from failsoft.scoring.counters import LATENCY_BOUNDS, Counts


class ViewPeriod(msgspec.Struct):
    lookups: int
    empties: dict[str, int]
    injected: dict[str, int]
    sources: dict[str, int]


class Period(msgspec.Struct):
    views: dict[str, ViewPeriod]
    rows: dict[str, int]
    """By answer: healthy, degraded or rejected."""
    requests: int
    shed: int
    model_errors: int
    p50_seconds: float | None
    p99_seconds: float | None

    @classmethod
    def of(cls, counts: Counts) -> Self:
        views = {
            name: ViewPeriod(each.lookups, each.empties, each.injected, {})
            for name, each in empties_by_view(counts).items()
        }
        rows, buckets = {}, [0] * (len(LATENCY_BOUNDS) + 1)
        for key, count in counts.items():
            match key:
                case "sources", view, source:
                    views[view].sources[source] = int(count)
                case "rows", answer:
                    rows[answer] = int(count)
                case "latency", _, bucket:
                    buckets[int(bucket)] += int(count)
        shed, errors = (int(counts.get((kind,), 0)) for kind in ("shed_requests", "model_errors"))
        return cls(
            views, rows, sum(buckets), shed, errors, _latency(buckets, 0.5), _latency(buckets, 0.99)
        )


def _latency(buckets: list[int], quantile: float) -> float | None:
    """Estimate a latency quantile by interpolating within its bucket, as Prometheus does."""
    if not any(buckets):
        return None
    edges = [0, *LATENCY_BOUNDS, LATENCY_BOUNDS[-1]]
    return float(np.interp(quantile * sum(buckets), np.cumsum([0, *buckets]), edges))
