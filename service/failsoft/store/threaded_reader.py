"""Reading a store whose client blocks: off the event loop, a few rows at a time."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial

from feast.repo_config import RepoConfig

from failsoft.core.schema import Ids, Schema
from failsoft.store.breaker import BreakerConfig, CircuitBreaker
from failsoft.store.driver_threads import Driver, DriverThreads
from failsoft.store.reader import LargeReadLimit, Rows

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
        count = len(ids[0])
        rows = Rows.blank(self._schema, count)
        for start in range(0, count, self._chunk_rows):
            chunk = slice(start, start + self._chunk_rows)
            round_trip = partial(self._threads.read, [column[chunk] for column in ids])
            async with self._limit.for_rows(count):
                answer = await self._breaker.call(round_trip, arrived)
            if isinstance(answer, int):
                rows.fail(slice(None), chunk, answer)
            else:
                rows.values[:, chunk], rows.times[:, chunk] = answer.values, answer.times
        return rows

    @abstractmethod
    def _new_driver(self) -> Driver:
        """Runs on the thread that will own the driver."""

    def _cause_of(self, error: Exception) -> str:
        """Each driver has its own errors, which may quote a password."""
        return f"the store's driver raised {type(error).__name__}"
