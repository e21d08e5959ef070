"""How Feast lays rows out in Redis: one hash per entity, with a field per feature and per view."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np
from feast.repo_config import RepoConfig
from google.protobuf.message import DecodeError
from google.protobuf.timestamp_pb2 import Timestamp
from numpy.typing import NDArray

from failsoft.core.schema import Ids, KeyGroup, Schema
from failsoft.store.keys import EntityKeys
from failsoft.store.protos import CORRUPT, DOUBLE_TAG, cells_from
from failsoft.store.reader import Rows
from failsoft.store.redis.naming import event_time_field, feature_field, key_suffix
from failsoft.store.redis.protocol import pack_command

Reply = Sequence[bytes | None]


class HashLayout:
    """The views that share a hash, and the one HMGET that reads them all."""

    def __init__(self, schema: Schema, group: KeyGroup, config: RepoConfig) -> None:
        self.views = group.views
        views = [schema.views[position] for position in self.views]
        self._entity_keys = EntityKeys(schema, group, config)
        self._project = key_suffix(config)
        self._cells = [
            (schema.column_index[feature.name], feature.type)
            for view in views
            for feature in view.features
        ]
        lines = [line for line, kind in self._cells if kind == "float64"]
        is_one_run = lines == list(range(self._cells[0][0], self._cells[0][0] + len(self._cells)))
        self._lines_of_doubles = slice(lines[0], lines[-1] + 1) if is_one_run else None
        fields = [
            feature_field(view.table, feature.feast_name)
            for view in views
            for feature in view.features
        ] + [event_time_field(view.table) for view in views]
        self.blank_reply: Reply = (None,) * len(fields)
        command = pack_command(b"HMGET", b"", *fields).replace(b"%", b"%%")
        self._command = command.replace(b"$0\r\n", b"$%d\r\n%b", 1)

    def keys(self, ids: Ids, rows: slice) -> list[bytes]:
        project = self._project
        return [key + project for key in self._entity_keys.of(ids, rows)]

    def commands(self, keys: Sequence[bytes]) -> list[bytes]:
        command = self._command
        return [command % (len(key), key) for key in keys]

    def decode(self, replies: Sequence[Reply], into: Rows, rows: slice) -> None:
        cells = list(chain.from_iterable(replies))
        width = len(self.blank_reply)
        for view in reversed(self.views):  # The times come last, and are taken off one by one.
            into.times[view, rows] = list(map(_seconds, cells[width - 1 :: width]))
            del cells[width - 1 :: width]
            width -= 1
        if self._lines_of_doubles and (doubles := _as_doubles(cells, width)) is not None:
            into.values[self._lines_of_doubles, rows] = doubles
            return
        for place, (line, kind) in enumerate(self._cells):
            into.values[line, rows] = cells_from(cells[place::width], kind)


def _as_doubles(cells: list[Any], width: int) -> NDArray[np.float64] | None:
    """All cells at once, one line per field, if each is a double: a tag and eight bytes."""
    if not all(cells):
        return None
    # A cell of another length would move the tags and separators out of their places.
    joined, count = b"\0".join(cells), len(cells)
    in_place = joined[::10] == DOUBLE_TAG * count and joined[9::10] == bytes(count - 1)
    if not in_place or len(joined) != 10 * count - 1:
        return None
    return np.ndarray((width, count // width), "<f8", joined, 1, (10, 10 * width))


@lru_cache(maxsize=1024)
def _seconds(raw: bytes | None) -> float:
    if raw is None:
        return math.nan
    try:
        time = Timestamp.FromString(raw)
    except DecodeError:
        return -CORRUPT
    return float(time.seconds + time.nanos / 1e9)
