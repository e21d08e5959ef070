"""Reading one server behind a circuit breaker, in chunks that fit the deadline."""

import asyncio
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from copy import copy
from functools import partial
from time import monotonic
from typing import ClassVar, Protocol, Self

from feast.repo_config import RepoConfig

from failsoft.core.schema import Ids, Schema
from failsoft.store.breaker import BreakerConfig, CircuitBreaker
from failsoft.store.pace import Pace
from failsoft.store.reader import LargeReadLimit, Rows, join_rows

RoundTrip = Callable[[Ids], Awaitable[Rows]]


class Connection(Protocol):
    connected_at: float

    async def connect(self) -> None:
        """Wait until connected. Connecting goes on when the caller gives up."""

    async def close(self) -> None: ...


class ChunkedReader[C: Connection](ABC):
    most_cells: ClassVar[int] = 600
    """In one round trip, however quick the store is, because a small read may wait for one."""

    def __init__(self, config: RepoConfig, schema: Schema, breaker_config: BreakerConfig) -> None:
        self._config, self._deadline = config, breaker_config.deadline_seconds
        # A model needs all of its views. Without one, a view that Feast has dropped must not keep
        # the breaker open for the others, so the probe tries one view after another.
        singles = [Schema(schema.keys, (view,), ()) for view in schema.views]
        self._probed = deque([schema] if schema.has_model else singles)
        self._connection = self._new_connection(schema)
        self._use(schema)
        self._limit = LargeReadLimit(self._most_rows, round_trips=1)
        self._breaker = CircuitBreaker(
            config.online_store.type, breaker_config, self._probe, self._connect
        )

    @property
    def breakers(self) -> Sequence[CircuitBreaker]:
        return [self._breaker]

    @property
    def connected_at(self) -> float:
        return self._connection.connected_at

    def for_schema(self, schema: Schema) -> Self:
        other = copy(self)
        other._use(schema)
        other._limit = self._limit.for_chunks_of(other._most_rows)
        return other

    async def open(self) -> None:
        await self._breaker.start()

    async def close(self) -> None:
        self._breaker.stop()
        await self._connection.close()

    async def read(self, ids: Ids, arrived: float) -> Rows:
        count, start, chunks = len(ids[0]), 0, []
        while start < count:
            if outcome := self._breaker.fail_fast(arrived):
                chunks.append(Rows.failed(self._schema, count - start, outcome))
                break
            async with self._limit.for_rows(count):
                chunk = [column[start : start + self._pace.rows] for column in ids]
                rows = await self._breaker.call(partial(self._timed, chunk), arrived)
            if isinstance(rows, int):
                rows = Rows.failed(self._schema, len(chunk[0]), rows)
            chunks.append(rows)
            start += len(chunk[0])
        return join_rows(chunks)

    @abstractmethod
    def _new_connection(self, schema: Schema) -> C:
        """Readers for other schemas will share it."""

    @abstractmethod
    def _round_trip_for(self, schema: Schema) -> RoundTrip:
        """The function that reads this schema. It raises `StoreError`."""

    async def _connect(self) -> None:
        if self._breaker.failure:
            self._probed.rotate(-1)
        await self._connection.connect()

    async def _probe(self) -> None:
        schema = self._probed[0]
        await (self._timed if schema is self._schema else self._round_trip_for(schema))(
            schema.nobody
        )

    def _use(self, schema: Schema) -> None:
        self._schema, self._round_trip = schema, self._round_trip_for(schema)
        self._most_rows = max(1, self.most_cells // len(schema.stored_columns))
        self._pace = Pace(self._deadline, self._most_rows)

    async def _timed(self, ids: Ids) -> Rows:
        started = monotonic()
        try:
            rows = await self._round_trip(ids)
        except asyncio.CancelledError:  # The deadline has passed.
            self._pace.record(len(ids[0]), monotonic() - started)
            raise
        self._pace.record(len(ids[0]), monotonic() - started)
        return rows
