"""Decodes many of Feast's `Value` messages at once, where all hold a number of one type."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from feast.protos.feast.types.Value_pb2 import Value
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessages

from failsoft.core.columns import EXACT_FLOATS, Floats
from failsoft.core.schema import FeatureType

NUMBER_FIELDS: dict[FeatureType, str] = {
    "float64": "double_val",
    "float32": "float_val",
    "int64": "int64_val",
    "int32": "int32_val",
    "bool": "bool_val",
}
"""The field of `Value` that Feast writes for each type."""

_DOUBLE_TAG = Value(double_val=1).SerializeToString()[:1]


def _repeated_value() -> Any:
    """Like `Value`, but with repeated fields, so that joined messages parse as one list."""
    file = FileDescriptorProto(name="failsoft/numbers.proto")
    add, repeated = (
        file.message_type.add(name="Numbers").field.add,
        FieldDescriptorProto.LABEL_REPEATED,
    )
    for field in map(Value.DESCRIPTOR.fields_by_name.__getitem__, NUMBER_FIELDS.values()):
        add(name=field.name, number=field.number, type=field.type, label=repeated)
    add(name="separators", number=15, type=FieldDescriptorProto.TYPE_BOOL, label=repeated)
    return GetMessages([file])["Numbers"]


_Numbers = _repeated_value()
_SEPARATOR = _Numbers(separators=[False]).SerializeToString()


def decode_numbers(kind: FeatureType, cells: Sequence[Any]) -> Floats | None:
    """Shape (n_cells,), with NaN for a null. None if some cell must be decoded by itself."""
    try:
        numbers = _doubles(cells) if kind == "float64" else _numbers(kind, cells)
    except TypeError:  # From joining a None. Looking for one first would take longer.
        numbers = None
    if numbers is not None:
        return numbers
    if len(present := list(filter(None, cells))) == len(cells):
        return None
    numbers = np.full(len(cells), np.nan)
    if present:
        if (decoded := decode_numbers(kind, present)) is None:
            return None
        numbers[np.frombuffer(bytes(map(bool, cells)), bool)] = decoded
    return numbers


def _doubles(cells: Sequence[bytes]) -> Floats | None:
    """A double is a tag and eight bytes, so it needs no parser."""
    # A cell of another length would move the tags and separators out of their places.
    joined, count = b"\0".join(cells), len(cells)
    in_place = joined[::10] == _DOUBLE_TAG * count and joined[9::10] == bytes(count - 1)
    if not in_place or len(joined) != 10 * count - 1:
        return None
    return np.ndarray(count, "<f8", joined, 1, 10)


def _numbers(kind: FeatureType, cells: Sequence[bytes]) -> Floats | None:
    try:
        parsed = _Numbers.FromString(_SEPARATOR.join(cells))
    except DecodeError:
        return None
    # A cell that is cut short would take the next separator for a part of itself.
    values = getattr(parsed, NUMBER_FIELDS[kind])
    if not len(values) == len(cells) == len(parsed.separators) + 1:
        return None
    numbers = np.array(values, np.float64)
    return None if kind == "int64" and np.abs(numbers).max() >= EXACT_FLOATS else numbers
