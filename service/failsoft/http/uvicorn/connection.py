"""uvicorn's HTTP protocol, fixed where it would lose a request, fill memory or never close."""

from functools import partial
from typing import Any, cast

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from starlette.responses import Response
from uvicorn.protocols.http.flow_control import FlowControl
from uvicorn.protocols.http.httptools_impl import (
    STATUS_LINE,
    HttpToolsProtocol,
    RequestResponseCycle,
)

from failsoft.http.buffers import Buffers
from failsoft.http.problems import problem

_MAX_HEADER_BYTES = 2**16
_PARSE_AHEAD_BYTES = 1024
_QUEUED_REQUEST_BYTES = 4096
"""About what uvicorn's objects for one pipelined request take."""


class PipelineFlowControl(FlowControl):
    _has_queued = False

    def resume_reading(self) -> None:
        """Stay paused while requests are queued. uvicorn would resume after each response."""
        if not self._has_queued:
            super().resume_reading()

    async def drain(self) -> None:
        """Do not wait: a response goes to the transport at once, where `Buffers` counts it."""

    async def run_when_writable(self, app: Any, *arguments: Any) -> None:
        await super().drain()
        if not self._transport.is_closing():
            await app(*arguments)


class BoundedProtocol(HttpToolsProtocol):
    flow: PipelineFlowControl
    _unparsed = b""
    """The bytes received after the requests that are queued in `pipeline`."""
    _header_bytes = 0
    """The bytes received since the last piece of a body, or the end of a request."""
    _running: RequestResponseCycle | None = None
    _is_mid_request = _was_used = False

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self.flow = PipelineFlowControl(transport)
        self._buffers: Buffers = cast(Any, self.app).buffers
        self._start_idle_timer()

    def timeout_keep_alive_handler(self) -> None:
        """Close the connection if idle. A timer for each request would cost 10% of throughput."""
        is_answering = self.pipeline or self._is_response_due()
        if (self._was_used or is_answering) and not self.transport.is_closing():
            self._start_idle_timer()
        else:
            super().timeout_keep_alive_handler()
            self._buffers.update(self)  # Closing waits until the client has read everything.

    def data_received(self, data: bytes) -> None:  # type: ignore[override]
        """Parse in pieces, and stop when a request has to wait for an earlier one."""
        self._was_used = True
        start = 0
        while start < len(data) and not (self.pipeline or self.transport.is_closing()):
            end = data.find(b"\r\n\r\n", start + _PARSE_AHEAD_BYTES)
            piece = data[start:end] if end > 0 else data[start:]
            start += len(piece)
            self._header_bytes += len(piece)
            try:
                self.parser.feed_data(piece)
            except HttpParserUpgrade as stop:
                data, start = self._decline_upgrade(piece[stop.args[0] :] + data[start:]), 0
                self._header_bytes = 0
            except HttpParserError as error:
                self._reject(400, f"This is not valid HTTP/1.1: {error.__context__ or error}.")
            else:
                if self._header_bytes > _MAX_HEADER_BYTES:
                    self._reject(431, "The headers are over 64 KB.")
        if self.pipeline:
            self._unparsed += data[start:]
            self.flow._has_queued = True
            self.flow.pause_reading()
            self._buffers.update(self)

    def eof_received(self) -> bool:  # type: ignore[override]
        """Keep the socket open if a response is due: the client may still be reading."""
        if self._is_response_due():
            self.cycle.keep_alive = False
            return True
        return False

    def pause_writing(self) -> None:
        super().pause_writing()
        self._buffers.update(self)

    def buffered_bytes(self) -> int:
        size = self.transport.get_write_buffer_size() + len(self._unparsed)
        if self.pipeline:
            size += len(self.pipeline) * _QUEUED_REQUEST_BYTES + len(self.cycle.body)
        return size

    def abort(self) -> None:
        self.transport.abort()

    def on_response_complete(self) -> None:
        if self._running:  # A request that was refused leaves the start of its body here.
            self._running.body.clear()
        super().on_response_complete()
        if self.flow._has_queued and not (self.pipeline or self.transport.is_closing()):
            data, self._unparsed, self.flow._has_queued = self._unparsed, b"", False
            self.flow.resume_reading()
            BoundedProtocol.data_received(self, data)
        if not self.timeout_keep_alive_task:  # The next request's body may never come.
            self._start_idle_timer()
        self._buffers.update(self)

    def on_headers_complete(self) -> None:
        if self.parser.get_http_version() == "1.1" and not self._has_one_host():
            raise HttpParserError("a request needs exactly one Host header")
        super().on_headers_complete()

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
        # The garbage collector seldom runs, so buffers in a reference cycle are freed here.
        self._unparsed, self._running = b"", None
        self.pipeline.clear()
        if self.cycle:
            self.cycle.body.clear()
        self._buffers.remove(self)

    def write_response(self, response: Response, keep_alive: bool) -> None:
        headers = self.server_state.default_headers + response.raw_headers
        lines = [b"%b: %b\r\n" % header for header in headers]
        if not keep_alive:
            lines.append(b"connection: close\r\n")
        status = STATUS_LINE[response.status_code]
        self.transport.write(b"".join([status, *lines, b"\r\n", response.body]))
        if not keep_alive:
            self.transport.close()

    def _start_idle_timer(self) -> None:
        self._was_used = False
        self.timeout_keep_alive_task = self.loop.call_later(
            self.timeout_keep_alive, self.timeout_keep_alive_handler
        )

    def _has_one_host(self) -> bool:
        return [name for name, _ in self.headers].count(b"host") == 1

    def _is_response_due(self) -> bool:
        """Whether the latest request is complete and has not been answered."""
        return bool(self.cycle) and not (self.cycle.response_complete or self.cycle.more_body)

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        if isinstance(app, Response):  # From `_reject`.
            self.write_response(app, keep_alive=False)
            return
        self._running = cycle
        if self.flow.write_paused:
            app = partial(self.flow.run_when_writable, app)
        super()._start_asgi_task(cycle, app)

    def _should_upgrade(self) -> bool:
        """Make uvicorn skip an upgrade request, which `_decline_upgrade` will parse again."""
        return True

    def _decline_upgrade(self, rest: bytes) -> bytes:
        """Start a new parser, and return the request without its Upgrade header.

        Java's client and `curl --http2` offer HTTP/2, and httptools then skips the body.
        """
        lines = [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
        if len(lines) == len(self.headers):  # CONNECT stops the parser too, and would again.
            self._reject(400, "This service is no proxy.")
            return b""
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        self.parser = HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # As uvicorn does.
        return b"\r\n".join([b"%b %b HTTP/%b" % (method, self.url, version), *lines, b"", rest])

    def _reject(self, status: int, detail: str) -> None:
        """Send an error and close, after the responses to the earlier complete requests."""
        response: Any = problem(status, detail)
        if not (self.pipeline or self._is_response_due()):
            self.write_response(response, keep_alive=False)
            return
        if self.cycle.more_body:  # The error is in the body of the last queued request.
            self.pipeline.popleft()
        self.pipeline.appendleft((self.cycle, response))
