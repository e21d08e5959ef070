"""Runs a store's blocking driver on threads, and replaces one that fails or hangs.

A driver object belongs to one thread, because few are thread-safe. It is thrown away after any
error, because few connect again. While its call is late, a new driver starts beside it. The first
one that answers is kept, and each other one is closed when its call returns.
"""

import asyncio
from collections.abc import Callable
from time import monotonic, time
from typing import Any, Protocol

from failsoft.concurrency.threads import DaemonThread
from failsoft.errors import StoreError

_CONNECT_SECONDS = 5
_START_PAUSE_SECONDS = 1.0
_THREADS_BEFORE_BACKOFF = 8
"""With more hung threads, each one doubles the pause, so a day's hang makes about 25.

Python cannot end a thread, so a fixed limit could be used up for ever.
"""


class Driver(Protocol):
    def close(self) -> None: ...


_DescribeError = Callable[[Exception], str]


class _DriverThread[D: Driver]:
    def __init__(self, new_driver: Callable[[], D], cause_of: _DescribeError) -> None:
        self.started = monotonic()
        self.has_answered = False
        self._new_driver, self._cause_of = new_driver, cause_of
        self._driver: D | None = None
        self._thread = DaemonThread("store")

    def run[T](self, call: Callable[[D], T]) -> asyncio.Future[T | StoreError]:
        return asyncio.wrap_future(self._thread.submit(self._run, call))

    def close(self) -> None:
        """Close the driver and end the thread, after the call in progress."""
        self._thread.submit(self._close)
        self._thread.abandon()

    def _run[T](self, call: Callable[[D], T]) -> T | StoreError:
        try:
            self._driver = self._driver or self._new_driver()
            return call(self._driver)
        except StoreError as error:  # A new one, as its traceback would keep the connection alive.
            return type(error)(*error.args)
        except Exception as error:
            return StoreError(self._cause_of(error))

    def _close(self) -> None:
        if self._driver:
            self._driver.close()


class DriverThreads[D: Driver]:
    """Calls a blocking driver, for one caller at a time. It raises only `StoreError`."""

    def __init__(
        self, new_driver: Callable[[], D], cause_of: _DescribeError, probe: Callable[[D], object]
    ) -> None:
        """A driver connects on first use, so a new one is first given to `probe`."""
        self.connected_at = 0.0
        """When the driver in use first answered, in seconds since 1970."""
        self._new_driver, self._cause_of, self._probe = new_driver, cause_of, probe
        self._idle: _DriverThread[D] | None = None
        self._busy: dict[asyncio.Future[Any], _DriverThread[D]] = {}
        """By call, with the latest call last."""
        self._is_closed = False

    async def close(self) -> None:
        self._is_closed = True
        for thread in filter(None, [self._idle, *self._busy.values()]):
            thread.close()
        self._idle = None

    async def run[T](self, call: Callable[[D], T]) -> T:
        # A server may close an idle connection, and that is no outage. So try a new one as well.
        if self._idle and not isinstance(result := await self._run_on_idle(call), StoreError):
            return result
        await self.connect()
        if isinstance(result := await self._run_on_idle(call), StoreError):
            raise result
        return result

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
            if not self._idle and latest.done() and isinstance(latest.result(), StoreError):
                raise latest.result()

    def _next_start(self) -> float:
        """When another thread may start, by `monotonic`."""
        if not self._busy:
            return 0
        backoff = 2.0 ** max(0, len(self._busy) - _THREADS_BEFORE_BACKOFF)
        return max(each.started for each in self._busy.values()) + _START_PAUSE_SECONDS * backoff

    async def _run_on_idle[T](self, call: Callable[[D], T]) -> T | StoreError:
        thread, self._idle = self._idle, None
        assert thread
        return await asyncio.shield(self._call(thread, call))

    def _call[T](
        self, thread: _DriverThread[D], call: Callable[[D], T]
    ) -> asyncio.Future[T | StoreError]:
        running = thread.run(call)
        self._busy[running] = thread
        running.add_done_callback(self._keep_or_close)
        return running

    def _keep_or_close(self, call: asyncio.Future[Any]) -> None:
        thread = self._busy.pop(call)
        if self._is_closed:
            return
        if self._idle or call.exception() or isinstance(call.result(), StoreError):
            thread.close()
            return
        if not thread.has_answered:
            thread.has_answered, self.connected_at = True, time()
        self._idle = thread
