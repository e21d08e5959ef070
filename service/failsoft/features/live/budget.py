"""Keeps the follower's work to a share of one core, its own and the store's."""

import asyncio
import threading
import time

_SHARE = 0.1
_BURST_SECONDS = 0.3
"""So much unused budget is kept, which lets a small store be copied at once."""
_SLICE_SECONDS, _SLICE_PAUSE_SECONDS = 0.0002, 0.001


class _Slice(threading.local):
    began = 0.0


_slice = _Slice()


def let_requests_run() -> None:
    """Sleep briefly if this thread has worked for a fifth of a millisecond since it last did.

    A request that arrives meanwhile waits for the GIL and, on one core, for the thread's whole
    time slice. So the follower calls this between all its small steps.
    """
    if time.thread_time() - _slice.began > _SLICE_SECONDS:
        time.sleep(_SLICE_PAUSE_SECONDS)
        _slice.began = time.thread_time()


class Budget:
    """For the thread that creates it.

    Decoding a row costs this thread more than giving it costs Redis, so the thread's own processor
    time bounds both. Work that costs only the store is added with `charge`.
    """

    def __init__(self) -> None:
        self._balance = _BURST_SECONDS
        self._clock, self._used = time.monotonic(), time.thread_time()

    def charge(self, seconds: float) -> None:
        self._balance -= seconds

    async def pause(self, at_least: float = 0) -> None:
        """Sleep until the work so far is paid for."""
        clock, used = time.monotonic(), time.thread_time()
        earned = min(self._balance + (clock - self._clock) * _SHARE, _BURST_SECONDS)
        self._balance = earned - (used - self._used)
        self._clock, self._used = clock, used
        await asyncio.sleep(max(at_least, -self._balance / _SHARE))
