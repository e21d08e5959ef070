"""Staying awake for a message that is only microseconds away."""

import asyncio
import os
from time import monotonic

_SHORT_SECONDS = 0.00015


class BusyPoll:
    """Keeps the event loop turning during a `with` block, if the last such block was short.

    A Redis or a client on the same host comes back in less time than a core takes to fall asleep
    and wake. Across a network, or between sparse requests, this does nothing.
    """

    def __init__(self) -> None:
        self._began = self._until = 0.0
        self._was_short = self._is_turning = False

    def __enter__(self) -> None:
        self._began = monotonic()
        if self._was_short:
            self._until = self._began + _SHORT_SECONDS
            if not self._is_turning:
                self._is_turning = True
                loop = asyncio.get_running_loop()
                loop.call_soon(self._turn, loop)

    def __exit__(self, *_: object) -> None:
        self._until = 0.0
        self._was_short = monotonic() - self._began < _SHORT_SECONDS

    def _turn(self, loop: asyncio.AbstractEventLoop) -> None:
        self._is_turning = monotonic() < self._until
        if self._is_turning:
            os.sched_yield()  # Whoever is awaited may be waiting for this very core.
            loop.call_soon(self._turn, loop)
