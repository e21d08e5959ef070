"""A timeout that does not mistake a busy event loop for a slow store."""

import asyncio
from time import monotonic

_SLICE_SECONDS = 0.005
_MAX_COUNTED_SECONDS = 0.006


class Deadline:
    """Ends a `with` block in `TimeoutError` once `seconds` have been spent really waiting.

    Time is spent in short slices. A slice that ends late was held up by this process, which
    could not have read a reply meanwhile, so the extra time does not count.

    It times one block at a time. Its timer runs on from one block to the next, because setting
    and cancelling one for each would cost more than the rest of a lookup's bookkeeping.
    """

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._task: asyncio.Task[object] | None = None
        self._is_ticking = False

    def __enter__(self) -> None:
        self._task = asyncio.current_task()
        self._left, self._since = self._seconds, monotonic()
        if not self._is_ticking:
            self._start_slice()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        task, self._task = self._task, None
        # A cancellation from elsewhere, on top of ours, is still a cancellation.
        if self._left <= 0 and task and not task.uncancel() and kind is asyncio.CancelledError:
            raise TimeoutError

    def _start_slice(self) -> None:
        self._is_ticking = True
        asyncio.get_running_loop().call_later(min(self._left, _SLICE_SECONDS), self._end_slice)

    def _end_slice(self) -> None:
        self._is_ticking = False
        if self._task is None:
            return
        now = monotonic()
        self._left -= min(now - self._since, _MAX_COUNTED_SECONDS)
        self._since = now
        if self._left > 0:
            self._start_slice()
        else:
            self._task.cancel()
