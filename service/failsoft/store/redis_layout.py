"""How Feast lays rows out in Redis: one hash per entity, with a field per feature and per view."""

import math
import struct
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np
from feast.infra.key_encoding_utils import serialize_entity_key, serialize_entity_key_prefix
from feast.infra.online_stores.helpers import _mmh3
from feast.protos.feast.types.Value_pb2 import Value, ValueType
from feast.repo_config import RepoConfig
from google.protobuf.message import DecodeError
from google.protobuf.timestamp_pb2 import Timestamp
from numpy.typing import NDArray

from failsoft.cells import Cell
from failsoft.schema import FeatureType, Id, Ids, KeyGroup, KeyType, Schema
from failsoft.store.protos import CORRUPT, cell_from, entity_key
from failsoft.store.reader import Rows
from failsoft.store.redis_wire import packed

Reply = Sequence[bytes | None]

_pack_text_head = struct.Struct("<II").pack
_pack_int32 = struct.Struct("<IIi").pack
_pack_int64 = struct.Struct("<IIq").pack
_unpack_double = struct.Struct("<xd").unpack
_DOUBLE_TAG = Value(double_val=1).SerializeToString()[:1]


class HashLayout:
    """The views that share a hash, and the one HMGET that reads them all."""

    def __init__(self, schema: Schema, group: KeyGroup, config: RepoConfig) -> None:
        keys, self.views = group
        views = [schema.views[position] for position in self.views]
        first = views[0]
        version = config.entity_key_serialization_version
        self._project = config.project.encode()
        self._keys = [
            (key, schema.keys[key].type)
            for _, key in sorted(zip(first.join_keys, keys, strict=True))
        ]
        self._prefix = (
            serialize_entity_key_prefix(list(first.join_keys), version)
            if keys
            else serialize_entity_key(entity_key(first, (), ()), version)
        )
        self._cells = [
            (schema.column_index[feature.name], feature.type)
            for view in views
            for feature in view.features
        ]
        lines = [line for line, kind in self._cells if kind == "float64"]
        is_one_run = lines == list(range(self._cells[0][0], self._cells[0][0] + len(self._cells)))
        self._lines_of_doubles = slice(lines[0], lines[-1] + 1) if is_one_run else None
        fields = [
            _mmh3(f"{view.table}:{feature.feast_name}")
            for view in views
            for feature in view.features
        ] + [f"_ts:{view.table}".encode() for view in views]
        self.blank_reply: Reply = (None,) * len(fields)
        command = packed(b"HMGET", b"", *fields).replace(b"%", b"%%")
        self._command = command.replace(b"$0\r\n", b"$%d\r\n%b", 1)

    def keys(self, ids: Ids, rows: slice) -> list[bytes]:
        """What Feast's `_redis_key` gives, without a protocol buffer for each id."""
        keys = [self._prefix] * (rows.stop - rows.start)
        for position, kind in self._keys:
            keys = _extended(keys, ids[position][rows], kind)
        project = self._project
        return [key + project for key in keys]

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
            field = cells[place::width]
            into.values[line, rows] = _doubles(field) if kind == "float64" else _cells(field, kind)


def _extended(keys: Sequence[bytes], ids: Sequence[Id], kind: KeyType) -> list[bytes]:
    if kind == "string":
        code = ValueType.STRING
        texts = map(str.encode, ids)  # type: ignore[arg-type]
        pairs = zip(keys, texts, strict=True)
        return [key + _pack_text_head(code, len(text)) + text for key, text in pairs]
    pack, code, size = (
        (_pack_int32, ValueType.INT32, 4) if kind == "int32" else (_pack_int64, ValueType.INT64, 8)
    )
    return [key + pack(code, size, each) for key, each in zip(keys, ids, strict=True)]


def _as_doubles(cells: list[Any], width: int) -> NDArray[np.float64] | None:
    """All cells at once, one line per field, if each is a double: a tag and eight bytes."""
    if not all(cells):
        return None
    # A cell of another length would move the tags and separators out of their places.
    joined, count = b"\0".join(cells), len(cells)
    in_place = joined[::10] == _DOUBLE_TAG * count and joined[9::10] == bytes(count - 1)
    if not in_place or len(joined) != 10 * count - 1:
        return None
    return np.ndarray((width, count // width), "<f8", joined, 1, (10, 10 * width))


def _doubles(field: Reply) -> list[Cell]:
    """Reading a double directly is three times as fast as through its protocol buffer."""
    return [
        _unpack_double(raw)[0]
        if raw and len(raw) == 9 and raw[:1] == _DOUBLE_TAG
        else _cell(raw, "float64")
        for raw in field
    ]


def _cells(field: Reply, kind: FeatureType) -> list[Cell]:
    return [_cell(raw, kind) for raw in field]


def _cell(raw: bytes | None, kind: FeatureType) -> Cell:
    if not raw:
        return math.nan
    try:
        value = Value.FromString(raw)
    except DecodeError:
        return CORRUPT
    # Stray bytes can parse as fields that Value does not have.
    return cell_from(value, kind) if value.WhichOneof("val") else CORRUPT


@lru_cache(maxsize=1024)
def _seconds(raw: bytes | None) -> float:
    if raw is None:
        return math.nan
    try:
        time = Timestamp.FromString(raw)
    except DecodeError:
        return -CORRUPT
    return float(time.seconds + time.nanos / 1e9)
