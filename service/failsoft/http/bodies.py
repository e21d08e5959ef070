"""Reading a request's body, within a limit for each body and one for all of a worker's."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field

from starlette.types import Receive

from failsoft.errors import FailsoftError, OverloadError

MAX_BODY_BYTES = 8 * 2**20
SMALL_BODY_BYTES = 2**14
"""A body up to this size never waits for memory."""

_TOTAL_BYTES = 4 * MAX_BODY_BYTES
_MOST_WAITING = 200
"""Each holds what came in one or two reads of its socket."""
_CHECK_SECONDS = 0.1
_BYTES_PER_CHECK = 50_000
_MOST_CREDIT = 10 * _BYTES_PER_CHECK
_TOO_SLOW = "The body came at under 500 KB/s while other requests waited. Send smaller batches."


class BodyError(FailsoftError):
    """The body could not be read."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def check_length(length: int) -> None:
    if length > MAX_BODY_BYTES:
        raise BodyError(413, "A body may be at most 8 MB. Split the request.")


def has_more_values(content: bytes, count: int) -> bool:
    """Whether a JSON text has `count` commas outside its strings. It builds no objects."""
    up_to_a_comma = rb'(?:[^",]++|"(?:[^"\\]++|\\.)*+")*+,'
    return content.count(b",") >= count and bool(
        re.match(b"(?:%b){%d}+" % (up_to_a_comma, count), content)
    )


async def read_body(receive: Receive) -> bytes:
    body = bytearray()
    while await _read_more(receive, body):
        pass
    return bytes(body)


async def _read_more(receive: Receive, body: bytearray) -> bool:
    """Adds the next piece to `body`, and says whether there is another."""
    message = await receive()
    if message["type"] == "http.disconnect":
        raise BodyError(400, "The connection closed before the body ended.")
    body += message.get("body", b"")
    check_length(len(body))
    return bool(message.get("more_body"))


@dataclass(eq=False)
class _Upload:
    size: int
    admitted: asyncio.Event = field(default_factory=asyncio.Event)
    credit: int = _MOST_CREDIT
    """The bytes by which the sender is ahead of the slowest rate allowed."""


class Bodies:
    """Large bodies wait, unread, until there is memory for them."""

    def __init__(self) -> None:
        self._free = _TOTAL_BYTES
        self._waiting: list[_Upload] = []
        self._reading: dict[_Upload, asyncio.Timeout] = {}
        self._timer: asyncio.TimerHandle | None = None

    @asynccontextmanager
    async def read(self, receive: Receive, length: int) -> AsyncIterator[bytes]:
        """The body, whose memory is reserved until the block ends. `length` is 0 if unknown."""
        check_length(length)
        body, has_more = bytearray(), True
        while has_more and len(body) <= SMALL_BODY_BYTES:
            has_more = await _read_more(receive, body)
        if len(body) <= SMALL_BODY_BYTES:
            yield bytes(body)
            return
        with self._queued(length or (MAX_BODY_BYTES if has_more else len(body))) as upload:
            await upload.admitted.wait()
            try:
                if has_more:
                    await self._read_rest(receive, body, upload)
                content = bytes(body)
            finally:
                body.clear()  # A traceback could keep it until the next garbage collection.
            yield content

    @contextmanager
    def _queued(self, size: int) -> Iterator[_Upload]:
        if len(self._waiting) >= _MOST_WAITING and not self._fits(size):
            raise OverloadError(f"{_MOST_WAITING} large requests are waiting. Retry in a second.")
        self._waiting.append(upload := _Upload(size))
        self._admit()
        try:
            yield upload
        finally:
            if upload.admitted.is_set():
                self._free += size
                self._admit()
            else:
                self._waiting.remove(upload)

    def _fits(self, size: int) -> bool:
        """None may take over half of what is free, so larger bodies never block smaller ones."""
        return size <= self._free // 2

    def _admit(self) -> None:
        for upload in list(self._waiting):
            if self._fits(upload.size):
                self._waiting.remove(upload)
                self._free -= upload.size
                upload.admitted.set()
        if self._waiting and not self._timer:
            self._timer = asyncio.get_running_loop().call_later(_CHECK_SECONDS, self._check_rates)

    async def _read_rest(self, receive: Receive, body: bytearray, upload: _Upload) -> None:
        try:
            async with asyncio.timeout(None) as self._reading[upload]:
                has_more = True
                while has_more:
                    before = len(body)
                    has_more = await _read_more(receive, body)
                    upload.credit = min(upload.credit + len(body) - before, _MOST_CREDIT)
        except TimeoutError:
            raise BodyError(408, _TOO_SLOW) from None
        finally:
            del self._reading[upload]

    def _check_rates(self) -> None:
        """It counts checks and not seconds, so that a busy loop is not taken for a slow sender."""
        self._timer = None
        if self._waiting:
            for upload, timeout in self._reading.items():
                upload.credit -= _BYTES_PER_CHECK
                if upload.credit < 0 and timeout.when() is None:
                    timeout.reschedule(0)
            self._admit()
