"""Reads any other online store through Feast's own driver for it."""

import gc
from datetime import timedelta
from typing import NamedTuple

import numpy as np
from feast import FeatureView, Field, types
from feast.infra.online_stores.helpers import get_online_store_from_config
from feast.infra.utils.postgres.postgres_config import ConnectionType, PostgreSQLConfig
from feast.protos.feast.types.EntityKey_pb2 import EntityKey
from feast.repo_config import RepoConfig
from google.protobuf.message import DecodeError

from failsoft.core.cells import Cell, cell_of
from failsoft.core.outcomes import ERROR, OK
from failsoft.core.schema import Ids, Schema, View
from failsoft.store.breaker import BreakerConfig
from failsoft.store.protos import Serialized, decode_rows, entity_key
from failsoft.store.reader import Rows
from failsoft.store.threaded_reader import ThreadedReader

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


class _Row(NamedTuple):
    time: Cell
    values: dict[str, bytes]
    failure: int = OK


class FeastReader(ThreadedReader):
    def __init__(self, config: RepoConfig, schema: Schema, breaker_config: BreakerConfig) -> None:
        if isinstance(config.online_store, PostgreSQLConfig):
            # One thread needs one connection, and a pool waits for 30 seconds before it fails.
            config = config.model_copy(deep=True)
            config.online_store.conn_type = ConnectionType.singleton
        elif config.online_store.type == "mysql":
            # With batch_write, Feast turns autocommit off and never ends a read's transaction,
            # so every read would see the rows as they were at the first.
            config = config.model_copy(deep=True)
            config.online_store.batch_write = False
        super().__init__(config, schema, breaker_config)

    def _new_driver(self) -> _FeastDriver:
        return _FeastDriver(self._config, self._schema)


class _FeastDriver:
    def __init__(self, config: RepoConfig, schema: Schema) -> None:
        self._config = config
        self._schema = schema
        self._driver = get_online_store_from_config(config.online_store)
        self._tables = [_table(view) for view in schema.views]

    def close(self) -> None:
        """Feast's drivers have no call that closes a connection. It closes when it is freed."""
        del self._driver
        # It may be in a cycle, and serving seldom runs the collector. Drivers that fail one after
        # another are young, and a full collection for each would hold up requests.
        gc.collect(1)

    def read(self, ids: Ids) -> Rows:
        schema, count = self._schema, len(ids[0])
        times = np.empty((len(schema.views), count))
        failures = np.zeros(times.shape, np.uint8)
        columns: dict[str, Serialized] = {}
        for positions, views in schema.key_groups:
            keys = [schema.keys[position] for position in positions]
            wanted = list(zip(*(ids[each] for each in positions), strict=True)) or [()] * count
            distinct = list(dict.fromkeys(wanted))  # Some stores refuse a key that comes twice.
            entity_keys = [entity_key(schema.views[views[0]], keys, row) for row in distinct]
            for view in views:
                read = self._read_view(self._tables[view], entity_keys)
                by_id = dict(zip(distinct, read, strict=True))
                found = [by_id[row] for row in wanted]
                times[view] = [row.time for row in found]
                failures[view] = [row.failure for row in found]
                for feature in schema.views[view].features:
                    columns[feature.name] = [row.values.get(feature.feast_name) for row in found]
        ordered = [columns[feature.name] for feature in schema.stored_columns]
        return decode_rows(schema, ordered, times, failures)

    def _read_view(self, table: FeatureView, keys: list[EntityKey]) -> list[_Row]:
        names = [feature.name for feature in table.features]
        try:
            read = self._driver.online_read(self._config, table, keys, names)
        except DecodeError:  # One corrupt value fails the driver's whole call, so search for it.
            if len(keys) == 1:
                return [_Row(None, {}, ERROR)]
            half = len(keys) // 2
            return self._read_view(table, keys[:half]) + self._read_view(table, keys[half:])
        return [
            _Row(cell_of(time), {name: it.SerializeToString() for name, it in values.items()})
            if values
            else _Row(None, {})
            for time, values in read
        ]


def _table(view: View) -> FeatureView:
    """As much of the feature view as a driver reads, so that serving needs no registry."""
    fields = [Field(name=each.feast_name, dtype=_FEAST_TYPES[each.type]) for each in view.features]
    table = FeatureView(
        name=view.feast_name, schema=fields, ttl=timedelta(seconds=view.ttl_seconds or 0)
    )
    table.current_version_number = view.version
    return table
