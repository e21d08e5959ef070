"""Busy-poll for up to 150 µs, to avoid wake-up latency."""

import asyncio
import os
from time import monotonic

_SHORT_SECONDS = 0.00015


class BusyPoll:
    """Keeps the event loop polling during a `with` block, if the last such block was short.

    A Redis or a client on the same host replies in less time than a core takes to sleep and wake
    up. Across a network, or between sparse requests, this does nothing.
    """

    def __init__(self) -> None:
        self._began = self._until = 0.0
        self._was_short = self._is_polling = False

    def __enter__(self) -> None:
        self._began = monotonic()
        if self._was_short:
            self._until = self._began + _SHORT_SECONDS
            if not self._is_polling:
                self._is_polling = True
                loop = asyncio.get_running_loop()
                loop.call_soon(self._poll, loop)

    def __exit__(self, *_: object) -> None:
        self._until = 0.0
        self._was_short = monotonic() - self._began < _SHORT_SECONDS

    def _poll(self, loop: asyncio.AbstractEventLoop) -> None:
        self._is_polling = monotonic() < self._until
        if self._is_polling:
            os.sched_yield()  # The process that we wait for may need this core.
            loop.call_soon(self._poll, loop)
