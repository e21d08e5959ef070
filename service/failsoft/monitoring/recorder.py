"""Saves a worker's counters to the database and reads the sums, on a thread of its own."""

import asyncio
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec

from failsoft.errors import WorkspaceError
from failsoft.log import log
from failsoft.monitoring.database import CountsDatabase, Scope
from failsoft.monitoring.empties import log_empties
from failsoft.monitoring.health import Health
from failsoft.scoring.counters import Counters, Counts, summed


class Recorder:
    def __init__(self, path: Path, counters: Counters, health: Callable[[], Health]) -> None:
        self._database = CountsDatabase(path)
        self._counters = counters
        self._health = health
        self._thread = ThreadPoolExecutor(1, "counts")
        self._unsaved: Counts = {}
        self._is_failing = False
        self._other_workers: list[Health] = []

    def health(self) -> Health:
        """Return all workers' health. It does no I/O, so a slow disk fails no probe."""
        return self._health().worst_of(self._other_workers)

    async def save(self, log_every: float | None = None) -> None:
        """Save the new counts. With `log_every`, in seconds, also log the empties when due."""
        counts, health = self._counters.drain(), self._health()
        # Shielded, because the counters no longer hold these counts.
        await asyncio.shield(self._on_thread(lambda: self._save(counts, health, log_every)))

    async def read(self, scope: Scope, since: float = 0) -> dict[int, Counts]:
        """As `CountsDatabase.read`, with this worker's latest counts included."""
        await self.save()
        return await self.read_saved(scope, since)

    async def read_saved(self, scope: Scope, since: float = 0) -> dict[int, Counts]:
        """As `read`, but cheaper, and up to one save behind."""
        return await self._on_thread(lambda: self._database.read(scope, since))

    async def close(self) -> None:
        await self.save(log_every=0)
        await self._on_thread(self._database.close)
        self._thread.shutdown()

    def _on_thread[T](self, work: Callable[[], T]) -> asyncio.Future[T]:
        return asyncio.wrap_future(self._thread.submit(work))

    def _save(self, counts: Counts, health: Health, log_every: float | None) -> None:
        self._unsaved = summed([self._unsaved, counts])
        try:
            self._database.add(self._unsaved, msgspec.json.encode(health))
            self._unsaved = {}
            others = self._database.other_workers()
            self._other_workers = [msgspec.json.decode(each, type=Health) for each in others]
            if log_every is not None:
                log_empties(self._database.take_unlogged(log_every))
        except (sqlite3.Error, OSError, WorkspaceError) as error:
            # A full disk must not stop scoring. The counts are kept for the next save.
            if not self._is_failing:
                log.error("counts_not_saved", cause=str(error))
            self._is_failing = True
        else:
            self._is_failing = False
