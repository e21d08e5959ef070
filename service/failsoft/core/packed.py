"""Cells of the types that are neither a number nor a text: lists, sets, maps and JSON.

Such a cell is Feast's own `Value` message, as Base64 text. Feast converts it, so that its values
are the SDK's. It is imported on first use, since `ingest` reads cells and does not need it.
"""

from binascii import a2b_base64, b2a_base64
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, get_args

from failsoft.core.schema import Feature, FeatureType

if TYPE_CHECKING:
    from feast import ValueType
    from feast.protos.feast.types.Value_pb2 import Value


_FEAST_NAMES: dict[FeatureType, str] = {kind: kind.upper() for kind in get_args(FeatureType)} | {
    "float64": "DOUBLE",
    "float32": "FLOAT",
    "timestamp": "UNIX_TIMESTAMP",
    "exact_decimal": "DECIMAL",
}
_TYPES = {name: kind for kind, name in _FEAST_NAMES.items() if kind != "decimal"}


def value_type(feature: Feature) -> ValueType:
    """The feature's type in Feast."""
    from feast import ValueType

    return ValueType[_FEAST_NAMES[feature.type]]


def feature_type(feast_type: ValueType) -> FeatureType | None:
    """The type that holds Feast's values exactly. None if Feast itself does not know theirs."""
    return _TYPES.get(feast_type.name.removeprefix("PDF_").removeprefix("IMAGE_"))


def packed_cell(message: Value) -> str | None:
    """Equal maps get equal cells, in whichever order they were written."""
    return b2a_base64(message.SerializeToString(deterministic=True), newline=False).decode() or None


def pack(feature: Feature, values: Iterable[Any]) -> list[str | None]:
    """The cells for Python values, or for messages. Raises `ValueError` if Feast refuses them."""
    from feast.protos.feast.types.Value_pb2 import Value
    from feast.type_map import python_values_to_proto_values

    given = list(values)
    try:
        plain = [None if isinstance(each, Value) else each for each in given]
        converted = python_values_to_proto_values(plain, value_type(feature))
    except Exception as error:  # Feast also asserts, and raises a bare Exception.
        raise ValueError(f"Feast does not take them as {feature.type}") from error
    pairs = zip(given, converted, strict=True)
    return [packed_cell(each if isinstance(each, Value) else message) for each, message in pairs]


def messages_of(cells: Iterable[Any]) -> list[Value]:
    """A cell that is None or NaN gives an empty message."""
    from feast.protos.feast.types.Value_pb2 import Value

    return [Value.FromString(a2b_base64(it) if isinstance(it, str) else b"") for it in cells]


def python_values(cells: Iterable[Any]) -> list[Any]:
    """The values that Feast's SDK gives."""
    from feast.type_map import feast_value_type_to_python_type

    return list(map(feast_value_type_to_python_type, messages_of(cells)))


def json_values(messages: Iterable[Value]) -> list[Any]:
    """The values that `feast serve` writes."""
    from feast.feature_server_utils import _value_to_native

    return list(map(_value_to_native, messages))
