"""What the scoring core asks of an online store."""

import asyncio
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray

from failsoft.core.outcomes import Codes
from failsoft.core.schema import Ids, Schema, Values
from failsoft.store.breaker import CircuitBreaker

_LARGE_READ_ROWS = 256
_NO_LIMIT = nullcontext()


@dataclass(slots=True)
class Rows:
    """What the store holds, before anyone has judged it."""

    values: Values
    """A corrupt value is infinite."""
    times: NDArray[np.float64]
    """Event times by view and row: NaN where there is no row, minus infinity where corrupt."""
    failures: Codes | None = None
    """Why the store gave no answer, and 0 where it gave one. None if it always did."""

    @classmethod
    def blank(cls, schema: Schema, count: int) -> Self:
        times = np.empty((len(schema.views), count))
        times.fill(np.nan)
        return cls(schema.empty_values(count), times)

    def fail(self, views: list[int] | slice, rows: slice, codes: int | list[int]) -> None:
        if self.failures is None:
            self.failures = np.zeros(self.times.shape, dtype=np.uint8)
        self.failures[views, rows] = codes


class LargeReadLimit:
    """Limits the round trips that all large reads together have running or queued.

    A server's round trips go in order, so a small read waits for no more than these.
    """

    def __init__(self, chunk_rows: int, round_trips: int) -> None:
        self._most_small_rows = min(chunk_rows, _LARGE_READ_ROWS)
        self._semaphore = asyncio.Semaphore(round_trips)

    def for_rows(self, count: int) -> AbstractAsyncContextManager[None]:
        """What a read of `count` rows holds during each round trip."""
        return self._semaphore if count > self._most_small_rows else _NO_LIMIT


class Reader(Protocol):
    @property
    def breakers(self) -> Sequence[CircuitBreaker]:
        """One for each server that it reads from."""

    async def open(self) -> None:
        """Make first contact. A store that does not answer leaves its breaker open."""

    async def read(self, ids: Ids, arrived: float) -> Rows:
        """Never raises for the store's sake. `arrived` is as in `CircuitBreaker.fail_fast`."""

    async def close(self) -> None: ...
