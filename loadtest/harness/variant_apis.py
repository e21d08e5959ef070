"""The requests for each variant of failsoft, and the answers that it must give."""

import secrets
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from failsoft.chaos.faults import Fault, RowFault
from failsoft.model.manifest import Model
from loadtest.harness.scenarios import Scenario
from loadtest.harness.server_apis import Row, ServerApi, is_close

_SUPPLIED = ("recency_days", "tenure_days")
"""All of one view's features."""


@dataclass(frozen=True, eq=False)
class Healthy(ServerApi):
    """Expects every lookup to be `ok`, and the score to come from `model`."""

    model: Model

    @cached_property
    def scores(self) -> dict[str, float]:
        return self.workload.scores[self.model.manifest.id]

    def expected_lookup(self, requested_id: str) -> str:
        return "ok"

    def is_correct(self, row: Row, requested_id: str) -> bool:
        lookup = self.expected_lookup(requested_id)
        return (
            is_close(row["score"], self.scores[requested_id])
            and row["model"] == self.model.manifest.id
            and row["degraded"] == (lookup != "ok")
            and {view["lookup"] for view in row["views"].values()} == {lookup}
        )


class Explained(Healthy):
    def body(self, ids: list[str], scenario: Scenario) -> dict[str, object]:
        return super().body(ids, scenario) | {"explain": True}

    def is_correct(self, row: Row, requested_id: str) -> bool:
        return (
            super().is_correct(row, requested_id)
            and row.get("features") == self.workload.features[requested_id]
        )


class Supplied(Healthy):
    """Sends feature values that differ from the stored ones, so ignoring them fails the check."""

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
    """Sends a new trace header with each request, so the server cannot reuse parsed headers."""

    def headers(self) -> dict[str, str]:
        return {"traceparent": f"00-{secrets.token_hex(16)}-{secrets.token_hex(8)}-01"}


class BreakerOpen(Healthy):
    def expected_lookup(self, requested_id: str) -> str:
        return "circuit_open"


@dataclass(frozen=True, eq=False)
class Faulted(Healthy):
    """Expects snapshot values for the rows that `fault` affects, or medians for a `null` fault."""

    fault: Fault

    @cached_property
    def affected_ids(self) -> set[str]:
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
        return healthy | dict.fromkeys(
            self.affected_ids, self.model.pipeline.predict_proba(typical)[0, 1]
        )

    def expected_lookup(self, requested_id: str) -> str:
        return self.fault.kind if requested_id in self.affected_ids else "ok"
