"""Reads and lists MySQL and MariaDB directly.

Feast's driver makes a query for each id, and dates a row by any one of its cells. With
`batch_write` it never ends a read's transaction, and so never sees a later write.
"""

import calendar
from datetime import datetime
from functools import partial
from typing import Any

import pymysql
from feast.repo_config import RepoConfig
from pymysql.constants import ER

from failsoft.core.schema import Ids, Schema
from failsoft.store.cell_tables import KEYS_PER_PAGE, UNREADABLE, CellTables, TableScanner
from failsoft.store.driver_threads import DriverThreads
from failsoft.store.reader import Rows
from failsoft.store.scanner import StoreStatus
from failsoft.store.threaded_reader import Query, ThreadedReader

KEY_VERSION = 3
"""Feast's driver ignores `entity_key_serialization_version`."""

_CELLS = "SELECT {}, entity_key, feature_name, value, event_ts FROM {} WHERE entity_key IN %s"
_PAGE = "SELECT DISTINCT entity_key FROM {} WHERE entity_key > %s ORDER BY entity_key LIMIT %s"
_SCANNER_SECONDS = 5
_CAUSES = {
    ER.ACCESS_DENIED_ERROR: "MySQL refuses the user or the password",
    ER.TABLEACCESS_DENIED_ERROR: "MySQL does not let the user read Feast's tables; grant SELECT",
    ER.BAD_DB_ERROR: "MySQL has no such database",
    ER.NO_SUCH_TABLE: "MySQL lacks a view's table; check project, or run `feast apply`",
}


class _Database:
    def __init__(self, config: RepoConfig, timeout: float | None = None) -> None:
        store = config.online_store
        self._connection = pymysql.connect(  # The defaults are Feast's.
            host=store.host or "127.0.0.1",
            port=store.port or 3306,
            user=store.user or "test",
            password=store.password or "test",
            database=store.database or "feast",
            autocommit=True,
            read_timeout=timeout,
        )

    def close(self) -> None:
        self._connection.close()

    def select(self, statement: str, *parameters: object) -> list[tuple[Any, ...]]:
        with self._connection.cursor() as cursor:
            cursor.execute(statement, parameters or None)
            return list(cursor.fetchall())


class MysqlReader(ThreadedReader[_Database]):
    def _new_driver(self) -> _Database:
        return _Database(self._config)

    def _query_for(self, schema: Schema) -> Query[_Database]:
        config = self._config.model_copy(update={"entity_key_serialization_version": KEY_VERSION})
        tables = CellTables(schema, config)
        selects = (_CELLS.format(view, _quoted(name)) for view, name in enumerate(tables.names))
        return partial(_read, tables, " UNION ALL ".join(selects))

    def _cause_of(self, error: Exception) -> str:
        return _cause_of(error)


class MysqlScanner(TableScanner):
    def __init__(self, config: RepoConfig, schema: Schema) -> None:
        super().__init__(config, schema)
        new_database = partial(_Database, config, _SCANNER_SECONDS)
        self._threads = DriverThreads(new_database, _cause_of, lambda _: None)

    async def status(self) -> StoreStatus:
        return StoreStatus(str(await self._threads.run(_start_time)))

    async def close(self) -> None:
        await self._threads.close()

    async def _page(self, table: str, after: bytes) -> list[bytes]:
        statement = _PAGE.format(_quoted(table))
        page = await self._threads.run(lambda it: it.select(statement, after.hex(), KEYS_PER_PAGE))
        return [bytes.fromhex(key) for (key,) in page]


def _read(tables: CellTables, statement: str, ids: Ids, database: _Database) -> Rows:
    keys = [[key.hex() for key in own] for own in tables.keys(ids)]
    found = database.select(statement, *(keys[group] for group in tables.groups))
    cells = ((view, key, name, value, _seconds(time)) for view, key, name, value, time in found)
    return tables.rows(keys, cells)


def _seconds(time: object) -> float:
    """The server gives back the UTC time that Feast wrote, whatever its own zone is."""
    return calendar.timegm(time.timetuple()) if isinstance(time, datetime) else UNREADABLE


def _start_time(database: _Database) -> int:
    """The clock minus the uptime, both read within the same second."""
    while True:
        before = database.select("SELECT UNIX_TIMESTAMP()")
        [(_, uptime)] = database.select("SHOW GLOBAL STATUS LIKE 'Uptime'")
        if database.select("SELECT UNIX_TIMESTAMP()") == before:
            return int(before[0][0]) - int(uptime)


def _quoted(table: str) -> str:
    return "`{}`".format(table.replace("`", "``").replace("%", "%%"))


def _cause_of(error: Exception) -> str:
    """MySQL's own text may quote the user's name or an id."""
    code = error.args[0] if isinstance(error, pymysql.Error) and error.args else None
    if isinstance(code, int):
        return _CAUSES.get(code, f"MySQL cannot be reached or read (error {code})")
    return f"MySQL's driver raised {type(error).__name__}"
