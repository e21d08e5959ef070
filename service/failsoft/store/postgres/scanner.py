"""Lists the keys of Feast's tables in Postgres."""

import asyncio
from typing import Any

from feast.repo_config import RepoConfig
from psycopg import sql

from failsoft.core.schema import Schema
from failsoft.errors import StoreError
from failsoft.store.cell_tables import KEYS_PER_PAGE, TableScanner
from failsoft.store.postgres.connection import PostgresConnection, Statement
from failsoft.store.scanner import StoreStatus

_REPLY_SECONDS = 5
_PAGE = sql.SQL("SELECT DISTINCT entity_key FROM {} WHERE entity_key > $1 ORDER BY 1 LIMIT {}")
_STATUS = b"""
    SELECT extract(epoch FROM pg_postmaster_start_time())::text,
        txid_snapshot_xmax(txid_current_snapshot())
"""


class PostgresScanner(TableScanner):
    def __init__(self, config: RepoConfig, schema: Schema) -> None:
        super().__init__(config, schema)
        self._connection = PostgresConnection(config, self._tables)

    async def status(self) -> StoreStatus:
        [(started, next_transaction)] = await self._select(lambda _: _STATUS)
        return StoreStatus(started, writes=next_transaction)

    async def close(self) -> None:
        await self._connection.close()

    async def _page(self, table: str, after: bytes) -> list[bytes]:
        def statement(namespace: str) -> bytes:
            return _PAGE.format(sql.Identifier(namespace, table), KEYS_PER_PAGE).as_bytes()

        return [key for (key,) in await self._select(statement, after)]

    async def _select(self, statement: Statement, *parameters: bytes) -> list[tuple[Any, ...]]:
        try:
            async with asyncio.timeout(_REPLY_SECONDS):
                return await self._connection.select(statement, *parameters)
        except TimeoutError:
            raise StoreError(f"no reply within {_REPLY_SECONDS} seconds") from None
