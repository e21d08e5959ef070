"""Reading a store whose client blocks: off the event loop, a few rows at a time."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from feast.repo_config import RepoConfig

from failsoft.errors import StoreError
from failsoft.schema import Ids, Schema
from failsoft.store.guard import Guard, Terms
from failsoft.store.reader import Rows

_CELLS_PER_CALL = 600
"""A driver spends up to 20 microseconds on a cell, and that counts against the deadline."""
_CONNECT_SECONDS = 5


class ThreadedReader(ABC):
    def __init__(self, config: RepoConfig, schema: Schema, terms: Terms, threads: int) -> None:
        self._config = config
        self._schema = schema
        self._chunk_rows = max(1, _CELLS_PER_CALL // len(schema.columns))
        self._threads = ThreadPoolExecutor(threads, thread_name_prefix="store")
        probe = partial(self._round_trip, schema.nobody)
        self._guard = Guard(config.online_store.type, terms, probe)

    @property
    def guards(self) -> Sequence[Guard]:
        return [self._guard]

    async def open(self) -> None:
        # A driver connects on first use, which may take longer than a lookup is given.
        with suppress(StoreError, TimeoutError):
            await asyncio.wait_for(self._round_trip(self._schema.nobody), _CONNECT_SECONDS)
        await self._guard.start()

    async def close(self) -> None:
        self._guard.stop()
        self._threads.shutdown(wait=False)

    async def read(self, ids: Ids, arrived: float) -> Rows:
        count = len(ids[0])
        rows = Rows.blank(self._schema, count)
        for start in range(0, count, self._chunk_rows):
            chunk = slice(start, start + self._chunk_rows)
            round_trip = partial(self._round_trip, [column[chunk] for column in ids])
            answer = await self._guard.call(round_trip, arrived)
            if isinstance(answer, int):
                rows.fail(slice(None), chunk, answer)
            else:
                rows.values[:, chunk], rows.times[:, chunk] = answer.values, answer.times
        return rows

    async def _round_trip(self, ids: Ids) -> Rows:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, self._read, ids)
        except Exception as error:
            raise StoreError(self._cause_of(error)) from None

    @abstractmethod
    def _read(self, ids: Ids) -> Rows:
        """Runs on a thread."""

    def _cause_of(self, error: Exception) -> str:
        """Each driver has its own errors, which may quote a password."""
        return f"the store's driver raised {type(error).__name__}"
