"""One worker's counts since they were last saved. Counting has to cost almost nothing."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from failsoft.scoring.reports import Report

LATENCY_BOUNDS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 1, 5)
"""Seconds."""


class Kind(NamedTuple):
    labels: tuple[str, ...]
    meaning: str


KINDS = {
    "lookups": Kind(("feature_view", "outcome", "injected"), "Lookups, by what the store said."),
    "sources": Kind(("feature_view", "source"), "Where the values that were scored came from."),
    "rows": Kind(("answer",), "Rows answered: healthy, degraded or rejected."),
    "model_errors": Kind((), "Rows on which the pipeline raised."),
    "unseen_categories": Kind(("feature",), "Text values that the training rows did not have."),
    "requests": Kind(("route", "status"), "Scoring requests."),
    "shed_requests": Kind((), "Requests turned away because too many rows were waiting."),
    "latency": Kind(("route", "bucket"), "Scoring requests, by their place in LATENCY_BOUNDS."),
    "latency_seconds": Kind(("route",), "Time spent on scoring requests."),
}

Counts = dict[tuple[str, ...], float]
"""By a name from `KINDS`, followed by that kind's labels."""


class Tally:
    def __init__(self) -> None:
        self._reports: Counter[Report] = Counter()
        self._durations: dict[tuple[str, int], list[float]] = defaultdict(list)
        self._others: Counter[tuple[str, ...]] = Counter()

    def count_rows(self, reports: list[Report]) -> None:
        if reports.count(reports[0]) == len(reports):
            self._reports[reports[0]] += len(reports)
        else:
            self._reports.update(reports)

    def count_request(self, route: str, status: int, seconds: float) -> None:
        self._durations[route, status].append(seconds)

    def count(self, *key: str, times: int = 1) -> None:
        self._others[key] += times

    def drain(self) -> Counts:
        counts: Counts = defaultdict(float, self._others)
        for report, rows in self._reports.items():
            answer = "rejected" if report.rejected else "degraded" if report.degraded else "healthy"
            counts["rows", answer] += rows
            for view, story in report.views.items():
                counts["lookups", view, story.lookup, str(view in report.injected).lower()] += rows
                counts["sources", view, story.source or "reject"] += rows
        for (route, status), durations in self._durations.items():
            counts["requests", route, str(status)] += len(durations)
            counts["latency_seconds", route] += sum(durations)
            for bucket, times in enumerate(np.bincount(np.searchsorted(LATENCY_BOUNDS, durations))):
                if times:
                    counts["latency", route, str(bucket)] += int(times)
        for drained in (self._reports, self._durations, self._others):
            drained.clear()
        return dict(counts)
