"""Between Feast's protocol buffers and cells."""

import math
import struct
from collections.abc import Sequence

from feast.feature_view import DUMMY_ENTITY_ID, DUMMY_ENTITY_VAL
from feast.protos.feast.types.EntityKey_pb2 import EntityKey
from feast.protos.feast.types.Value_pb2 import Value
from feast.type_map import NULL_TIMESTAMP_INT_VALUE
from google.protobuf.message import DecodeError

from failsoft.core.cells import Cell, cell_of
from failsoft.core.schema import FeatureType, Id, Key, View

CORRUPT = math.inf
DOUBLE_TAG = Value(double_val=1).SerializeToString()[:1]

_unpack_double = struct.Struct("<xd").unpack
_NUMBERS = frozenset({"double_val", "float_val", "int64_val", "int32_val"})
_STORED_AS: dict[FeatureType, frozenset[str]] = {
    "float64": _NUMBERS,
    "float32": _NUMBERS,
    "decimal": _NUMBERS | {"decimal_val"},
    "int64": _NUMBERS,
    "int32": _NUMBERS,
    "bool": frozenset({"bool_val"}),
    "timestamp": frozenset({"unix_timestamp_val"}),
    "string": frozenset({"string_val", "uuid_val", "time_uuid_val"}),
    "bytes": frozenset({"bytes_val"}),
}
_SECONDS_OF_YEARS_1_TO_9999 = range(-62_135_596_800, 253_402_300_800)


def cells_from(serialized: Sequence[bytes | None], kind: FeatureType) -> list[Cell]:
    if kind != "float64":
        return [_parsed(raw, kind) for raw in serialized]
    # Reading a double directly is three times as fast as through its protocol buffer.
    return [
        _unpack_double(raw)[0]
        if raw and len(raw) == 9 and raw[:1] == DOUBLE_TAG
        else _parsed(raw, kind)
        for raw in serialized
    ]


def _parsed(raw: bytes | None, kind: FeatureType) -> Cell:
    if not raw:
        return math.nan
    try:
        value = Value.FromString(raw)
    except DecodeError:
        return CORRUPT
    # Stray bytes can parse as fields that Value does not have.
    return cell_from(value, kind) if value.WhichOneof("val") else CORRUPT


def cell_from(value: Value | None, kind: FeatureType) -> Cell:
    field = value and value.WhichOneof("val")
    if field is None or field == "null_val":
        return math.nan
    if field not in _STORED_AS[kind]:
        return CORRUPT
    content = getattr(value, field)
    if kind == "timestamp" and content not in _SECONDS_OF_YEARS_1_TO_9999:
        return math.nan if content == NULL_TIMESTAMP_INT_VALUE else CORRUPT
    return _decimal(content) if field == "decimal_val" else cell_of(content)


def _decimal(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return CORRUPT


def entity_key(view: View, keys: Sequence[Key], row: Sequence[Id]) -> EntityKey:
    """`keys` and `row` are in the order of the view's keys."""
    if not keys:
        values = [Value(string_val=DUMMY_ENTITY_VAL)]
        return EntityKey(join_keys=[DUMMY_ENTITY_ID], entity_values=values)
    values = [
        Value(**{f"{key.type}_val": each})  # type: ignore[arg-type]
        for key, each in zip(keys, row, strict=True)
    ]
    return EntityKey(join_keys=view.join_keys, entity_values=values)
