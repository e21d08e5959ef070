"""uvicorn's HTTP connection, mended where it would lose a body, hoard headers or never close."""

from typing import Any

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from starlette.responses import Response
from uvicorn.protocols.http.httptools_impl import (
    STATUS_LINE,
    HttpToolsProtocol,
    RequestResponseCycle,
)

from failsoft.http.problems import problem

_MAX_HEADER_BYTES = 2**16


class Connection(HttpToolsProtocol):
    _header_bytes = 0
    """What has come since the last piece of a body, or the end of a request."""
    _running: RequestResponseCycle | None = None
    _is_mid_request = _was_used = False

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._check_later()

    def timeout_keep_alive_handler(self) -> None:
        """The timer runs on between requests. Setting it for each costs a tenth of the rate."""
        is_answering = self.cycle and not (self.cycle.response_complete or self._is_mid_request)
        if (self._was_used or is_answering) and not self.transport.is_closing():
            self._check_later()
        else:
            super().timeout_keep_alive_handler()

    def data_received(self, data: bytes) -> None:
        self._was_used = True
        self._header_bytes += len(data)
        while data:
            try:
                self.parser.feed_data(data)
                break
            except HttpParserUpgrade as stop:
                data = self._decline_upgrade(data[stop.args[0] :])
            except HttpParserError as error:
                self._refuse(400, f"This is not valid HTTP/1.1: {error}.")
                return
        if self._header_bytes > _MAX_HEADER_BYTES:
            self._refuse(431, "The headers are over 64 KB.")

    def on_message_begin(self) -> None:
        self._is_mid_request = True
        super().on_message_begin()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._header_bytes, self._is_mid_request = 0, False
        super().on_message_complete()

    def connection_lost(self, error: Exception | None) -> None:
        if self._running:  # uvicorn tells only the last of several pipelined requests.
            self._running.disconnected = True
        super().connection_lost(error)

    def write_response(self, response: Response, keep_alive: bool) -> None:
        lines = [b"%b: %b\r\n" % header for header in response.raw_headers]
        if not keep_alive:
            lines.append(b"connection: close\r\n")
        status = STATUS_LINE[response.status_code]
        self.transport.write(b"".join([status, *lines, b"\r\n", response.body]))
        if not keep_alive:
            self.transport.close()

    def _check_later(self) -> None:
        self._was_used = False
        self.timeout_keep_alive_task = self.loop.call_later(
            self.timeout_keep_alive, self.timeout_keep_alive_handler
        )

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._running = cycle
        super()._start_asgi_task(cycle, app)

    def _should_upgrade(self) -> bool:
        """So that uvicorn starts nothing for a request that `_decline_upgrade` will read again."""
        return True

    def _decline_upgrade(self, rest: bytes) -> bytes:
        """The request without its offer, for a new parser.

        Java's client and `curl --http2` offer HTTP/2, and httptools then skips the body.
        """
        lines = [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
        if len(lines) == len(self.headers):  # CONNECT stops the parser too, and would again.
            self._refuse(400, "This service is no proxy.")
            return b""
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        self.parser = HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # As uvicorn does.
        return b"\r\n".join([b"%b %b HTTP/%b" % (method, self.url, version), *lines, b"", rest])

    def _refuse(self, status: int, detail: str) -> None:
        self.write_response(problem(status, detail), keep_alive=False)
