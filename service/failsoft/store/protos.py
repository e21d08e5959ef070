"""Converts between Feast's protocol buffers and cells."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from itertools import count as counter
from typing import Any

import numpy as np
from feast.feature_view import DUMMY_ENTITY_ID, DUMMY_ENTITY_VAL
from feast.protos.feast.types.EntityKey_pb2 import EntityKey
from feast.protos.feast.types.Value_pb2 import Value
from feast.type_map import NULL_TIMESTAMP_INT_VALUE
from google.protobuf.message import DecodeError

from failsoft.core.cells import Cell, cell_of
from failsoft.core.columns import EXACT_FLOATS, Cells, Columns, Floats
from failsoft.core.outcomes import ERROR, Codes
from failsoft.core.packed import packed_cell
from failsoft.core.schema import PACKED_TYPES, FeatureType, Id, Key, Schema, View
from failsoft.store.numbers import NUMBER_FIELDS, decode_numbers
from failsoft.store.reader import Rows

Serialized = Sequence[bytes | None]
"""One column's `Value` messages. None and empty bytes are nulls."""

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
_FEW_CELLS = 40
_NULL_CODES = {None: math.nan, b"": math.nan}
_SHORT_TEXT_STARTS = {
    2 + size: Value(string_val=" " * size).SerializeToString()[:2] for size in range(128)
}
"""By the length of its message: the tag and the size, after which a short text's UTF-8 follows."""

CORRUPT_VALUE_ERRORS = (DecodeError, ValueError)


def decode_rows(
    schema: Schema, columns: Sequence[Serialized], times: Floats, failures: Codes
) -> Rows:
    """Decode what a store gave. A view's row with a corrupt value gets the failure `ERROR`.

    Args:
        schema: The features and their views.
        columns: One for each of `schema.stored_columns`.
        times: Event times, with NaN where there is no row. Shape (n_views, n_rows).
        failures: The failures so far, and 0 elsewhere. Shape (n_views, n_rows).
    """
    if (count := times.shape[1]) == 1 and len(columns) <= _FEW_CELLS and not failures.any():
        with suppress(*CORRUPT_VALUE_ERRORS):
            return Rows(_decode_one_row(schema, columns), times)
    failures = failures.copy()
    values = Columns.empty(schema.stored_columns, count)
    cells: list[tuple[int, Cells]] = []
    for kind, positions in schema.columns_by_type.items():
        if kind in NUMBER_FIELDS:
            joined = list(chain.from_iterable(map(columns.__getitem__, positions)))
            if (numbers := decode_numbers(kind, joined)) is not None:
                values.numbers[positions] = numbers.reshape(len(positions), count)
                continue
        if kind == "string":
            with suppress(*CORRUPT_VALUE_ERRORS):
                codes, found = _decode_texts([columns[position] for position in positions])
                values.numbers[positions] = codes
                values = Columns(
                    values.features, values.numbers, dict(zip(positions, found, strict=True))
                )
                continue
        decode = _packed if kind in PACKED_TYPES else partial(_decode, kind)
        for position in positions:
            decoded, corrupt = decode_each(decode, columns[position])
            cells.append((position, decoded))
            if corrupt:
                failures[schema.view_of_column[position], corrupt] = ERROR
    if cells:
        values = values.with_cells(cells)
    if failures.any():
        return Rows(values, np.where(failures, np.nan, times), failures)
    return Rows(values, times)


def _decode_one_row(schema: Schema, columns: Sequence[Serialized]) -> Columns:
    """The same values, without the cost of an array operation for each type.

    Raises `ValueError` or `DecodeError` if some cell is corrupt, or needs the general way.
    """
    numbers: list[Any] = []
    texts: dict[int, list[Cell]] = {}
    for position, (feature, (raw,)) in enumerate(zip(schema.stored_columns, columns, strict=True)):
        if not raw:
            numbers.append(None)
        elif feature.type == "string":
            numbers.append(0)
            texts[position] = [_text(raw)]
        elif feature.type in NUMBER_FIELDS:
            numbers.append(number := _decode(feature.type, raw))
            if isinstance(number, int) and abs(number) >= EXACT_FLOATS:
                raise ValueError("a float cannot hold it")
        else:
            raise ValueError("it is neither a number nor a text")
    return Columns(schema.stored_columns, np.array(numbers, np.float64)[:, np.newaxis], texts)


def _decode_texts(columns: Sequence[Serialized]) -> tuple[Floats, list[list[Cell]]]:
    """The columns' codes, and each one's texts. Equal cells are decoded only once.

    Raises `ValueError` or `DecodeError` if some cell must be decoded by itself.
    """
    known = [defaultdict(counter(0.0).__next__, _NULL_CODES) for _ in columns]
    codes = (map(own.__getitem__, column) for own, column in zip(known, columns, strict=True))
    numbers = np.fromiter(chain.from_iterable(codes), np.float64, len(columns) * len(columns[0]))
    return numbers.reshape(len(columns), len(columns[0])), [
        [_text(it) for it in own if it] for own in known
    ]


def _text(raw: bytes) -> Cell:
    if raw[:2] == _SHORT_TEXT_STARTS.get(len(raw)):
        return raw[2:].decode()
    if (text := _decode("string", raw)) is None:
        raise ValueError("a null has no code")
    return text


def decode_each[T](decode: Callable[[Any], T], raw: Sequence[Any]) -> tuple[list[T], list[int]]:
    """The decoded values, and the positions of the corrupt ones, which are decoded as None is."""
    try:
        return list(map(decode, raw)), []
    except CORRUPT_VALUE_ERRORS:
        values, corrupt = [], []
    for position, each in enumerate(raw):
        try:
            values.append(decode(each))
        except CORRUPT_VALUE_ERRORS:
            values.append(decode(None))
            corrupt.append(position)
    return values, corrupt


def _packed(raw: bytes | None) -> Cell:
    value = Value.FromString(raw or b"")
    if not raw or (field := value.WhichOneof("val")) == "null_val":
        return None
    if field is None:
        raise ValueError("the value has an unknown type")
    return packed_cell(value)


def _decode(kind: FeatureType, raw: bytes | None) -> Cell:
    if not raw:
        return None
    value = Value.FromString(raw)
    if (field := value.WhichOneof("val")) == "null_val":
        return None
    if field is None or field not in _STORED_AS[kind]:
        raise ValueError("the value has another type")
    content = getattr(value, field)
    if kind == "timestamp" and content not in _SECONDS_OF_YEARS_1_TO_9999:
        if content == NULL_TIMESTAMP_INT_VALUE:
            return None
        raise ValueError("the time is out of range")
    return float(content) if field == "decimal_val" else cell_of(content)


def entity_key(view: View, keys: Sequence[Key], row: Sequence[Id]) -> EntityKey:
    """Feast's key for one row. `keys` and `row` are in the order of the view's keys."""
    if not keys:
        values = [Value(string_val=DUMMY_ENTITY_VAL)]
        return EntityKey(join_keys=[DUMMY_ENTITY_ID], entity_values=values)
    values = [
        Value(**{f"{key.type}_val": each})  # type: ignore[arg-type]
        for key, each in zip(keys, row, strict=True)
    ]
    return EntityKey(join_keys=view.join_keys, entity_values=values)
