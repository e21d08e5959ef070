"""A connection to Feast's Postgres database that replaces itself when it fails or hangs."""

import asyncio
import re
import struct
import time
from collections.abc import Callable, Sequence
from typing import Any

import psycopg
from feast.infra.utils.postgres.connection_utils import _get_conn_kwargs, _get_conninfo
from feast.repo_config import RepoConfig
from psycopg import errors, sql

from failsoft.errors import MisconfiguredError, StoreError
from failsoft.store.postgres.session import Session

Statement = Callable[[str], bytes]
"""Gives its text for the database schema that holds Feast's tables."""

_CONNECT_SECONDS = 5
_LATE_REPLY_SECONDS = 1
"""How long to wait for a reply that missed its deadline, before connecting again."""
_GREETING = b"""
    SELECT pg_backend_pid(), (
        SELECT nspname::text FROM unnest($1::bytea[]) WITH ORDINALITY AS wanted (name, position)
        JOIN pg_class ON pg_class.oid = to_regclass(convert_from(wanted.name, 'UTF8'))
        JOIN pg_namespace ON pg_namespace.oid = relnamespace
        ORDER BY position LIMIT 1
    )
"""
_NO_TABLE = "Postgres lacks a view's table; check project and db_schema, or run `feast apply`"
# libpq gives no code for a failure to connect, and its text may quote the configuration.
_REFUSALS = {
    "authentication failed": "Postgres refuses the user or the password",
    "pg_hba.conf": "Postgres's pg_hba.conf does not allow this connection",
    "does not support SSL": "Postgres has no TLS; turn it on, or set sslmode: disable",
    "certificate": "a TLS certificate was refused; check sslmode and sslrootcert_path",
    "does not exist": "Postgres has no such user or database",
}
_pack_array_head = struct.Struct("!5i").pack
_pack_length = struct.Struct("!i").pack
_BYTEA = psycopg.postgres.types["bytea"].oid


class PostgresConnection:
    """For one caller at a time. It raises only `StoreError`.

    It changes no setting of the session, so a pooler may run each statement on any connection.
    """

    def __init__(self, config: RepoConfig, tables: Sequence[str]) -> None:
        """Statements get the first database schema on Feast's path that has any of `tables`."""
        self.connected_at = 0.0
        self._store, self._tables = config.online_store, tables
        self._session: Session | None = None
        self._namespace = ""
        self._connecting: asyncio.Task[StoreError | None] | None = None
        self._is_closed = False

    async def close(self) -> None:
        self._is_closed = True
        if connecting := self._connecting:
            connecting.cancel()
            await asyncio.wait([connecting])
        if self._session:
            self._session.close()

    async def connect(self) -> None:
        """Wait until connected. If the caller is cancelled, connecting continues for the next."""
        if not self._is_closed and not self._connecting and not self._ready_session():
            self._connecting = asyncio.create_task(self._reconnect())
        if connecting := self._connecting:
            await asyncio.wait([connecting])
            if not connecting.cancelled() and (error := connecting.result()):
                raise error
        if self._is_closed:
            raise StoreError("its reader was closed")

    async def select(self, statement: Statement, *parameters: bytes) -> list[tuple[Any, ...]]:
        try:
            if session := self._ready_session():
                try:
                    return await session.select(statement(self._namespace), parameters)
                except psycopg.Error:
                    # A server may close an idle connection, and that is no outage.
                    session.close()
            await self.connect()
            assert self._session
            return await self._session.select(statement(self._namespace), parameters)
        except psycopg.Error as error:
            raise _to_store_error(error) from None

    def _ready_session(self) -> Session | None:
        session = self._session
        return session if session and session.is_ready and not self._connecting else None

    async def _reconnect(self) -> StoreError | None:
        try:
            if old := self._session:
                await old.wait_until_idle(_LATE_REPLY_SECONDS)
                if old.is_ready:
                    return None
                await old.cancel_and_close()
            async with asyncio.timeout(_CONNECT_SECONDS):
                self._session, self._namespace = await self._open()
            self.connected_at = time.time()
        except TimeoutError:
            return StoreError(f"no reply within {_CONNECT_SECONDS} seconds")
        except psycopg.Error as error:
            return _to_store_error(error)
        finally:
            self._connecting = None
        return None

    async def _open(self) -> tuple[Session, str]:
        store = self._store
        # Feast's only option is the search path, which a pooler refuses or ignores.
        options: dict[str, Any] = _get_conn_kwargs(store) | {"options": None}
        session = Session(
            await psycopg.AsyncConnection.connect(
                _get_conninfo(store),
                keepalives_idle=store.keepalives_idle,
                client_encoding="utf8",
                fallback_application_name="failsoft",
                **options,
            )
        )
        # Feast's search path, and then the one that Feast has behind a pooler that ignores it.
        paths = [*((it,) for it in _search_path(store.db_schema or store.user)), ("public",), ()]
        names = [sql.Identifier(*path, it).as_bytes() for path in paths for it in self._tables]
        try:
            [(pid, namespace)] = await session.select(_GREETING, [bytea_array(names)])
            if namespace is None:
                raise errors.UndefinedTable
        except BaseException:
            session.close()
            raise
        session.may_prepare = pid == session.backend_pid  # A pooler gives a number of its own.
        return session, namespace


def bytea_array(items: Sequence[bytes]) -> bytes:
    """A `bytea[]` parameter, in the binary format."""
    head = _pack_array_head(1, 0, _BYTEA, len(items), 1)
    return head + b"".join([_pack_length(len(item)) + item for item in items])


def _search_path(text: str) -> list[str]:
    """The schemas that Postgres finds in it. Feast does not quote it, so capitals do not count."""
    return [
        quoted.replace('""', '"') or plain.encode().lower().decode()  # Only ASCII is lowered.
        for quoted, plain in re.findall(r'"((?:[^"]|"")+)"|([^\s,]+)', text)
    ]


def _to_store_error(error: psycopg.Error) -> StoreError:
    if isinstance(error, errors.UndefinedTable):
        return StoreError(_NO_TABLE)
    if isinstance(error, errors.InsufficientPrivilege):
        return MisconfiguredError(
            "Postgres does not let the user read Feast's tables; grant SELECT"
        )
    if error.sqlstate:
        return StoreError(f"Postgres raised {type(error).__name__}")
    for words, cause in _REFUSALS.items():
        if words in str(error):
            return MisconfiguredError(cause)
    return StoreError("Postgres cannot be reached, or closed the connection")
