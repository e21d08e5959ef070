"""Open-loop load: requests leave on a schedule, however late the answers are.

Latency counts from when a request was due, so a server that stalls is charged for every request
that it held up. Bodies are kept as bytes and judged afterwards, to leave the core to Redis.
"""

import gc
import math
import select
import socket
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from httptools import HttpParserError, HttpResponseParser

from loadtest.scenarios import Request

PATIENCE_SECONDS = 5
"""A request that has waited this long has failed."""

_MAX_SECONDS = 3600
_MAX_CONNECTIONS = 512  # select() takes no descriptor above 1,023.
_MAX_IDLE_SECONDS = 2  # Well short of when uvicorn closes an idle connection.


@dataclass(slots=True)
class Exchange:
    request: Request
    due: float
    """By `time.monotonic`."""
    seconds: float = PATIENCE_SECONDS
    status: int | None = None
    """None if no whole answer came."""
    retry_after: bool = False
    chunks: list[bytes] = field(default_factory=list)


class _Connection:
    """The `on_` methods are the parser's callbacks."""

    def __init__(self) -> None:
        self.socket = socket.socket()
        self.socket.settimeout(PATIENCE_SECONDS)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.parser = HttpResponseParser(self)
        self.exchange: Exchange
        self.reusable = False
        self.last_used = 0.0

    def fileno(self) -> int:
        return self.socket.fileno()

    def on_header(self, name: bytes, value: bytes) -> None:
        if name.lower() == b"retry-after":
            self.exchange.retry_after = True

    def on_body(self, chunk: bytes) -> None:
        self.exchange.chunks.append(chunk)

    def on_message_complete(self) -> None:
        self.last_used = time.monotonic()
        self.exchange.seconds = self.last_used - self.exchange.due
        self.exchange.status = self.parser.get_status_code()
        # uvicorn closes the connection after an exception, without saying that it will.
        self.reusable = self.parser.should_keep_alive() and self.exchange.status != 500


class _Sender:
    def __init__(self, port: int, requests: Sequence[Request], rate: float) -> None:
        self.exchanges: list[Exchange] = []
        self._address = ("127.0.0.1", port)
        self._requests = requests
        self._rate = rate
        self._start = time.monotonic()
        self.stop_at = self._start + _MAX_SECONDS
        self._unsent: deque[Exchange] = deque()
        self._idle: list[_Connection] = []
        self._busy: dict[_Connection, None] = {}  # Oldest first.

    def run(self) -> None:
        while (due := self._schedule()) < math.inf or self._busy or self._unsent:
            self._give_up_on(time.monotonic() - PATIENCE_SECONDS)
            while self._unsent and len(self._busy) < _MAX_CONNECTIONS:
                self._send(self._unsent.popleft())
            # select() keeps time to the microsecond, where epoll rounds up to the millisecond.
            pause = min(max(due - time.monotonic(), 0), 0.05)
            for connection in select.select(list(self._busy), (), (), pause)[0]:
                self._receive(connection)
        for connection in self._idle:
            connection.socket.close()

    def _schedule(self) -> float:
        """Queue what has fallen due, and return when the next request will."""
        now = time.monotonic()
        while (due := self._start + len(self.exchanges) / self._rate) < self.stop_at:
            if due > now:
                return due
            exchange = Exchange(self._requests[len(self.exchanges) % len(self._requests)], due)
            self.exchanges.append(exchange)
            self._unsent.append(exchange)
        return math.inf

    def _give_up_on(self, due_before: float) -> None:
        while self._busy and (oldest := next(iter(self._busy))).exchange.due < due_before:
            self._drop(oldest)
        while self._unsent and self._unsent[0].due < due_before:
            self._unsent.popleft()

    def _send(self, exchange: Exchange) -> None:
        while self._idle and self._idle[-1].last_used < time.monotonic() - _MAX_IDLE_SECONDS:
            self._idle.pop().socket.close()
        connection = self._idle.pop() if self._idle else _Connection()
        connection.exchange = exchange
        self._busy[connection] = None
        try:
            if not connection.reusable:
                connection.socket.connect(self._address)
            connection.socket.sendall(exchange.request.message)
        except OSError:
            self._drop(connection)

    def _receive(self, connection: _Connection) -> None:
        with suppress(OSError, HttpParserError):
            data = connection.socket.recv(1 << 16)
            connection.parser.feed_data(data)
            if data and connection.exchange.status is None:
                return
            if data and connection.reusable:
                del self._busy[connection]
                self._idle.append(connection)
                return
        self._drop(connection)

    def _drop(self, connection: _Connection) -> None:
        del self._busy[connection]
        connection.socket.close()


@contextmanager
def offering(port: int, requests: Sequence[Request], rate: float) -> Iterator[list[Exchange]]:
    """Send `rate` requests a second while the block runs. The list is whole once it has ended."""
    gc.disable()  # A collection here would be charged to the server.
    sender = _Sender(port, requests, rate)
    with ThreadPoolExecutor(1) as thread:
        sending = thread.submit(sender.run)
        try:
            yield sender.exchanges
        finally:
            sender.stop_at = time.monotonic()
            sending.result()
            gc.enable()


def latency_ms(exchanges: Sequence[Exchange], percentile: float) -> float:
    ordered = sorted(exchange.seconds for exchange in exchanges)
    return 1000 * ordered[math.ceil(len(ordered) * percentile / 100) - 1] if ordered else math.inf
