"""Commands and replies on an open connection: one write, one wait, and hiredis for the parsing."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

import hiredis
from redis import exceptions
from redis._parsers import BaseParser

OnPush = Callable[[list[Any]], None]
"""Takes a message that Redis sent unasked, as it may in version 3 of its protocol."""

_INCOMPLETE = object()
_LOST = "Redis closed the connection"
_FEED_BYTES = 2**14
"""hiredis moves all that it has yet to parse after each kilobyte."""


def pack_command(*words: bytes) -> bytes:
    command: bytes = hiredis.pack_command(words)  # type: ignore[arg-type]  # The stub allows one.
    return command


class RespProtocol(asyncio.Protocol):
    """Takes a transport over from redis-py, whose streams cost several calls for every reply."""

    def __init__(
        self,
        transport: asyncio.WriteTransport,
        is_key_error: Callable[[Exception], bool],
        on_push: OnPush | None = None,
    ) -> None:
        """An error reply that passes `is_key_error` is returned. Any other ends the connection."""
        self._transport, self._is_key_error = transport, is_key_error
        self._on_push = on_push
        self._new_future = asyncio.get_running_loop().create_future
        self._parser = hiredis.Reader(
            exceptions.InvalidResponse, self._parse_error, notEnoughData=_INCOMPLETE
        )
        self._replies: list[Any] = []
        self._expected = 0
        self._answer: asyncio.Future[list[Any]] | None = None
        self._is_lost = False
        transport.set_protocol(self)

    def exchange(self, commands: Sequence[bytes]) -> asyncio.Future[list[Any]]:
        if self._is_lost:
            raise exceptions.ConnectionError(_LOST)
        self._transport.write(b"".join(commands))
        self._expected = len(commands)
        self._answer = self._new_future()
        return self._answer

    def data_received(self, data: bytes) -> None:
        try:
            for start in range(0, len(data), _FEED_BYTES):
                self._parser.feed(data[start : start + _FEED_BYTES])
                self._replies += iter(self._parser.gets, _INCOMPLETE)
        except exceptions.RedisError as error:
            self._abort(error)
        if self._on_push:
            self._take_pushes(self._on_push)
        if len(self._replies) > self._expected:
            self._abort(exceptions.InvalidResponse("Redis sent a reply that nothing asked for"))
        elif len(self._replies) == self._expected and self._answer and not self._answer.done():
            self._answer.set_result(self._replies)
            self._replies, self._expected, self._answer = [], 0, None

    def connection_lost(self, cause: Exception | None) -> None:
        self._is_lost = True
        self._abort(exceptions.ConnectionError(_LOST))
        # It is in a reference cycle with us, and the garbage collector seldom runs.
        del self._parser

    def _take_pushes(self, on_push: OnPush) -> None:
        messages, self._replies = self._replies, []
        for each in messages:
            (on_push if isinstance(each, hiredis.PushNotification) else self._replies.append)(each)

    def _parse_error(self, text: str) -> Exception:
        error: Exception = BaseParser.parse_error(text)
        if not self._is_key_error(error):
            self._abort(error)
        return error

    def _abort(self, error: Exception) -> None:
        if self._answer and not self._answer.done():
            self._answer.set_exception(error)
        self._transport.abort()
