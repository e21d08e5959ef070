"""One open connection to Postgres, driven by the event loop.

psycopg connects, and then its libpq calls are used directly. Its cursors cost several calls for
every statement, and when one is cancelled it waits for the server, which a deadline cannot allow.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from typing import Any

import psycopg
from psycopg import pq
from psycopg.adapt import Transformer
from psycopg.errors import error_from_result
from psycopg.pq.abc import PGresult

_CANCEL_SECONDS = 1


class Session:
    """Runs one statement at a time, outside any transaction. It raises `psycopg.Error`."""

    def __init__(self, connection: psycopg.AsyncConnection[Any]) -> None:
        self.may_prepare = False
        """Whether the server keeps a prepared statement for this connection."""
        self.backend_pid = connection.pgconn.backend_pid
        self._connection, self._pgconn = connection, connection.pgconn
        self._socket = self._pgconn.socket
        self._loop = asyncio.get_running_loop()
        self._transformer = Transformer(connection)
        self._prepared: dict[bytes, bytes] = {}
        self._names = (b"failsoft_%d" % number for number in count())
        self._results: list[PGresult] = []
        self._reply: asyncio.Future[PGresult | psycopg.Error] | None = None
        self._idle = asyncio.Event()
        self._idle.set()
        self._loop.add_reader(self._socket, self._receive)

    @property
    def is_ready(self) -> bool:
        """False once it is closed, and until the latest statement's reply has come."""
        return self._idle.is_set() and not self._connection.closed

    async def select(self, statement: bytes, parameters: Sequence[bytes]) -> list[tuple[Any, ...]]:
        """Parameters are in Postgres's binary format."""
        formats, binary = [pq.Format.BINARY] * len(parameters), pq.Format.BINARY
        if self.may_prepare:
            name = self._prepared.get(statement) or await self._prepare(statement)
            self._pgconn.send_query_prepared(name, parameters, formats, binary)
        else:
            self._pgconn.send_query_params(statement, parameters, None, formats, binary)
        result = await self._result()
        self._transformer.set_pgresult(result)
        return self._transformer.load_rows(0, result.ntuples, tuple)

    async def wait_until_idle(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._idle.wait(), seconds)

    async def cancel_and_close(self) -> None:
        """A statement that waits for a lock does not notice a closed connection."""
        try:
            if not self._idle.is_set():
                with suppress(psycopg.Error):
                    await self._connection.cancel_safe(timeout=_CANCEL_SECONDS)
        finally:
            self.close()

    def close(self) -> None:
        if self._socket >= 0:
            self._loop.remove_reader(self._socket)
            self._loop.remove_writer(self._socket)
            self._socket = -1
            self._pgconn.finish()
            self._finish(psycopg.OperationalError("the connection was closed"))

    async def _prepare(self, statement: bytes) -> bytes:
        self._pgconn.send_prepare(name := next(self._names), statement)
        await self._result()
        self._prepared[statement] = name
        return name

    async def _result(self) -> PGresult:
        """Each statement has its own future, so a late reply is never taken for the next one's."""
        reply: asyncio.Future[PGresult | psycopg.Error] = self._loop.create_future()
        self._reply = reply
        self._idle.clear()
        self._send()
        result = await reply
        if isinstance(result, psycopg.Error):
            raise result
        if result.status == pq.ExecStatus.FATAL_ERROR:
            raise error_from_result(result)
        return result

    def _send(self) -> None:
        self._loop.remove_writer(self._socket)
        try:
            if self._pgconn.flush():
                self._loop.add_writer(self._socket, self._send)
        except psycopg.Error:
            self.close()

    def _receive(self) -> None:
        try:
            self._pgconn.consume_input()
            while not self._pgconn.is_busy():
                if (result := self._pgconn.get_result()) is None:
                    if self._results:
                        self._finish(self._results[-1])
                    break
                self._results.append(result)
        except psycopg.Error:
            self.close()
        if self._connection.closed:
            self.close()

    def _finish(self, result: PGresult | psycopg.Error) -> None:
        self._results.clear()
        self._idle.set()
        if self._reply and not self._reply.done():
            self._reply.set_result(result)
