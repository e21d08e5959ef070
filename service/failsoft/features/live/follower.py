"""The thread that keeps the live copy current.

Every worker has one. The one that holds the lock follows the store and keeps the copy's state. All
of them copy the rows that their own requests read, where the store cannot be listed.
"""

import asyncio
import sqlite3
import threading
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from itertools import groupby
from pathlib import Path

import msgspec
import uvloop
from filelock import FileLock, Timeout

from failsoft.errors import FailsoftError
from failsoft.features.live.budget import Budget
from failsoft.features.live.copy import LiveCopy
from failsoft.features.live.database import CopyDatabase, is_damage, remove
from failsoft.features.live.losses import VanishedRows, accept_losses
from failsoft.features.live.setup import open_for_writing
from failsoft.features.live.store_sync import StoreSync
from failsoft.features.live.writer import CopyWriter, Observation
from failsoft.features.resolver import FeatureResolver
from failsoft.log import log
from failsoft.store.listing import open_listing
from failsoft.store.reader import join_rows
from failsoft.workspace.forgotten import Forgotten

_TICK_SECONDS, _SLOW_TICK_SECONDS = 0.05, 0.25
_SAVE_SECONDS = 0.2
_RETRY_SECONDS = 2
_STOP_SECONDS = 1


class Follower:
    def __init__(
        self, path: Path, resolver: Callable[[], FeatureResolver], refresh_seconds: float
    ) -> None:
        """`resolver` gives the one in use, so that the follower sees each reload."""
        self._path, self._resolver, self._refresh_seconds = path, resolver, refresh_seconds
        self._lock = FileLock(path.parent.with_suffix(".lock"), blocking=False)
        self._erased: Forgotten | None = None
        self._failed_at = 0.0

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        loop = uvloop.new_event_loop()
        task = loop.create_task(self._run())

        def run() -> None:
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                runner.run(asyncio.wait([task]))

        thread = threading.Thread(target=run, name="live-copy", daemon=True)
        thread.start()
        try:
            yield
        finally:
            loop.call_soon_threadsafe(task.cancel)
            await asyncio.to_thread(thread.join, _STOP_SECONDS)

    async def _run(self) -> None:
        budget = Budget()
        try:
            while True:
                copy = self._resolver().copy
                assert copy
                try:
                    await (self._lead if self._takes_lock() else self._assist)(copy, budget)
                except Exception as error:  # A full disk must not stop scoring.
                    self._report(copy, error)
                    await asyncio.sleep(_RETRY_SECONDS)
        finally:
            self._lock.release(force=True)

    def _takes_lock(self) -> bool:
        with suppress(Timeout):
            if not self._lock.is_locked:
                self._lock.acquire()
        return self._lock.is_locked

    async def _lead(self, copy: LiveCopy, budget: Budget) -> None:
        """Follow the store until a reload brings another copy, or the file is replaced."""
        async with AsyncExitStack() as stack:
            database, state = open_for_writing(self._path, copy)
            stack.callback(database.close)
            writer, sync = CopyWriter(copy, database, state), None
            self._erase_forgotten(database)
            if store := await stack.enter_async_context(
                open_listing(copy.config, copy.layout.groups)
            ):
                sync = StoreSync(store, writer, budget, self._resolver, self._refresh_seconds)
                stack.push_async_callback(sync.close)
            else:
                state.method = "reads"
            vanished, saved_at = VanishedRows(database, state), 0.0
            while (resolver := self._resolver()).copy is copy and not database.is_replaced():
                self._erase_forgotten(database)
                header = resolver.snapshot.header if resolver.snapshot else None
                if header and header.accepts_losses and header.written > state.losses_accepted_at:
                    accept_losses(database, state, header.written)
                    if sync:
                        sync.note_gap()
                if sync:
                    await sync.step()
                self._copy_reads(writer)
                if time.time() - saved_at >= _SAVE_SECONDS:
                    with database.transaction():
                        if state.method == "reads" and (saved := database.load_state()):
                            state.merge(saved)
                        database.save_state(state)
                    if not sync or sync.knows_what_vanished:
                        vanished.judge()
                    saved_at = time.time()
                    self._clear_error(copy)
                tick = _TICK_SECONDS if state.method == "notifications" else _SLOW_TICK_SECONDS
                await budget.pause(0 if sync and sync.is_busy else tick)

    async def _assist(self, copy: LiveCopy, budget: Budget) -> None:
        """Copy the rows that this worker has read, if the leader cannot list the store."""
        await budget.pause(_SLOW_TICK_SECONDS)
        if copy.state.method == "reads":
            with closing(CopyDatabase.open(self._path, writable=True)) as database:
                self._erase_forgotten(database)
                if copy.reads and (state := copy.state_in(database)):
                    self._copy_reads(CopyWriter(copy, database, state))
                    with database.transaction():
                        if saved := database.load_state():
                            saved.merge(state)
                            database.save_state(saved)
        self._clear_error(copy)

    def _copy_reads(self, writer: CopyWriter) -> None:
        queue, resolver = writer.copy.reads, self._resolver()
        reads = [queue.popleft() for _ in range(len(queue))]
        for _, group in groupby(
            sorted(reads, key=lambda it: id(it.schema)), lambda it: id(it.schema)
        ):
            own = list(group)
            keys = range(len(own[0].ids))
            ids = [[each for read in own for each in read.ids[key]] for key in keys]
            rows = join_rows([read.rows for read in own])
            seen = Observation(own[0].schema, ids, rows, own[0].at, resolver.reader.connected_at)
            writer.state.note_connection(seen.connected_at)
            writer.apply(seen, resolver.forgotten)

    def _erase_forgotten(self, database: CopyDatabase) -> None:
        if (forgotten := self._resolver().forgotten) is not self._erased:
            database.erase(forgotten.hashes)
            self._erased = forgotten

    def _report(self, copy: LiveCopy, error: Exception) -> None:
        is_expected = isinstance(
            error, sqlite3.Error | OSError | FailsoftError | msgspec.DecodeError
        )
        cause = str(error) if is_expected else type(error).__name__
        if cause != copy.error:
            log.error("live_copy_failed", cause=cause, exc_info=None if is_expected else error)
        copy.error, self._failed_at = cause, time.time()
        if is_damage(error) and self._lock.is_locked:
            with suppress(OSError):
                remove(self._path)

    def _clear_error(self, copy: LiveCopy) -> None:
        """On a disk that is nearly full, some writes succeed between the failures."""
        if time.time() - self._failed_at > 2 * _RETRY_SECONDS:
            copy.error = None
