"""Staying awake for a reply that is only microseconds away."""

import asyncio
import os
from time import monotonic

_SHORT_SECONDS = 0.00015


class Vigil:
    """Keeps the event loop turning during a `with` block, if the last such block was short.

    A Redis on the same host answers in less time than a core takes to fall asleep and wake, which
    is a sixth of a lone request. For a Redis across a network this does nothing.
    """

    def __init__(self) -> None:
        self._began = self._until = 0.0
        self._was_short = False

    def __enter__(self) -> None:
        self._began = monotonic()
        if self._was_short:
            self._until = self._began + _SHORT_SECONDS
            self._turn(asyncio.get_running_loop())

    def __exit__(self, *_: object) -> None:
        self._until = 0.0
        self._was_short = monotonic() - self._began < _SHORT_SECONDS

    def _turn(self, loop: asyncio.AbstractEventLoop) -> None:
        if monotonic() < self._until:
            os.sched_yield()  # Redis may be waiting for this very core.
            loop.call_soon(self._turn, loop)
