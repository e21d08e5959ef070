"""A timeout that does not take a busy event loop for a slow store."""

import asyncio
from time import monotonic

_SLICE_SECONDS = 0.005
_MOST_CHARGED_SECONDS = 0.006


class Deadline:
    """Expires an `asyncio.timeout` once `seconds` have been spent really waiting.

    Time is spent in short slices. A slice that ends late was held up by this process, which
    could not have read a reply meanwhile, so the store is not charged for the overrun.
    """

    __slots__ = ("_left", "_loop", "_since", "_timeout", "_timer")

    def __init__(self, timeout: asyncio.Timeout, seconds: float) -> None:
        self._timeout = timeout
        self._left = seconds
        self._loop = asyncio.get_running_loop()

    def __enter__(self) -> None:
        self._start_slice()

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()

    def _start_slice(self) -> None:
        self._since = monotonic()
        self._timer = self._loop.call_later(min(self._left, _SLICE_SECONDS), self._end_slice)

    def _end_slice(self) -> None:
        self._left -= min(monotonic() - self._since, _MOST_CHARGED_SECONDS)
        if self._left > 0:
            self._start_slice()
        else:
            self._timeout.reschedule(self._loop.time())
