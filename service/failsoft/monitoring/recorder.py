"""Carries a worker's tally to the ledger, and reads the sums back, off the event loop."""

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
        self._ledger = CountsDatabase(path)
        self._counters = counters
        self._health = health
        self._thread = ThreadPoolExecutor(1, "ledger")
        self._unsaved: Counts = {}
        self._is_failing = False
        self._other_workers: list[Health] = []

    def health(self) -> Health:
        """Across workers. It waits for nothing, so that a slow disk fails no probe."""
        return self._health().worst_of(self._other_workers)

    async def save(self, log_every: float | None = None) -> None:
        """With `log_every`, in seconds, also log the empties if that is due."""
        counts, health = self._counters.drain(), self._health()
        # Shielded, because the tally has already let go of these counts.
        await asyncio.shield(self._aside(lambda: self._save(counts, health, log_every)))

    async def read(self, scope: Scope, since: float = 0) -> dict[int, Counts]:
        """As `CountsDatabase.read`, with this worker's latest counts included."""
        await self.save()
        return await self.read_saved(scope, since)

    async def read_saved(self, scope: Scope, since: float = 0) -> dict[int, Counts]:
        """Cheaper, and up to one save behind."""
        return await self._aside(lambda: self._ledger.read(scope, since))

    async def close(self) -> None:
        await self.save(log_every=0)
        await self._aside(self._ledger.close)
        self._thread.shutdown()

    def _aside[T](self, work: Callable[[], T]) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._thread, work)

    def _save(self, counts: Counts, health: Health, log_every: float | None) -> None:
        self._unsaved = summed([self._unsaved, counts])
        try:
            self._ledger.add(self._unsaved, msgspec.json.encode(health))
            self._unsaved = {}
            others = self._ledger.other_workers()
            self._other_workers = [msgspec.json.decode(each, type=Health) for each in others]
            if log_every is not None:
                log_empties(self._ledger.take_unlogged(log_every))
        except (sqlite3.Error, OSError, WorkspaceError) as error:
            # A full disk must not stop scoring. The counts wait.
            if not self._is_failing:
                log.error("counts_not_saved", cause=str(error))
            self._is_failing = True
        else:
            self._is_failing = False
