"""failsoft's dialect with each of its options, and all that an answer must then say."""

import secrets
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from failsoft.chaos.faults import Fault, RowFault
from failsoft.model.manifest import Model
from loadtest.harness.dialects import Dialect, Row, is_near
from loadtest.harness.scenarios import Scenario

_SUPPLIED = ("recency_days", "tenure_days")
"""All of one view's features."""


@dataclass(frozen=True, eq=False)
class Healthy(Dialect):
    """Every lookup is `ok`, and `model` gives the score."""

    model: Model

    @cached_property
    def scores(self) -> dict[str, float]:
        return self.workload.scores[self.model.manifest.id]

    def lookup_of(self, asked: str) -> str:
        return "ok"

    def is_right(self, row: Row, asked: str) -> bool:
        lookup = self.lookup_of(asked)
        return (
            is_near(row["score"], self.scores[asked])
            and row["model"] == self.model.manifest.id
            and row["degraded"] == (lookup != "ok")
            and {view["lookup"] for view in row["views"].values()} == {lookup}
        )


class Explained(Healthy):
    def body(self, ids: list[str], scenario: Scenario) -> dict[str, object]:
        return super().body(ids, scenario) | {"explain": True}

    def is_right(self, row: Row, asked: str) -> bool:
        return super().is_right(row, asked) and row.get("features") == self.workload.features[asked]


class Supplied(Healthy):
    """The values differ from the stored ones, so that ignoring them would show."""

    @cached_property
    def features(self) -> dict[str, dict[str, float]]:
        return {
            id_: stored | {name: stored[name] + 30 for name in _SUPPLIED}
            for id_, stored in self.workload.features.items()
        }

    @cached_property
    def scores(self) -> dict[str, float]:
        rows = pd.DataFrame(list(self.features.values()))
        scores = self.model.pipeline.predict_proba(rows)[:, 1].tolist()
        return dict(zip(self.features, scores, strict=True))

    def body(self, ids: list[str], scenario: Scenario) -> dict[str, object]:
        lists = {name: [self.features[id_][name] for id_ in ids] for name in _SUPPLIED}
        given = lists if scenario.batch else {name: each[0] for name, each in lists.items()}
        return super().body(ids, scenario) | {"features": given}


@dataclass(frozen=True, eq=False)
class Keyed(Healthy):
    key: str

    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.key}"}


class Traced(Healthy):
    """No two requests have the same headers, so each one's must be parsed."""

    def headers(self) -> dict[str, str]:
        return {"traceparent": f"00-{secrets.token_hex(16)}-{secrets.token_hex(8)}-01"}


class BreakerOpen(Healthy):
    def lookup_of(self, asked: str) -> str:
        return "circuit_open"


@dataclass(frozen=True, eq=False)
class Faulted(Healthy):
    """The snapshot stands in for the rows that `fault` hits, and the medians for their nulls."""

    fault: Fault

    @cached_property
    def hit(self) -> set[str]:
        ids = self.workload.record.ids
        hits = RowFault(self.fault, self.model.manifest.schema).hits([ids])
        return {id_ for id_, is_hit in zip(ids, hits, strict=True) if is_hit}

    @cached_property
    def scores(self) -> dict[str, float]:
        manifest = self.model.manifest
        healthy = self.workload.scores[manifest.id]
        if self.fault.kind != "null":
            return healthy
        typical = pd.DataFrame([manifest.typical_row])
        return healthy | dict.fromkeys(self.hit, self.model.pipeline.predict_proba(typical)[0, 1])

    def lookup_of(self, asked: str) -> str:
        return self.fault.kind if asked in self.hit else "ok"
