"""The counts and the health, in Prometheus's format."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate, product
from typing import get_args

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.utils import floatToGoString

from failsoft.core.outcomes import OUTCOMES, SOURCES
from failsoft.core.schema import Schema
from failsoft.monitoring.health import Health, Part
from failsoft.scoring.counters import (
    AGE_BOUNDS,
    BATCH,
    FEATURES,
    KINDS,
    LATENCY_BOUNDS,
    SINGLE,
    Counts,
)

_ROUTES = (SINGLE, BATCH, FEATURES)
_STATUSES = ("200", "401", "403", "404", "413", "422", "500", "503")


@dataclass(frozen=True)
class Metrics:
    """A collector for `prometheus_client.generate_latest`."""

    counts: Counts
    health: Health
    schema: Schema

    def collect(self) -> Iterable[Metric]:
        counts = dict.fromkeys(self._expected(), 0.0) | self.counts
        for name, kind in KINDS.items():
            counter = CounterMetricFamily(f"failsoft_{name}", kind.meaning, labels=kind.labels)
            for key in sorted(key for key in counts if key[0] == name):
                counter.add_metric(key[1:], counts[key])
            yield counter
        yield from self._histograms()
        yield from self._gauges()

    def _expected(self) -> Iterator[tuple[str, ...]]:
        """Series that start at 0, since `rate()` misses a counter's first rise otherwise."""
        views = [view.name for view in self.schema.views]
        yield from product(["lookups"], views, OUTCOMES, ["false", "true"])
        yield from product(["sources"], views, [source or "reject" for source in SOURCES])
        yield from product(["rows"], ["healthy", "degraded", "rejected"])
        yield from product(["requests"], _ROUTES, _STATUSES)
        texts = [column.name for column in self.schema.model_columns if column.type == "string"]
        yield from product(["unseen_categories"], texts)
        yield from ((name,) for name, kind in KINDS.items() if not kind.labels)

    def _histograms(self) -> Iterator[Metric]:
        latency = HistogramMetricFamily(
            "failsoft_request_duration_seconds",
            "Time to answer a request for scores or features.",
            labels=["route"],
        )
        for route in _ROUTES:
            self._add_buckets(latency, "latency", route, LATENCY_BOUNDS)
        ages = HistogramMetricFamily(
            "failsoft_row_age_ratio",
            "Age of sampled rows from the store, as a share of their view's ttl.",
            labels=["feature_view"],
        )
        for view in self.schema.views:
            if view.ttl_seconds:
                self._add_buckets(ages, "age", view.name, AGE_BOUNDS)
        yield from (latency, ages)

    def _add_buckets(
        self, histogram: HistogramMetricFamily, name: str, label: str, bounds: tuple[float, ...]
    ) -> None:
        edges = [*map(floatToGoString, bounds), "+Inf"]
        each = (self.counts.get((name, label, str(at)), 0) for at in range(len(edges)))
        buckets = list(zip(edges, accumulate(each), strict=True))
        histogram.add_metric([label], buckets, self.counts.get((f"{name}_sum", label), 0))

    def _gauges(self) -> Iterator[Metric]:
        health, snapshot = self.health, self.health.snapshot
        is_open = {name: store.breaker == "open" for name, store in health.stores.items()}
        refused = {part: part in health.refused for part in get_args(Part)}
        ttls = {view.name: view.ttl_seconds for view in self.schema.views if view.ttl_seconds}
        ages = snapshot.age_seconds if snapshot else {}
        yield GaugeMetricFamily("failsoft_ready", "1 once /readyz is 200.", health.ready)
        yield _gauge("breaker_open", "1 while any worker's breaker is open.", "store", is_open)
        yield _gauge("reload_refused", "1 while the file on disk is refused.", "part", refused)
        yield _gauge("model_info", "The model in use.", "model", {health.model: 1})
        compiled = {health.not_compiled_because or "": health.compiled}
        yield _gauge("model_compiled", "1 if all of the model is compiled.", "obstacle", compiled)
        yield _gauge("ttl_seconds", "How long a view's rows are good for.", "feature_view", ttls)
        yield _gauge(
            "snapshot_age_seconds", "Age of the snapshot's newest row.", "feature_view", ages
        )
        yield GaugeMetricFamily(
            "failsoft_snapshot_rows", "Rows in the snapshot.", snapshot.rows if snapshot else 0
        )
        live = health.live_copy
        by_view: dict[str, tuple[str, Mapping[str, float] | None]] = {
            "snapshot_lag_seconds": (
                "Since the snapshot last matched the store.",
                snapshot.lag_seconds if snapshot else None,
            ),
            "max_lag_seconds": (
                "The default policy's limit on lag.",
                snapshot.max_lag_seconds if snapshot else None,
            ),
            "lost_rows": ("Copied rows that the store has lost.", live.lost_rows if live else None),
            "outdated_rows": (
                "Copied rows of which the store has an older version.",
                live.outdated_rows if live else None,
            ),
        }
        for name, (meaning, values) in by_view.items():
            yield _gauge(name, meaning, "feature_view", values or {})
        yield GaugeMetricFamily(
            "failsoft_live_copy_failing", "1 while it cannot be written.", bool(live and live.error)
        )


def _gauge(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    gauge = GaugeMetricFamily(f"failsoft_{name}", meaning, labels=[label])
    for labelled, value in values.items():
        gauge.add_metric([labelled], value)
    return gauge
