"""A connection with a short way for plain scoring requests.

An ASGI call costs a task, an event, three messages and two writes, which is more than the scoring
does. Anything unusual still goes that way: a body that is long, chunked or waiting for
`100 Continue`, a pipelined request, a client that is behind with its reading.
"""

import asyncio
from collections.abc import Coroutine
from functools import partial
from time import monotonic
from typing import Any, cast

from uvicorn.protocols.http.flow_control import HIGH_WATER_LIMIT
from uvicorn.protocols.http.httptools_impl import RequestResponseCycle

from failsoft.http.access import Headers
from failsoft.http.connection import Connection
from failsoft.http.scoring import Answer, ScoringRoute


class _Call(RequestResponseCycle):
    """As much of a cycle as the protocol looks at, to queue, disconnect and shut down."""

    message_event = asyncio.Event()  # Nothing waits on it.
    response_started = response_complete = False

    def __init__(self, route: ScoringRoute, headers: Headers, keep_alive: bool) -> None:
        self.route, self.headers, self.keep_alive = route, headers, keep_alive
        self.body = bytearray()


class Shortcut(Connection):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._routes: dict[bytes, ScoringRoute] = cast(Any, self.app).scoring

    def on_headers_complete(self) -> None:
        route, headers, parser = self._routes.get(self.url), dict(self.headers), self.parser
        if (
            route
            and parser.get_method() == b"POST"
            and 0 < int(headers.get(b"content-length", 0)) <= HIGH_WATER_LIMIT
            and (self.cycle is None or self.cycle.response_complete)
            and not (self.expect_100_continue or self.flow.write_paused or parser.should_upgrade())
            and parser.get_http_version() == "1.1"
        ):
            keep_alive = parser.should_keep_alive() and monotonic() < self.deadline
            self.cycle = _Call(route, headers, keep_alive)
        else:
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        if type(call := self.cycle) is _Call and not self.parser.should_upgrade():
            self._advance(call, call.route.answer(call.headers, call.body))
        else:
            super().on_message_complete()

    def _advance(self, call: _Call, answering: Coroutine[Any, None, Answer], _: Any = None) -> None:
        """Run the route as far as it gets. A task would first wait for a turn of the loop."""
        try:
            answering.send(None).add_done_callback(partial(self._advance, call, answering))
        except StopIteration as done:
            if not self.transport.is_closing():
                status, headers, body = done.value
                self.write_response(status, headers, body, call.keep_alive)
                call.response_started = call.response_complete = True
                self.on_response_complete()
