"""Runs a store's blocking driver on threads, and replaces one that fails or hangs.

A driver object belongs to one thread, because few are thread-safe. It is thrown away after any
error, because few connect again. While its call is late, a new driver starts beside it. The first
one that answers is kept, and each other one is closed when its call returns.
"""

import asyncio
from collections.abc import Callable
from time import monotonic
from typing import Protocol

from failsoft.concurrency.threads import DaemonThread
from failsoft.core.schema import Ids
from failsoft.errors import StoreError
from failsoft.store.reader import Rows

_CONNECT_SECONDS = 5
_START_PAUSE_SECONDS = 1.0
_THREADS_BEFORE_BACKOFF = 8
"""With more hung threads, each one doubles the pause, so a day's hang makes about 25.

Python cannot end a thread, so a fixed limit could be used up for ever.
"""


class Driver(Protocol):
    def read(self, ids: Ids) -> Rows: ...

    def close(self) -> None: ...


_NewDriver = Callable[[], Driver]
_DescribeError = Callable[[Exception], str]


class _DriverThread:
    def __init__(self, new_driver: _NewDriver, cause_of: _DescribeError) -> None:
        self.started = monotonic()
        self._new_driver, self._cause_of = new_driver, cause_of
        self._driver: Driver | None = None
        self._thread = DaemonThread("store")

    def read(self, ids: Ids) -> asyncio.Future[Rows | str]:
        """The rows, or the cause of the failure."""
        return asyncio.wrap_future(self._thread.submit(self._read, ids))

    def close(self) -> None:
        """Close the driver and end the thread, after the call in progress."""
        self._thread.submit(self._close)
        self._thread.abandon()

    def _read(self, ids: Ids) -> Rows | str:
        try:
            self._driver = self._driver or self._new_driver()
            return self._driver.read(ids)
        except Exception as error:  # Its traceback would keep the connection alive.
            return self._cause_of(error)

    def _close(self) -> None:
        if self._driver:
            self._driver.close()


class DriverThreads:
    """Reads through a blocking driver, for one caller at a time. It raises only `StoreError`."""

    def __init__(self, new_driver: _NewDriver, cause_of: _DescribeError, probe: Ids) -> None:
        """A driver connects on first use, so a new one first reads the ids in `probe`."""
        self._new_driver, self._cause_of, self._probe = new_driver, cause_of, probe
        self._idle: _DriverThread | None = None
        self._busy: dict[asyncio.Future[Rows | str], _DriverThread] = {}
        """By call, with the latest call last."""
        self._is_closed = False

    def close(self) -> None:
        self._is_closed = True
        for thread in filter(None, [self._idle, *self._busy.values()]):
            thread.close()
        self._idle = None

    async def read(self, ids: Ids) -> Rows:
        # A server may close an idle connection, and that is no outage. So try a new one as well.
        if self._idle and isinstance(rows := await self._read_on_idle(ids), Rows):
            return rows
        await self.connect()
        if isinstance(rows := await self._read_on_idle(ids), Rows):
            return rows
        raise StoreError(rows)

    async def connect(self) -> None:
        """Wait for an idle driver. Connecting goes on when the caller gives up."""
        give_up = monotonic() + _CONNECT_SECONDS
        while not self._idle:
            if self._is_closed:
                raise StoreError("its reader was closed")
            if (now := monotonic()) >= give_up:
                raise StoreError(f"no reply within {_CONNECT_SECONDS} seconds")
            if now >= self._next_start():
                self._call(_DriverThread(self._new_driver, self._cause_of), self._probe)
            latest = next(reversed(self._busy))
            seconds = min(self._next_start(), give_up) - now
            await asyncio.wait(self._busy, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            if not self._idle and latest.done() and isinstance(cause := latest.result(), str):
                raise StoreError(cause)

    def _next_start(self) -> float:
        """When another thread may start, by `monotonic`."""
        if not self._busy:
            return 0
        backoff = 2.0 ** max(0, len(self._busy) - _THREADS_BEFORE_BACKOFF)
        return max(each.started for each in self._busy.values()) + _START_PAUSE_SECONDS * backoff

    async def _read_on_idle(self, ids: Ids) -> Rows | str:
        thread, self._idle = self._idle, None
        assert thread
        return await asyncio.shield(self._call(thread, ids))

    def _call(self, thread: _DriverThread, ids: Ids) -> asyncio.Future[Rows | str]:
        call = thread.read(ids)
        self._busy[call] = thread
        call.add_done_callback(self._keep_or_close)
        return call

    def _keep_or_close(self, call: asyncio.Future[Rows | str]) -> None:
        thread = self._busy.pop(call)
        if self._is_closed:
            return
        if self._idle is None and not call.exception() and isinstance(call.result(), Rows):
            self._idle = thread
        else:
            thread.close()
