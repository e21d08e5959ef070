"""Reads Feast's SQLite file directly: a table for each view, with a row for each cell.

Feast's driver would create a missing file, and go on reading one that has been replaced.
"""

import calendar
import math
import sqlite3
import time
from collections import defaultdict
from functools import lru_cache
from pathlib import Path

import msgspec
import numpy as np
from feast.infra.online_stores.sqlite import SqliteOnlineStore, _quote_id
from feast.repo_config import RepoConfig

from failsoft.core.outcomes import ERROR
from failsoft.core.schema import Ids, Schema
from failsoft.files.reloading import file_version
from failsoft.store.keys import EntityKeys
from failsoft.store.protos import Serialized, decode_each, decode_rows
from failsoft.store.reader import Rows
from failsoft.store.threaded_reader import ThreadedReader

# One row of JSON, because `sqlite3` gives up the GIL for each row. Beside a busy thread, getting
# it back hundreds of times would outlast the deadline.
_CELLS = """
    SELECT json_group_array(json_array(
        wanted.column1, feature_name, hex(value), COALESCE(CAST(event_ts AS TEXT), '')
    ))
    FROM {wanted} AS wanted CROSS JOIN {table} ON entity_key = wanted.column2
"""
_LOCKED_SECONDS, _STEP_SECONDS = 5, 0.003
_decode = msgspec.json.Decoder(list[tuple[int, str, str, str]]).decode


class SqliteReader(ThreadedReader):
    def _new_driver(self) -> _SqliteDriver:
        return _SqliteDriver(self._config, self._schema)

    def _cause_of(self, error: Exception) -> str:
        if is_damage(error):
            return f"SQLite says {error}; move the file aside and materialize again"
        if isinstance(error, sqlite3.Error):
            return f"SQLite says {error}; materialize again"
        return super()._cause_of(error)


class _SqliteDriver:
    def __init__(self, config: RepoConfig, schema: Schema) -> None:
        self._config = config
        self._schema = schema
        self._groups = [
            (EntityKeys(schema, each, config), each.views) for each in schema.key_groups
        ]
        self._tables = tuple(
            tuple(_quote_id(f"{config.project}_{schema.views[each].table}") for each in views)
            for _, views in self._groups
        )
        self._file = sqlite_file(config)
        self._database: sqlite3.Connection | None = None
        self._opened_at: str | None = None

    def close(self) -> None:
        if database := self._database:
            self._database = None
            database.close()

    def read(self, ids: Ids) -> Rows:
        count = len(ids[0])
        keys = [key for each, _ in self._groups for key in each.of(ids, slice(0, count))]
        by_view = self._select(_statement(self._tables, count), keys)
        positions = [position for _, views in self._groups for position in views]
        times = np.empty((len(positions), count))
        failures = np.zeros(times.shape, np.uint8)
        columns: list[Serialized] = []
        for position, cells in sorted(zip(positions, by_view, strict=True)):
            fields, written = _by_feature(cells, count)
            columns += [fields[it.feast_name] for it in self._schema.views[position].features]
            times[position], corrupt = decode_each(_seconds, written)
            if corrupt:
                failures[position, corrupt] = ERROR
        return decode_rows(self._schema, columns, times, failures)

    def _select(self, statement: str, keys: list[bytes]) -> tuple[str, ...]:
        """Wait for a writer in short steps. SQLite's own steps grow to half of the deadline."""
        give_up = time.monotonic() + _LOCKED_SECONDS
        while True:
            try:
                [row] = self._connection().execute(statement, keys)
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > give_up:
                    raise
            else:
                return tuple(row)

    def _connection(self) -> sqlite3.Connection:
        if (version := file_version(self._file)) != self._opened_at:
            self.close()
        if not self._database:
            self._database, self._opened_at = connect(self._config, _STEP_SECONDS), version
        return self._database


def _by_feature(cells: str, count: int) -> tuple[dict[str, list[bytes | None]], list[str | None]]:
    """One view's values by feature, and each row's event time as it is written."""
    fields: dict[str, list[bytes | None]] = defaultdict(lambda: [None] * count)
    times: list[str | None] = [None] * count
    for row, name, value, written in _decode(cells):
        fields[name][row] = bytes.fromhex(value)
        # The newest, since a feature that has left the view keeps its last row for ever.
        if (seen := times[row]) != written and (
            seen is None or (len(written), written) > (len(seen), seen)
        ):
            times[row] = written
    return fields, times


def connect(config: RepoConfig, timeout: float = _LOCKED_SECONDS) -> sqlite3.Connection:
    return sqlite3.connect(f"{sqlite_file(config).as_uri()}?mode=ro", timeout=timeout, uri=True)


def is_damage(error: Exception) -> bool:
    """Damage that writing to the file does not mend."""
    return type(error) is sqlite3.DatabaseError


def sqlite_file(config: RepoConfig) -> Path:
    return Path(SqliteOnlineStore._get_db_path(config)).absolute()


@lru_cache(maxsize=1024)
def _statement(tables_by_group: tuple[tuple[str, ...], ...], count: int) -> str:
    """One statement for all views, so that they come from one state of the file.

    It takes `count` keys for each group, and gives a column for each table.
    """
    numbered = ",".join(f"({row},?)" for row in range(count))
    keys, columns = [], []
    for group, tables in enumerate(tables_by_group):
        keys.append(f"keys{group} AS (VALUES {numbered})")
        columns += [f"({_CELLS.format(wanted=f'keys{group}', table=each)})" for each in tables]
    return f"WITH {','.join(keys)} SELECT {','.join(columns)}"


@lru_cache(maxsize=1024)
def _seconds(written: str | None) -> float:
    """Feast writes a time in UTC as if it were a local one."""
    try:
        return math.nan if written is None else calendar.timegm(time.localtime(int(written)))
    except (OverflowError, OSError) as error:
        raise ValueError("the time is out of range") from error
