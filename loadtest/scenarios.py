"""The requests that make up a load."""

import random
from collections.abc import Mapping
from dataclasses import dataclass, field

import msgspec

from loadtest.workload import Record

_IDS_DRAWN = 200_000


@dataclass(frozen=True)
class Request:
    ids: list[str]
    message: bytes
    """Headers and body, as they are sent."""


@dataclass(frozen=True)
class Scenario:
    connections: int
    batch: int | None = None
    """Ids in a request to the batch route. None for the single route."""
    fields: Mapping[str, object] = field(default_factory=dict)
    """Added to every body, such as `explain`."""

    @property
    def rows(self) -> int:
        return self.batch or 1

    def requests(self, record: Record) -> list[Request]:
        """Requests for random ids, the same each time, to be sent round and round."""
        path = b"/v1/score/batch" if self.batch else b"/v1/score"
        head = b"POST %s HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n" % path
        drawn = random.Random(0).choices(record.ids, k=_IDS_DRAWN)
        requests = []
        for start in range(0, len(drawn) - self.rows + 1, self.rows):
            ids = drawn[start : start + self.rows]
            body = msgspec.json.encode(
                {record.id_field: ids if self.batch else ids[0], **self.fields}
            )
            requests.append(
                Request(ids, head + b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
            )
        return requests


LONE = Scenario(connections=1)
CROWD = Scenario(connections=64)
BATCHES = Scenario(connections=4, batch=1000)
