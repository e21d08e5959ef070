"""How each kind of server is asked for scores, and what makes its answer right."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from loadtest.harness.scenarios import Request, Scenario
from loadtest.harness.workload import Workload

Row = dict[str, Any]

TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False)
class Dialect:
    """failsoft's routes, which the usual stack has too."""

    workload: Workload

    @property
    def id_field(self) -> str:
        return self.workload.record.id_field

    def headers(self) -> Mapping[str, str]:
        """One request's own."""
        return {}

    def requests(self, scenario: Scenario) -> list[Request]:
        requests = []
        for ids in scenario.draw(self.workload.record.ids):
            headers = {"Host": "127.0.0.1", "Content-Type": "application/json", **self.headers()}
            lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
            head = f"POST {self.path(scenario)} HTTP/1.1\r\n{lines}".encode()
            body = msgspec.json.encode(self.body(ids, scenario))
            message = b"%sContent-Length: %d\r\n\r\n%s" % (head, len(body), body)
            requests.append(Request(ids, message))
        return requests

    def path(self, scenario: Scenario) -> str:
        return "/v1/score/batch" if scenario.batch else "/v1/score"

    def body(self, ids: list[str], scenario: Scenario) -> dict[str, object]:
        return {self.id_field: ids if scenario.batch else ids[0]}

    def rows_of(self, body: bytes) -> list[Row]:
        answer = msgspec.json.decode(body)
        rows: list[Row] = answer.get("results", [answer])
        return rows

    def is_right(self, row: Row, asked: str) -> bool:
        """Whether it is the healthy score of the id that was asked for, by the model it names."""
        scores = self.workload.scores.get(row.get("model", self.workload.current_model))
        return bool(scores and row[self.id_field] == asked and is_near(row["score"], scores[asked]))


class Bento(Dialect):
    def path(self, scenario: Scenario) -> str:
        return f"/{_endpoint(scenario)}"

    def body(self, ids: list[str], scenario: Scenario) -> dict[str, object]:
        return {"ids": ids}

    def rows_of(self, body: bytes) -> list[Row]:
        return msgspec.json.decode(body, type=list[Row])


class OpenInference(Dialect):
    """MLServer's protocol."""

    def path(self, scenario: Scenario) -> str:
        return f"/v2/models/{_endpoint(scenario)}/infer"

    def body(self, ids: list[str], scenario: Scenario) -> dict[str, object]:
        tensor = {"name": self.id_field, "shape": [len(ids)], "datatype": "BYTES", "data": ids}
        return {"inputs": [tensor]}

    def rows_of(self, body: bytes) -> list[Row]:
        return _rows({each["name"]: each["data"] for each in msgspec.json.decode(body)["outputs"]})


class FeastLookup(Dialect):
    """`feast serve` answers with features, and no score."""

    def path(self, scenario: Scenario) -> str:
        return "/get-online-features"

    def body(self, ids: list[str], scenario: Scenario) -> dict[str, object]:
        service = self.workload.record.feature_service
        return {"feature_service": service, "entities": {self.id_field: ids}}

    def rows_of(self, body: bytes) -> list[Row]:
        answer = msgspec.json.decode(body)
        columns = (each["values"] for each in answer["results"])
        return _rows(dict(zip(answer["metadata"]["feature_names"], columns, strict=True)))

    def is_right(self, row: Row, asked: str) -> bool:
        return row == {self.id_field: asked, **self.workload.features[asked]}


def is_near(score: float | None, right: float) -> bool:
    return score is not None and abs(score - right) <= TOLERANCE


def _endpoint(scenario: Scenario) -> str:
    """Adaptive batching pays only where many small requests wait together."""
    return "batched" if scenario.connections > 1 and not scenario.batch else "direct"


def _rows(columns: Mapping[str, list[Any]]) -> list[Row]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
