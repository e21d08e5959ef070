"""Reads any other online store through Feast's own driver for it, off the event loop."""

import asyncio
import sqlite3
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from functools import partial

from feast import FeatureView, Field, types
from feast.infra.online_stores.helpers import get_online_store_from_config
from feast.infra.online_stores.sqlite import SqliteOnlineStore
from feast.protos.feast.types.EntityKey_pb2 import EntityKey
from feast.protos.feast.types.Value_pb2 import Value
from feast.repo_config import RepoConfig
from google.protobuf.message import DecodeError

from failsoft.cells import Cell, cell_of
from failsoft.errors import StoreError
from failsoft.schema import Ids, Schema, View
from failsoft.store.guard import Guard, Terms
from failsoft.store.protos import CORRUPT, cell_from, entity_key
from failsoft.store.reader import Rows
from failsoft.store.sqlite import ReadOnlySqlite

_CELLS_PER_CALL = 600
"""A driver spends up to 20 microseconds on a cell, and that counts against the deadline."""
_CONNECT_SECONDS = 5
_THREADS = 4
"""One call runs at a time. The spare threads take over from calls that hang."""

_FEAST_TYPES = {
    "float64": types.Float64,
    "float32": types.Float32,
    "decimal": types.Decimal,
    "int64": types.Int64,
    "int32": types.Int32,
    "bool": types.Bool,
    "timestamp": types.UnixTimestamp,
    "string": types.String,
    "bytes": types.Bytes,
}


class FeastReader:
    def __init__(self, config: RepoConfig, schema: Schema, terms: Terms) -> None:
        self._config = config
        self._schema = schema
        self._driver = get_online_store_from_config(config.online_store)
        if type(self._driver) is SqliteOnlineStore:
            self._driver = ReadOnlySqlite()
        self._tables = [_table(view) for view in schema.views]
        self._chunk_rows = max(1, _CELLS_PER_CALL // len(schema.columns))
        self._threads = ThreadPoolExecutor(_THREADS, thread_name_prefix="feast")
        probe = partial(self._round_trip, schema.nobody)
        self._guard = Guard(config.online_store.type, terms, probe)

    @property
    def guards(self) -> Sequence[Guard]:
        return [self._guard]

    async def open(self) -> None:
        # A driver connects on first use, which may take longer than a lookup is given.
        with suppress(StoreError, TimeoutError):
            await asyncio.wait_for(self._round_trip(self._schema.nobody), _CONNECT_SECONDS)
        await self._guard.start()

    async def close(self) -> None:
        self._guard.stop()
        self._threads.shutdown(wait=False)

    async def read(self, ids: Ids, arrived: float) -> Rows:
        count = len(ids[0])
        rows = Rows.blank(self._schema, count)
        for start in range(0, count, self._chunk_rows):
            chunk = slice(start, start + self._chunk_rows)
            round_trip = partial(self._round_trip, [column[chunk] for column in ids])
            answer = await self._guard.call(round_trip, arrived)
            if isinstance(answer, int):
                rows.fail(slice(None), chunk, answer)
            else:
                rows.values[:, chunk], rows.times[:, chunk] = answer.values, answer.times
        return rows

    async def _round_trip(self, ids: Ids) -> Rows:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, self._read, ids)
        except sqlite3.Error as error:
            raise StoreError(f"SQLite says {error}; materialize again") from None
        except Exception as error:  # Each driver has its own errors, which may quote a password.
            raise StoreError(f"Feast's driver raised {type(error).__name__}") from None

    def _read(self, ids: Ids) -> Rows:
        schema, count = self._schema, len(ids[0])
        rows = Rows.blank(schema, count)
        for positions, views in schema.key_groups:
            keys = [schema.keys[position] for position in positions]
            wanted = list(zip(*(ids[each] for each in positions), strict=True)) or [()] * count
            distinct = list(dict.fromkeys(wanted))  # Some stores refuse a key that comes twice.
            entity_keys = [entity_key(schema.views[views[0]], keys, row) for row in distinct]
            for position in views:
                view = schema.views[position]
                read = self._read_view(self._tables[position], entity_keys)
                by_id = dict(zip(distinct, read, strict=True))
                found = [by_id[row] for row in wanted]
                rows.times[position] = [time for time, _ in found]
                for line, feature in enumerate(view.features, schema.spans[position].start):
                    rows.values[line] = [
                        cell_from(values.get(feature.feast_name), feature.type)
                        for _, values in found
                    ]
        return rows

    def _read_view(
        self, table: FeatureView, keys: list[EntityKey]
    ) -> list[tuple[Cell, dict[str, Value]]]:
        """Each row's event time and values."""
        names = [feature.name for feature in table.features]
        try:
            read = self._driver.online_read(self._config, table, keys, names)
        except DecodeError:  # One corrupt value fails the driver's whole call, so close in on it.
            if len(keys) == 1:
                return [(-CORRUPT, {})]
            half = len(keys) // 2
            return self._read_view(table, keys[:half]) + self._read_view(table, keys[half:])
        return [(cell_of(time if values else None), values or {}) for time, values in read]


def _table(view: View) -> FeatureView:
    """As much of the feature view as a driver reads, so that serving needs no registry."""
    fields = [Field(name=each.feast_name, dtype=_FEAST_TYPES[each.type]) for each in view.features]
    table = FeatureView(
        name=view.feast_name, schema=fields, ttl=timedelta(seconds=view.ttl_seconds or 0)
    )
    table.current_version_number = view.version
    return table
