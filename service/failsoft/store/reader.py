"""The interface of an online store's reader."""

import asyncio
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from failsoft.core.columns import Columns, Floats, concatenate
from failsoft.core.outcomes import Codes
from failsoft.core.schema import Ids, Schema
from failsoft.store.breaker import CircuitBreaker

_LARGE_READ_ROWS = 256
_NO_LIMIT = nullcontext()


@dataclass(slots=True)
class Rows:
    """What a store or a snapshot holds for some ids."""

    values: Columns
    """The columns of `Schema.stored_columns`."""
    times: Floats
    """Event times, with NaN where there is no usable row. Shape (n_views, n_rows)."""
    failures: Codes | None = None
    """Why the store gave no usable answer, and 0 where it gave one. None if it always did."""

    @classmethod
    def failed(cls, schema: Schema, count: int, outcome: int) -> Self:
        """Rows that all failed in the same way."""
        shape = (len(schema.views), count)
        values = Columns.empty(schema.stored_columns, count)
        return cls(values, np.full(shape, np.nan), np.full(shape, outcome, np.uint8))


def join_rows(parts: Sequence[Rows]) -> Rows:
    """The rows of several round trips, in order."""
    if len(parts) == 1:
        return parts[0]
    failures = np.hstack(
        [np.zeros(it.times.shape, np.uint8) if it.failures is None else it.failures for it in parts]
    )
    values, times = concatenate([it.values for it in parts]), np.hstack([it.times for it in parts])
    return Rows(values, times, failures if failures.any() else None)


class LargeReadLimit:
    """Limits the round trips that all large reads together have running or queued.

    A server's round trips go in order, so a small read waits for no more than these.
    """

    def __init__(self, chunk_rows: int, round_trips: int) -> None:
        self._most_small_rows = min(chunk_rows, _LARGE_READ_ROWS)
        self._semaphore = asyncio.Semaphore(round_trips)

    def for_chunks_of(self, chunk_rows: int) -> LargeReadLimit:
        """The same limit, for a reader whose round trips have another number of rows."""
        limit = LargeReadLimit(chunk_rows, round_trips=0)
        limit._semaphore = self._semaphore
        return limit

    def for_rows(self, count: int) -> AbstractAsyncContextManager[None]:
        """What a read of `count` rows holds during each round trip."""
        return self._semaphore if count > self._most_small_rows else _NO_LIMIT


class Reader(Protocol):
    @property
    def breakers(self) -> Sequence[CircuitBreaker]:
        """One for each server that it reads from."""

    @property
    def connected_at(self) -> float:
        """When it last made a new connection, by the wall clock. The store may have restarted."""

    def for_schema(self, schema: Schema) -> Reader:
        """A reader of other views that shares this one's connections and breakers.

        It needs no `open` or `close` of its own.
        """

    async def open(self) -> None:
        """Make first contact. A store that does not answer leaves its breaker open."""

    async def read(self, ids: Ids, arrived: float) -> Rows:
        """Never raises for the store's sake. `arrived` is as in `CircuitBreaker.fail_fast`."""

    async def close(self) -> None: ...
