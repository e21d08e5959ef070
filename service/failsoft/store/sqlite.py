"""Reads and lists Feast's SQLite file directly.

Feast's driver would create a missing file, and go on reading one that has been replaced.
"""

import calendar
import os
import sqlite3
import time
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import lru_cache, partial
from io import FileIO
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import msgspec
from feast.infra.online_stores.sqlite import SqliteOnlineStore, _quote_id
from feast.repo_config import RepoConfig

from failsoft.core.schema import Ids, Schema
from failsoft.errors import StoreError
from failsoft.files.reloading import file_version
from failsoft.store.cell_tables import KEYS_PER_PAGE, UNREADABLE, CellTables, TableScanner
from failsoft.store.config import store_timezone
from failsoft.store.driver_threads import DriverThreads
from failsoft.store.reader import Rows
from failsoft.store.scanner import StoreStatus
from failsoft.store.threaded_reader import Query, ThreadedReader

# One row of JSON, because `sqlite3` gives up the GIL for each row. Beside a busy thread, getting
# it back hundreds of times would outlast the deadline.
_CELLS = """
    SELECT json_group_array(json_array(
        wanted.column1, feature_name, hex(value), COALESCE(CAST(event_ts AS TEXT), '')
    ))
    FROM keys{group} AS wanted CROSS JOIN {table} ON entity_key = wanted.column2
"""
_PAGE = """
    SELECT json_group_array(hex(entity_key)) FROM (
        SELECT DISTINCT entity_key FROM {table} WHERE entity_key > ? ORDER BY entity_key LIMIT ?
    )
"""
_LOCKED_SECONDS, _STEP_SECONDS = 5, 0.003
_CHANGE_COUNTER = 4, 24
"""Its length and its offset in the file's header."""
_decode = msgspec.json.Decoder(list[tuple[int, str, str, str]]).decode


class _Database:
    """A connection that follows the file when it is replaced."""

    def __init__(self, config: RepoConfig, on_opening: Callable[[], None] = lambda: None) -> None:
        self._config, self._on_opening = config, on_opening
        self._file = sqlite_file(config)
        self._connection: sqlite3.Connection | None = None
        self._version: str | None = None

    def close(self) -> None:
        if connection := self._connection:
            self._connection = None
            connection.close()

    def select_row(self, statement: str, parameters: Sequence[Any] = ()) -> tuple[str, ...]:
        """Wait for a writer in short steps. SQLite's own steps grow to half of the deadline."""
        give_up = time.monotonic() + _LOCKED_SECONDS
        while True:
            try:
                [row] = self._current().execute(statement, parameters)
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > give_up:
                    raise
            else:
                return tuple(row)

    def _current(self) -> sqlite3.Connection:
        if (version := file_version(self._file)) != self._version:
            self.close()
        if not self._connection:
            self._connection, self._version = connect(self._config, _STEP_SECONDS), version
            self._on_opening()
        return self._connection


class SqliteReader(ThreadedReader[_Database]):
    def _new_driver(self) -> _Database:
        return _Database(self._config, self._note_opening)

    def _note_opening(self) -> None:
        self._connection.connected_at = time.time()

    def _query_for(self, schema: Schema) -> Query[_Database]:
        return partial(_read, CellTables(schema, self._config), store_timezone(self._config))

    def _cause_of(self, error: Exception) -> str:
        return _cause_of(error)


class SqliteScanner(TableScanner):
    def __init__(self, config: RepoConfig, schema: Schema) -> None:
        super().__init__(config, schema)
        self._path = sqlite_file(config)
        self._threads = DriverThreads(partial(_Database, config), _cause_of, lambda _: None)
        # It stays open, since closing a file drops all of the process's locks on it.
        self._file: FileIO | None = None

    async def status(self) -> StoreStatus:
        try:
            now = self._path.stat()
            if not self._file or not os.path.samestat(now, os.fstat(self._file.fileno())):
                self._close_file()
                self._file = FileIO(self._path)
            counter = os.pread(self._file.fileno(), *_CHANGE_COUNTER)
        except OSError as error:
            raise StoreError(f"{self._path} cannot be read: {error.strerror}") from None
        return StoreStatus(f"{now.st_dev}-{now.st_ino}", writes=int.from_bytes(counter))

    async def close(self) -> None:
        await self._threads.close()
        self._close_file()

    async def _page(self, table: str, after: bytes) -> list[bytes]:
        statement = _PAGE.format(table=_quote_id(table))
        [page] = await self._threads.run(
            lambda database: database.select_row(statement, (after, KEYS_PER_PAGE))
        )
        return sorted(map(bytes.fromhex, msgspec.json.decode(page)))

    def _close_file(self) -> None:
        if file := self._file:
            self._file = None
            file.close()


def connect(config: RepoConfig, timeout: float = _LOCKED_SECONDS) -> sqlite3.Connection:
    return sqlite3.connect(f"{sqlite_file(config).as_uri()}?mode=ro", timeout=timeout, uri=True)


def is_damage(error: Exception) -> bool:
    """Damage that writing to the file does not mend."""
    return type(error) is sqlite3.DatabaseError


def sqlite_file(config: RepoConfig) -> Path:
    return Path(SqliteOnlineStore._get_db_path(config)).absolute()


def _read(tables: CellTables, zone: ZoneInfo | None, ids: Ids, database: _Database) -> Rows:
    count, keys = len(ids[0]), tables.keys(ids)
    statement = _statement(tuple(zip(tables.names, tables.groups, strict=True)), count)
    by_view = database.select_row(statement, [key for own in keys for key in own])
    cells = (
        (view, row, name, bytes.fromhex(value), _seconds(written, zone))
        for view, own in enumerate(by_view)
        for row, name, value, written in _decode(own)
    )
    return tables.rows([range(count)] * len(keys), cells)


def _cause_of(error: Exception) -> str:
    if is_damage(error):
        return f"SQLite says {error}; move the file aside and materialize again"
    if isinstance(error, sqlite3.Error):
        return f"SQLite says {error}; materialize again"
    return f"SQLite's driver raised {type(error).__name__}"


@lru_cache(maxsize=1024)
def _statement(tables_and_groups: tuple[tuple[str, int], ...], count: int) -> str:
    """One statement for all views, so that they come from one state of the file.

    It takes `count` keys for each key group, and gives a column for each table.
    """
    numbered = ",".join(f"({row},?)" for row in range(count))
    groups = sorted({group for _, group in tables_and_groups})
    keys = [f"keys{group} AS (VALUES {numbered})" for group in groups]
    columns = [
        f"({_CELLS.format(group=group, table=_quote_id(table))})"
        for table, group in tables_and_groups
    ]
    return f"WITH {','.join(keys)} SELECT {','.join(columns)}"


@lru_cache(maxsize=1024)
def _seconds(written: str, zone: ZoneInfo | None) -> float:
    """Feast writes a time in UTC as if it were in the writer's zone. None is this process's."""
    try:
        return calendar.timegm(datetime.fromtimestamp(int(written), zone).timetuple())
    except ValueError, OverflowError, OSError:
        return UNREADABLE
