"""Reading a store whose client blocks: off the event loop, a few rows at a time."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial

from feast.repo_config import RepoConfig

from failsoft.core.schema import Ids, Schema
from failsoft.store.breaker import BreakerConfig, CircuitBreaker
from failsoft.store.driver_threads import Driver, DriverThreads
from failsoft.store.reader import LargeReadLimit, Rows, join_rows

_CELLS_PER_CALL = 600
"""A driver spends up to 20 microseconds on a cell, and that counts against the deadline."""


class ThreadedReader(ABC):
    def __init__(self, config: RepoConfig, schema: Schema, breaker_config: BreakerConfig) -> None:
        self._config = config
        self._schema = schema
        self._chunk_rows = max(1, _CELLS_PER_CALL // len(schema.columns))
        self._limit = LargeReadLimit(self._chunk_rows, round_trips=1)
        self._threads = DriverThreads(self._new_driver, self._cause_of, schema.nobody)
        probe = partial(self._threads.read, schema.nobody)
        self._breaker = CircuitBreaker(
            config.online_store.type, breaker_config, probe, self._threads.connect
        )

    @property
    def breakers(self) -> Sequence[CircuitBreaker]:
        return [self._breaker]

    async def open(self) -> None:
        await self._breaker.start()

    async def close(self) -> None:
        self._breaker.stop()
        self._threads.close()

    async def read(self, ids: Ids, arrived: float) -> Rows:
        count, chunks = len(ids[0]), []
        for start in range(0, count, self._chunk_rows):
            chunk = [column[start : start + self._chunk_rows] for column in ids]
            async with self._limit.for_rows(count):
                rows = await self._breaker.call(partial(self._threads.read, chunk), arrived)
            if isinstance(rows, int):
                rows = Rows.failed(self._schema, len(chunk[0]), rows)
            chunks.append(rows)
        return join_rows(chunks)

    @abstractmethod
    def _new_driver(self) -> Driver:
        """Runs on the thread that will own the driver."""

    def _cause_of(self, error: Exception) -> str:
        """Each driver has its own errors, which may quote a password."""
        return f"the store's driver raised {type(error).__name__}"
