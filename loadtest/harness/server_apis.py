"""Each server's HTTP API: how to build its requests, and how to check its answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from loadtest.harness.scenarios import Request, Scenario
from loadtest.harness.workload import Workload

Row = dict[str, Any]

TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False)
class ServerApi:
    """failsoft's API, which the `usual` peer has too. Subclasses adapt it to other servers."""

    workload: Workload
    tolerance: float = field(default=TOLERANCE, kw_only=True)

    @property
    def id_field(self) -> str:
        return self.workload.record.id_field

    def headers(self) -> Mapping[str, str]:
        """Return extra headers. It is called once for each request."""
        return {}

    def requests(self, scenario: Scenario) -> list[Request]:
        return [
            Request(ids, post(self.path(scenario), self.body(ids, scenario), self.headers()))
            for ids in scenario.draw(self.workload.record.ids)
        ]

    def path(self, scenario: Scenario) -> str:
        return "/v1/score/batch" if scenario.batch else "/v1/score"

    def body(self, ids: list[str], scenario: Scenario) -> dict[str, object]:
        return {self.id_field: ids if scenario.batch else ids[0]}

    def parse_rows(self, body: bytes) -> list[Row]:
        answer = msgspec.json.decode(body)
        rows: list[Row] = answer.get("results", [answer])
        return rows

    def is_correct(self, row: Row, requested_id: str) -> bool:
        """Check that the row has the requested id, and its healthy score from the row's model."""
        scores = self.workload.scores.get(row.get("model", self.workload.current_model))
        return bool(
            scores
            and row[self.id_field] == requested_id
            and is_close(row["score"], scores[requested_id], self.tolerance)
        )


class BentoApi(ServerApi):
    def path(self, scenario: Scenario) -> str:
        return f"/{_endpoint(scenario)}"

    def body(self, ids: list[str], scenario: Scenario) -> dict[str, object]:
        return {"ids": ids}

    def parse_rows(self, body: bytes) -> list[Row]:
        return msgspec.json.decode(body, type=list[Row])


class OpenInferenceApi(ServerApi):
    """MLServer's protocol."""

    def path(self, scenario: Scenario) -> str:
        return f"/v2/models/{_endpoint(scenario)}/infer"

    def body(self, ids: list[str], scenario: Scenario) -> dict[str, object]:
        tensor = {"name": self.id_field, "shape": [len(ids)], "datatype": "BYTES", "data": ids}
        return {"inputs": [tensor]}

    def parse_rows(self, body: bytes) -> list[Row]:
        return _rows({each["name"]: each["data"] for each in msgspec.json.decode(body)["outputs"]})


class FeastServeApi(ServerApi):
    """`feast serve` answers with features, and no score."""

    def path(self, scenario: Scenario) -> str:
        return "/get-online-features"

    def body(self, ids: list[str], scenario: Scenario) -> dict[str, object]:
        service = self.workload.record.feature_service
        return {"feature_service": service, "entities": {self.id_field: ids}}

    def parse_rows(self, body: bytes) -> list[Row]:
        answer = msgspec.json.decode(body)
        columns = (each["values"] for each in answer["results"])
        return _rows(dict(zip(answer["metadata"]["feature_names"], columns, strict=True)))

    def is_correct(self, row: Row, requested_id: str) -> bool:
        return row == {self.id_field: requested_id, **self.workload.features[requested_id]}


def post(path: str, body: object, headers: Mapping[str, str] = {}) -> bytes:
    """A request with a JSON body, as it is sent."""
    every = {"Host": "127.0.0.1", "Content-Type": "application/json", **headers}
    lines = "".join(f"{name}: {value}\r\n" for name, value in every.items())
    head, content = f"POST {path} HTTP/1.1\r\n{lines}".encode(), msgspec.json.encode(body)
    return b"%sContent-Length: %d\r\n\r\n%s" % (head, len(content), content)


def is_close(score: float | None, expected: float, tolerance: float = TOLERANCE) -> bool:
    return score is not None and abs(score - expected) <= tolerance


def _endpoint(scenario: Scenario) -> str:
    """Choose a peer's endpoint. Adaptive batching helps only with many small requests at once."""
    return "batched" if scenario.connections > 1 and not scenario.batch else "direct"


def _rows(columns: Mapping[str, list[Any]]) -> list[Row]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
