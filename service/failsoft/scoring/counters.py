"""One worker's counts since they were last saved. Counting must cost almost nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from failsoft.core.schema import Schema
from failsoft.features.provenance import Provenance

SINGLE, BATCH = "/v1/score", "/v1/score/batch"
FEATURES = "/get-online-features"
"""The names that requests are counted under."""
LATENCY_BOUNDS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 1, 5)
"""Seconds."""
AGE_BOUNDS = (0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 0.9, 1)
"""Shares of a view's ttl."""


class Kind(NamedTuple):
    labels: tuple[str, ...]
    meaning: str


KINDS = {
    "lookups": Kind(("feature_view", "outcome", "injected"), "Lookups, by what the store said."),
    "sources": Kind(("feature_view", "source"), "Where the values that were scored came from."),
    "rows": Kind(("answer",), "Rows answered: healthy, degraded or rejected."),
    "model_errors": Kind((), "Rows on which the pipeline raised."),
    "unseen_categories": Kind(("feature",), "Text values that the training rows did not have."),
    "requests": Kind(("route", "status"), "Requests for scores or features."),
    "shed_requests": Kind((), "Requests turned away because too many rows were waiting."),
}

Counts = dict[tuple[str, ...], float]
"""By a name from `KINDS`, followed by that kind's labels.

A histogram, `latency` by route or `age` by view, has `(name, label, place in its bounds)` for each
bucket and `(name + "_sum", label)`.
"""


def summed(periods: Iterable[Counts]) -> Counts:
    total: Counts = defaultdict(float)
    for counts in periods:
        for key, count in counts.items():
            total[key] += count
    return dict(total)


class Counters:
    def __init__(self) -> None:
        self._rows: Counter[Provenance] = Counter()
        self._durations: dict[tuple[str, int], list[float]] = defaultdict(list)
        self._others: Counter[tuple[str, ...]] = Counter()
        self.latest_read: tuple[Schema, NDArray[np.float64], float] | None = None
        """A batch's event times, and the clock. Only the last before each save is looked at."""

    def count_rows(self, provenance: list[Provenance]) -> None:
        if provenance.count(provenance[0]) == len(provenance):
            self._rows[provenance[0]] += len(provenance)
        else:
            self._rows.update(provenance)

    def count_request(self, route: str, status: int, seconds: float) -> None:
        self._durations[route, status].append(seconds)

    def count(self, *key: str, times: int = 1) -> None:
        self._others[key] += times

    def drain(self) -> Counts:
        counts: Counts = defaultdict(float, self._others)
        for each, rows in self._rows.items():
            answer = "rejected" if each.rejected else "degraded" if each.degraded else "healthy"
            counts["rows", answer] += rows
            for view, report in each.views.items():
                counts["lookups", view, report.lookup, str(view in each.injected).lower()] += rows
                counts["sources", view, report.source or "reject"] += rows
        for (route, status), durations in self._durations.items():
            counts["requests", route, str(status)] += len(durations)
            _observe(counts, "latency", route, LATENCY_BOUNDS, durations)
        if self.latest_read:
            _observe_ages(counts, *self.latest_read)
            self.latest_read = None
        for drained in (self._rows, self._durations, self._others):
            drained.clear()
        return dict(counts)


def _observe_ages(counts: Counts, schema: Schema, times: NDArray[np.float64], now: float) -> None:
    """One value a view, the middle row's, so that a sweep of old entities is but one sample."""
    for view, of_view in zip(schema.views, times, strict=True):
        found = np.sort(of_view[np.isfinite(of_view)])
        if view.ttl_seconds and len(found):
            age = max(now - found.item(len(found) // 2), 0)
            _observe(counts, "age", view.name, AGE_BOUNDS, [age / view.ttl_seconds])


def _observe(
    counts: Counts, name: str, label: str, bounds: tuple[float, ...], values: list[float]
) -> None:
    counts[f"{name}_sum", label] += sum(values)
    for bucket, times in enumerate(np.bincount(np.searchsorted(bounds, values))):
        if times:
            counts[name, label, str(bucket)] += int(times)
