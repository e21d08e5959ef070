"""Reads any other online store through Feast's own driver for it."""

import gc
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from typing import NamedTuple

import numpy as np
from feast.infra.online_stores.helpers import get_online_store_from_config
from feast.infra.online_stores.online_store import OnlineStore
from feast.protos.feast.types.EntityKey_pb2 import EntityKey
from feast.protos.feast.types.Value_pb2 import Value
from feast.repo_config import RepoConfig
from feast.utils import make_tzaware
from google.protobuf.message import DecodeError

from failsoft.core.outcomes import ERROR, OK
from failsoft.core.schema import Id, Ids, KeyType, Schema, View
from failsoft.store.feast_views import feast_view
from failsoft.store.protos import Serialized, decode_rows, entity_key
from failsoft.store.reader import Rows
from failsoft.store.threaded_reader import Query, ThreadedReader

ABSENT_IDS: dict[KeyType, Id] = {
    "string": "failsoft-absent-7d1c",
    "int32": -2_147_483_629,
    "int64": -2_147_483_629,
}
"""By key type, an id that no store is expected to have."""


class _Row(NamedTuple):
    time: float | None
    values: dict[str, bytes]
    failure: int = OK


_NO_ROW = _Row(None, {})
_ReadKeys = Callable[[Sequence[EntityKey]], list[_Row]]


class _Driver:
    def __init__(self, config: RepoConfig) -> None:
        self.store: OnlineStore = get_online_store_from_config(config.online_store)

    def close(self) -> None:
        """Feast's drivers have no call that closes a connection. It closes when it is freed."""
        del self.store
        # It may be in a cycle, and serving seldom runs the collector. Drivers that fail one after
        # another are young, and a full collection for each would hold up requests.
        gc.collect(1)


class _ViewReader:
    """A driver's answers have no keys, and some drivers give them in an order of their own.

    So every call for several keys includes an absent one, which must come back empty and in its
    place. And until the driver has shown that it follows the order, it is asked in reverse too.
    A driver that fails either test is asked for one key at a time.
    """

    def __init__(self, config: RepoConfig, schema: Schema, view: View) -> None:
        self._config, self._view, self._table = config, view, feast_view(schema, view)
        by_name = {key.name: key for key in schema.keys}
        self._keys = [by_name[name] for name in view.keys]
        self._absent = entity_key(view, self._keys, [ABSENT_IDS[key.type] for key in self._keys])
        self._keeps_order: bool | None = None

    def read(self, ids: Sequence[Sequence[Id]], driver: _Driver) -> list[_Row]:
        """Takes each row's ids."""
        keys = [entity_key(self._view, self._keys, row) for row in ids]
        return self._read_around_corrupt(partial(self._call, driver), keys)

    def _read_around_corrupt(self, call: _ReadKeys, keys: list[EntityKey]) -> list[_Row]:
        try:
            if len(keys) > 1 and (rows := self._read_together(call, keys)):
                return rows
            return [max(call([key]), key=lambda it: it.time or 0, default=_NO_ROW) for key in keys]
        except DecodeError:  # One corrupt value fails the driver's whole call, so search for it.
            if len(keys) == 1:
                return [_Row(None, {}, ERROR)]
            halves = keys[: len(keys) // 2], keys[len(keys) // 2 :]
            return [row for half in halves for row in self._read_around_corrupt(call, half)]

    def _read_together(self, call: _ReadKeys, keys: list[EntityKey]) -> list[_Row] | None:
        """None if the answer cannot be trusted."""
        if self._keeps_order is False:
            return None
        answer = call([self._absent, *keys])
        if len(answer) != len(keys) + 1 or answer[0] != _NO_ROW:
            self._keeps_order = False
            return None
        rows = answer[1:]
        if self._keeps_order is None and rows.count(_NO_ROW) < len(rows):
            if answer == answer[::-1]:
                return None  # A driver that ignores the order would pass the next test too.
            if call([*reversed(keys), self._absent]) != answer[::-1]:
                return None  # A write between the two calls may be the cause, so ask again later.
            self._keeps_order = True
        return rows

    def _call(self, driver: _Driver, keys: Sequence[EntityKey]) -> list[_Row]:
        names = [feature.feast_name for feature in self._view.features]
        answer = driver.store.online_read(self._config, self._table, list(keys), names)
        return [_row(time, values) for time, values in answer]


class FeastReader(ThreadedReader[_Driver]):
    def _new_driver(self) -> _Driver:
        return _Driver(self._config)

    def _query_for(self, schema: Schema) -> Query[_Driver]:
        readers = [_ViewReader(self._config, schema, view) for view in schema.views]
        return partial(_read, schema, readers)


def _read(schema: Schema, readers: list[_ViewReader], ids: Ids, driver: _Driver) -> Rows:
    count = len(ids[0])
    times = np.empty((len(schema.views), count))
    failures = np.zeros(times.shape, np.uint8)
    columns: dict[str, Serialized] = {}
    for positions, views in schema.key_groups:
        wanted = list(zip(*(ids[each] for each in positions), strict=True)) or [()] * count
        distinct = list(dict.fromkeys(wanted))  # Some stores refuse a key that comes twice.
        for view in views:
            by_id = dict(zip(distinct, readers[view].read(distinct, driver), strict=True))
            found = [by_id[row] for row in wanted]
            times[view] = [row.time for row in found]
            failures[view] = [row.failure for row in found]
            for feature in schema.views[view].features:
                columns[feature.name] = [row.values.get(feature.feast_name) for row in found]
    ordered = [columns[feature.name] for feature in schema.stored_columns]
    return decode_rows(schema, ordered, times, failures)


def _row(time: datetime | None, values: dict[str, Value] | None) -> _Row:
    """For a missing row, some drivers give empty values, with no time or with that of 1970."""
    seconds = make_tzaware(time).timestamp() if time else None
    serialized = {name: each.SerializeToString() for name, each in (values or {}).items()}
    if not serialized or not (seconds or any(serialized.values())):
        return _NO_ROW
    return _Row(seconds, serialized)
