"""A limit on the memory that one worker holds in unread answers and pipelined requests."""

import asyncio
from time import monotonic
from typing import Protocol

from failsoft.log import log

_SOFT_LIMIT_BYTES, _HARD_LIMIT_BYTES = 24 * 2**20, 48 * 2**20
_STALL_SECONDS, _STALL_SECONDS_OVER_SOFT_LIMIT = 30, 2
_CHECK_SECONDS = 0.25
_LONGEST_WAIT_SECONDS = 1


class Buffered(Protocol):
    def buffered_bytes(self) -> int: ...

    def abort(self) -> None: ...


class Buffers:
    """Drops connections whose buffers make no progress, sooner when the total is large."""

    def __init__(self) -> None:
        self._sizes: dict[Buffered, tuple[int, float]] = {}
        """Each size, and when it last changed, oldest first."""
        self._total = self._dropped = 0
        self._timer: asyncio.TimerHandle | None = None

    def update(self, connection: Buffered) -> None:
        """Measure a connection whose buffers may have grown, and enforce the hard limit."""
        self._measure(connection)
        while self._total > _HARD_LIMIT_BYTES and len(self._sizes) > 1:
            self._drop(next(iter(self._sizes)))
        self._check_later()

    def remove(self, connection: Buffered) -> None:
        self._total -= self._sizes.pop(connection, (0, 0))[0]

    async def wait_for_room(self) -> None:
        """Wait up to a second for the total to fall below the soft limit."""
        give_up = monotonic() + _LONGEST_WAIT_SECONDS
        while self._total > _SOFT_LIMIT_BYTES and monotonic() < give_up:
            await asyncio.sleep(_CHECK_SECONDS / 5)

    def _measure(self, connection: Buffered) -> None:
        size = connection.buffered_bytes()
        if size != self._sizes.get(connection, (0, 0))[0]:
            self.remove(connection)
            if size:
                self._sizes[connection] = size, monotonic()
                self._total += size

    def _check_later(self) -> None:
        if self._sizes and not self._timer:
            self._timer = asyncio.get_running_loop().call_later(_CHECK_SECONDS, self._check)

    def _check(self) -> None:
        self._timer = None
        for connection in list(self._sizes):
            self._measure(connection)
        for connection, (_, changed) in list(self._sizes.items()):
            is_full = self._total > _SOFT_LIMIT_BYTES
            allowed = _STALL_SECONDS_OVER_SOFT_LIMIT if is_full else _STALL_SECONDS
            if monotonic() - changed > allowed:
                self._drop(connection)
        if self._dropped:
            log.warning("slow_readers_dropped", connections=self._dropped)
            self._dropped = 0
        self._check_later()

    def _drop(self, connection: Buffered) -> None:
        self.remove(connection)
        self._dropped += 1
        connection.abort()
