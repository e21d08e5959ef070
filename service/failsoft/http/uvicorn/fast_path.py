"""A connection with a short way for plain scoring requests.

An ASGI call costs a task, an event, three messages and two writes, which is more than the scoring
does. Anything unusual still goes that way: a body that is long, chunked or waiting for
`100 Continue`, a pipelined request, a client that is behind with its reading.
"""

import asyncio
from time import monotonic
from typing import Any, cast

from starlette.responses import Response
from uvicorn.protocols.http.httptools_impl import RequestResponseCycle

from failsoft.http.bodies import SMALL_BODY_BYTES
from failsoft.http.routes.scoring import ScoringRoute, as_response
from failsoft.http.uvicorn.connection import Connection
from failsoft.runtime.access import Headers

_OK = (
    b"HTTP/1.1 200 OK\r\ndate: %b\r\ncontent-length: %d\r\ncontent-type: application/json\r\n\r\n%b"
)
_MOST_KNOWN_HEADS, _KNOWN_BYTES = 16, 4096


class _Call(RequestResponseCycle):
    """As much of a cycle as uvicorn looks at, to queue, disconnect and shut down."""

    message_event = asyncio.Event()  # Nothing waits on it.
    response_started = False
    more_body = True

    def __init__(
        self, route: ScoringRoute, headers: Headers, length: int, keep_alive: bool
    ) -> None:
        self.route, self.headers, self.length, self.keep_alive = route, headers, length, keep_alive
        self.body = bytearray()
        self.response_complete = False


class FastPathProtocol(Connection):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._routes: dict[bytes, ScoringRoute] = cast(Any, self.app).scoring
        self._known: dict[bytes, _Call] = {}
        """By the bytes before the body. Most clients repeat them, and they need parsing once."""
        self._arrival: tuple[bytes, bytes] | None = None
        """The head and the rest of what is being parsed, if that began with a request."""

    def data_received(self, data: bytes) -> None:  # type: ignore[override]
        head, _, rest = data.partition(b"\r\n\r\n")
        call = self._known.get(head)
        if call and call.length == len(rest) and not self._is_mid_request and self._is_free():
            self.cycle = self._answering = call
            call.response_complete, self._was_used = False, True
            call.route.take(call.headers, rest, self._respond)
        else:
            self._arrival = (
                (head, rest) if len(head) < _KNOWN_BYTES and not self._is_mid_request else None
            )
            super().data_received(data)
            self._arrival = None

    def on_headers_complete(self) -> None:
        route, headers, parser = self._routes.get(self.url), dict(self.headers), self.parser
        if (
            route
            and parser.get_method() == b"POST"
            and parser.get_http_version() == "1.1"
            and 0 < (length := int(headers.get(b"content-length", 0))) <= SMALL_BODY_BYTES
            and b"host" in headers
            and (len(headers) == len(self.headers) or self._has_one_host())
            and not (self.expect_100_continue or parser.should_upgrade())
            and self._is_free()
        ):
            keep_alive = parser.should_keep_alive() and monotonic() < self.deadline
            self.cycle = _Call(route, headers, length, keep_alive)
        else:
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        super().on_message_complete()
        if type(call := self.cycle) is not _Call or self.parser.should_upgrade():
            return
        content, self._answering = bytes(call.body), call
        call.body.clear()
        if self._arrival and self._arrival[1] == content:
            if len(self._known) == _MOST_KNOWN_HEADS:
                self._known.clear()
            self._known[self._arrival[0]] = call
        call.route.take(call.headers, content, self._respond)

    def retire(self, within: float) -> None:
        self._known.clear()  # They would keep the connection open.
        super().retire(within)

    def _is_free(self) -> bool:
        return (self.cycle is None or self.cycle.response_complete) and not self.flow.write_paused

    def _respond(self, answer: bytes | Response) -> None:
        if self.transport.is_closing():
            return
        call = self._answering
        if isinstance(answer, bytes) and call.keep_alive:
            date = self.server_state.default_headers[0][1]  # uvicorn renews it every second.
            self.transport.write(_OK % (date, len(answer), answer))
        else:
            self.write_response(as_response(answer), call.keep_alive)
        call.response_complete = True
        if self.pipeline:
            self.on_response_complete()
