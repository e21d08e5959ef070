"""The fast path: plain scoring requests go to their route without an ASGI call.

An ASGI call costs a task, an event, three messages and two writes, which is more than the scoring
does. Anything unusual still goes through ASGI: a body that is long, chunked or waiting for
`100 Continue`, a pipelined request, a client that is behind with its reading.
"""

import asyncio
from time import monotonic
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import RequestResponseCycle

from failsoft.errors import FailsoftError
from failsoft.http.bodies import SMALL_BODY_BYTES
from failsoft.http.routes.scoring import ScoringRoute, as_response
from failsoft.http.uvicorn.connection import BoundedProtocol
from failsoft.runtime.access import Headers

_OK = (
    b"HTTP/1.1 200 OK\r\ndate: %b\r\ncontent-length: %d\r\ncontent-type: application/json\r\n\r\n%b"
)
_LARGE_ANSWER_BYTES = 2**16
_MAX_CACHED_HEADS, _MAX_HEAD_BYTES = 16, 4096


class FastCycle(RequestResponseCycle):
    """The parts of a request cycle that uvicorn uses to queue, disconnect and shut down."""

    message_event = asyncio.Event()  # Nothing waits on it.
    disconnected = response_started = False
    more_body = True

    def __init__(
        self, route: ScoringRoute, headers: Headers, length: int, keep_alive: bool
    ) -> None:
        self._route, self._headers, self._length = route, headers, length
        self.body, self.keep_alive, self.response_complete = bytearray(), keep_alive, False


class FastPathProtocol(BoundedProtocol):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._routes: dict[bytes, ScoringRoute] = cast(Any, self.app).scoring
        self._head_cache: dict[bytes, FastCycle] = {}
        """Parsed requests by the bytes before the body, which most clients repeat."""
        self._parsing: tuple[bytes, bytes] | None = None
        """The head and the rest of the data being parsed, if it began with a new request."""

    def data_received(self, data: bytes) -> None:  # type: ignore[override]
        head, _, rest = data.partition(b"\r\n\r\n")
        cycle = self._head_cache.get(head)
        if cycle and cycle._length == len(rest) and not self._is_mid_request and self._is_idle():
            self.cycle = self._answering = cycle
            cycle.response_complete, self._was_used = False, True
            cycle._route.take(cycle._headers, rest, self._respond)
        else:
            self._parsing = (
                (head, rest) if len(head) < _MAX_HEAD_BYTES and not self._is_mid_request else None
            )
            super().data_received(data)
            self._parsing = None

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
            and self._is_idle()
        ):
            keep_alive = parser.should_keep_alive() and monotonic() < self.deadline
            self.cycle = FastCycle(route, headers, length, keep_alive)
        else:
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        super().on_message_complete()
        if type(cycle := self.cycle) is not FastCycle or self.parser.should_upgrade():
            return
        content, self._answering = bytes(cycle.body), cycle
        cycle.body.clear()
        if self._parsing and self._parsing[1] == content:
            if len(self._head_cache) == _MAX_CACHED_HEADS:
                self._head_cache.clear()
            self._head_cache[self._parsing[0]] = cycle
        cycle._route.take(cycle._headers, content, self._respond)

    def retire(self, within: float) -> None:
        self._head_cache.clear()  # Cached requests would keep the connection open.
        super().retire(within)

    def _is_idle(self) -> bool:
        return (self.cycle is None or self.cycle.response_complete) and not self.flow.write_paused

    def _respond(self, answer: bytes | FailsoftError) -> None:
        if self.transport.is_closing():
            return
        cycle = self._answering
        if type(answer) is bytes and cycle.keep_alive:  # A `Degraded` one has another header.
            date = self.server_state.default_headers[0][1]  # uvicorn renews it every second.
            if len(answer) < _LARGE_ANSWER_BYTES:
                self.transport.write(_OK % (date, len(answer), answer))
            else:  # Copying it would cost more than a second buffer does.
                self.transport.writelines([_OK % (date, len(answer), b""), answer])
        else:
            self.write_response(as_response(answer), cycle.keep_alive)
        cycle.response_complete = True
        if self.pipeline:
            self.on_response_complete()
