"""Open-loop load: requests are sent on a schedule, even if earlier answers are late.

Latency counts from when a request was due, so a stall shows in every request that it delayed.
Bodies are kept as bytes and checked afterwards, because Redis needs the core during the run.
"""

import gc
import math
import select
import socket
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle

from httptools import HttpParserError, HttpResponseParser

from loadtest.harness.scenarios import Request

TIMEOUT_SECONDS = 5
"""A request that has waited this long has failed."""

_MAX_SECONDS = 3600
_MAX_CONNECTIONS = 512  # Well within the usual limit of 1,024 open files.
_MAX_IDLE_SECONDS = 2  # Well short of when uvicorn closes an idle connection.


@dataclass(slots=True)
class Exchange:
    request: Request
    due: float
    """By `time.monotonic`."""
    seconds: float = TIMEOUT_SECONDS
    status: int | None = None
    """None if no whole answer came."""
    retry_after: bool = False
    body: bytes = b""


class _Connection:
    """One HTTP connection. The `on_` methods are the parser's callbacks."""

    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port), TIMEOUT_SECONDS)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # A timeout would poll before each call. One request always fits the socket's buffer.
        self.socket.setblocking(False)
        self.parser = HttpResponseParser(self)
        self.exchange: Exchange
        self.reusable = False
        self.last_used = 0.0

    def on_body(self, chunk: bytes) -> None:
        self.exchange.body += chunk

    def on_message_complete(self) -> None:
        exchange = self.exchange
        self.last_used = time.monotonic()
        exchange.seconds = self.last_used - exchange.due
        exchange.status = self.parser.get_status_code()
        # uvicorn closes the connection after an exception, without saying that it will.
        self.reusable = self.parser.should_keep_alive() and exchange.status != 500


class _Sender:
    """Sends the scheduled requests. It uses raw sockets, as it shares a core with Redis."""

    def __init__(self, port: int, requests: Sequence[Request], rate: float) -> None:
        self.exchanges: list[Exchange] = []
        self._port = port
        self._requests = cycle(requests)
        self._rate = rate
        self._start = time.monotonic()
        self.stop_at = self._start + _MAX_SECONDS
        self._unsent: deque[Exchange] = deque()
        self._poller = select.epoll()
        self._open: dict[int, _Connection] = {}
        # Both oldest first.
        self._idle: dict[_Connection, None] = {}
        self._busy: dict[_Connection, None] = {}

    def run(self) -> None:
        with self._poller:
            while (due := self._schedule()) < math.inf or self._busy or self._unsent:
                self._drop_expired(time.monotonic())
                while self._unsent and len(self._busy) < _MAX_CONNECTIONS:
                    self._send(self._unsent.popleft())
                for descriptor, _ in self._readable(until=due):
                    self._receive(self._open[descriptor])
            for connection in list(self._idle):
                self._drop(connection)

    def _schedule(self) -> float:
        """Queue the requests that are due, and return the time when the next one is."""
        now = time.monotonic()
        while (due := self._start + len(self.exchanges) / self._rate) < self.stop_at:
            if due > now:
                return due
            exchange = Exchange(next(self._requests), due)
            self.exchanges.append(exchange)
            self._unsent.append(exchange)
        return math.inf

    def _drop_expired(self, now: float) -> None:
        too_old = now - TIMEOUT_SECONDS
        while self._busy and (oldest := next(iter(self._busy))).exchange.due < too_old:
            self._drop(oldest)
        while self._unsent and self._unsent[0].due < too_old:
            self._unsent.popleft()
        while self._idle and (oldest := next(iter(self._idle))).last_used < now - _MAX_IDLE_SECONDS:
            self._drop(oldest)

    def _readable(self, until: float) -> list[tuple[int, int]]:
        if (pause := until - time.monotonic()) > 0:
            # select() keeps time to the microsecond, where epoll rounds up to the millisecond.
            select.select([self._poller], (), (), min(pause, 0.05))
        return self._poller.poll(0)

    def _send(self, exchange: Exchange) -> None:
        try:
            connection = self._idle.popitem()[0] if self._idle else self._connect()
        except OSError:
            return
        connection.exchange = exchange
        self._busy[connection] = None
        try:
            connection.socket.sendall(exchange.request.message)
        except OSError:
            self._drop(connection)

    def _connect(self) -> _Connection:
        connection = _Connection(self._port)
        self._open[connection.socket.fileno()] = connection
        self._poller.register(connection.socket, select.EPOLLIN)
        return connection

    def _receive(self, connection: _Connection) -> None:
        try:
            data = connection.socket.recv(1 << 16)
            connection.parser.feed_data(data)
        except OSError, HttpParserError:
            data = b""
        exchange = connection.exchange
        if connection.parser.get_status_code() == 503:  # Cheaper than a callback for each header.
            exchange.retry_after |= b"\r\nretry-after:" in data.lower()
        if data and exchange.status is None:
            return
        if data and connection.reusable:
            del self._busy[connection]
            self._idle[connection] = None
        else:
            self._drop(connection)

    def _drop(self, connection: _Connection) -> None:
        del (self._busy if connection in self._busy else self._idle)[connection]
        del self._open[connection.socket.fileno()]
        self._poller.unregister(connection.socket)
        connection.socket.close()


@contextmanager
def constant_rate_load(
    port: int, requests: Sequence[Request], rate: float
) -> Iterator[list[Exchange]]:
    """Send `rate` requests a second during the block. The list is complete after the block."""
    gc.disable()  # A collection here would count as the server's latency.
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
    """Return a percentile (0 to 100) of the latencies, or infinity if there are none."""
    ordered = sorted(exchange.seconds for exchange in exchanges)
    return 1000 * ordered[math.ceil(len(ordered) * percentile / 100) - 1] if ordered else math.inf
