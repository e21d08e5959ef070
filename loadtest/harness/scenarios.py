"""Load scenarios: the number of connections, and the number of ids in a request."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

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

    @property
    def rows(self) -> int:
        return self.batch or 1

    def draw(self, ids: Sequence[str]) -> list[list[str]]:
        """Return random ids for each request. The seed is fixed, and the load repeats the list."""
        # Draw more ids for a large shop, or its load would touch no more rows than a small one's.
        count = min(max(len(ids), _IDS_DRAWN), _IDS_DRAWN * self.rows)
        drawn = random.Random(0).choices(ids, k=count)
        return [drawn[end - self.rows : end] for end in range(self.rows, count + 1, self.rows)]


ONE_CONNECTION = Scenario(connections=1)
MANY_CONNECTIONS = Scenario(connections=64)
BATCHES = Scenario(connections=4, batch=1000)
SIZES = {
    # Enough connections to keep the server busy, and too few to fill its queue.
    "single": MANY_CONNECTIONS,
    "1": Scenario(connections=64, batch=1),
    "10": Scenario(connections=64, batch=10),
    "100": Scenario(connections=32, batch=100),
    "1000": BATCHES,
    "10000": Scenario(connections=2, batch=10_000),
}
