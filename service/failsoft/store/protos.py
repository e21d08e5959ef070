"""Between Feast's protocol buffers and cells."""

import math
from collections.abc import Sequence

from feast.feature_view import DUMMY_ENTITY_ID, DUMMY_ENTITY_VAL
from feast.protos.feast.types.EntityKey_pb2 import EntityKey
from feast.protos.feast.types.Value_pb2 import Value
from feast.type_map import NULL_TIMESTAMP_INT_VALUE

from failsoft.cells import Cell, cell_of
from failsoft.schema import FeatureType, Id, Key, View

CORRUPT = math.inf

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
