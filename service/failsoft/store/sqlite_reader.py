"""Reads Feast's SQLite file directly: a table for each view, with a row for each cell.

Feast's driver would create a missing file, and go on reading one that has been replaced.
"""

import calendar
import math
import sqlite3
import time
from collections import defaultdict
from functools import cache, lru_cache
from pathlib import Path

import msgspec
from feast.infra.online_stores.sqlite import SqliteOnlineStore, _quote_id
from feast.repo_config import RepoConfig

from failsoft.schema import Ids, Schema
from failsoft.store.guard import Terms
from failsoft.store.keys import EntityKeys
from failsoft.store.protos import CORRUPT, cells_from
from failsoft.store.reader import Rows
from failsoft.store.threaded_reader import ThreadedReader
from failsoft.watched import stamp

# One row of JSON, because `sqlite3` gives up the GIL for each row. Beside a busy thread, getting
# it back hundreds of times would outlast the deadline.
_CELLS = """
    SELECT json_group_array(json_array(
        wanted.column1, feature_name, hex(value), CAST(event_ts AS TEXT)
    ))
    FROM (VALUES {wanted}) AS wanted CROSS JOIN {table} ON entity_key = wanted.column2
"""
_decode = msgspec.json.Decoder(list[tuple[int, str, str, str | None]]).decode


class SqliteReader(ThreadedReader):
    def __init__(self, config: RepoConfig, schema: Schema, terms: Terms) -> None:
        super().__init__(config, schema, terms, threads=1)  # A connection belongs to one.
        self._groups = [
            (EntityKeys(schema, each, config), each.views) for each in schema.key_groups
        ]
        self._file = sqlite_file(config)
        self._database: sqlite3.Connection | None = None
        self._opened_at: str | None = None

    async def close(self) -> None:
        if self._database:
            self._threads.submit(self._disconnect)
        await super().close()

    def _read(self, ids: Ids) -> Rows:
        count = len(ids[0])
        rows = Rows.blank(self._schema, count)
        database = self._connection()
        for entity_keys, views in self._groups:
            keys = entity_keys.of(ids, slice(0, count))
            for position in views:
                self._read_view(database, position, keys, rows)
        return rows

    def _read_view(
        self, database: sqlite3.Connection, position: int, keys: list[bytes], into: Rows
    ) -> None:
        view, count = self._schema.views[position], len(keys)
        table = _quote_id(f"{self._config.project}_{view.table}")
        [(cells,)] = database.execute(_CELLS.format(wanted=_numbered(count), table=table), keys)
        fields: dict[str, list[bytes | None]] = defaultdict(lambda: [None] * count)
        times = [math.nan] * count
        for row, name, value, written in _decode(cells):
            fields[name][row] = bytes.fromhex(value)
            # The newest, since a feature that has left the view keeps its last row for ever.
            if not times[row] >= (seconds := _seconds(written)):
                times[row] = seconds
        into.times[position] = times
        for line, feature in enumerate(view.features, self._schema.spans[position].start):
            into.values[line] = cells_from(fields[feature.feast_name], feature.type)

    def _connection(self) -> sqlite3.Connection:
        if (version := stamp(self._file)) != self._opened_at:
            self._disconnect()
        if not self._database:
            self._database, self._opened_at = connect(self._config), version
        return self._database

    def _disconnect(self) -> None:
        if database := self._database:
            self._database = None
            database.close()

    def _cause_of(self, error: Exception) -> str:
        if is_damage(error):
            return f"SQLite says {error}; move the file aside and materialize again"
        if isinstance(error, sqlite3.Error):
            return f"SQLite says {error}; materialize again"
        return super()._cause_of(error)


def connect(config: RepoConfig) -> sqlite3.Connection:
    return sqlite3.connect(f"{sqlite_file(config).as_uri()}?mode=ro", uri=True)


def is_damage(error: Exception) -> bool:
    """Damage that writing to the file does not mend."""
    return type(error) is sqlite3.DatabaseError


def sqlite_file(config: RepoConfig) -> Path:
    return Path(SqliteOnlineStore._get_db_path(config)).absolute()


@cache
def _numbered(count: int) -> str:
    return ",".join(f"({row},?)" for row in range(count))


@lru_cache(maxsize=1024)
def _seconds(written: str | None) -> float:
    """Feast writes a time in UTC as if it were a local one."""
    try:
        return calendar.timegm(time.localtime(int(written or "")))
    except ValueError, OverflowError, OSError:
        return -CORRUPT
