"""Converts single feature values, called cells, to and from pandas and JSON.

A cell is a number, a text or None. Booleans are 0 and 1, timestamps are seconds since 1970, and
bytes and the types of `core/packed.py` are Base64 text. A null is None, or NaN among numbers.
Among texts, NaN is a value: the step `nan` puts it there for imputers, which do not take Feast's
None for a null.
"""

import base64
import math
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Any

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from failsoft.core import packed
from failsoft.core.schema import PACKED_TYPES, Feature, FeatureType

Cell = int | float | str | None

_EPOCH = pd.Timestamp(0, tz="UTC")
_FLOAT32_MAX = float(np.finfo(np.float32).max)

JSON_TYPES: dict[FeatureType, Any] = {
    "float64": float,
    "decimal": float,
    "float32": Annotated[float, msgspec.Meta(ge=-_FLOAT32_MAX, le=_FLOAT32_MAX)],
    "int64": Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
    | Annotated[float, msgspec.Meta(ge=-(2.0**53), le=2.0**53)],
    "int32": Annotated[float, msgspec.Meta(ge=-(2**31), le=2**31 - 1)],
    "bool": bool,
    "timestamp": datetime,
    "string": str,
    "bytes": bytes,
    **dict.fromkeys(PACKED_TYPES, list[Any] | dict[str, Any] | str),
}
"""What a request may supply for a feature of each type."""


def cell_of(value: object) -> Cell:
    """The cell for one Python value. A time without an offset is in UTC."""
    match value:
        case bool():
            return int(value)
        case float() | int() | str() | None:
            return value
        case Decimal():
            return float(value)
        case datetime():
            return value.replace(tzinfo=value.tzinfo or UTC).timestamp()
        case bytes():
            return base64.b64encode(value).decode()
    return str(value)


def supplied_cells(column: Feature, values: Sequence[Any]) -> Sequence[Cell]:
    """The cells for values of `JSON_TYPES`. Raises `ValueError` if a list or a map is wrong."""
    return packed.pack(column, values) if column.is_packed else list(map(cell_of, values))


def cells_of(column: Feature, series: pd.Series[Any]) -> NDArray[Any]:
    """The cells for a pandas column, rounded as Feast rounds them for its store."""
    if column.type == "timestamp":
        return np.floor(seconds_of(series))
    if column.is_packed:
        given = zip(series, series.notna().tolist(), strict=True)
        return np.array(packed.pack(column, (it if ok else None for it, ok in given)), dtype=object)
    if column.type in _EXACT_CELLS:
        spell = _EXACT_CELLS[column.type]
        null = None if column.is_text else math.nan
        known = series.notna().tolist()
        cells = [spell(each) if ok else null for each, ok in zip(series, known, strict=True)]
        return np.array(cells, dtype=object)
    numbers = series.to_numpy(
        dtype=column.type if column.type == "float32" else float, na_value=np.nan
    )
    return np.trunc(numbers) if column.type == "int32" else numbers.astype(np.float64)


def seconds_of(times: pd.Series[Any]) -> NDArray[np.float64]:
    elapsed = pd.to_datetime(times, utc=True) - _EPOCH
    return np.asarray(elapsed.dt.total_seconds(), dtype=np.float64)


def pandas_column(column: Feature, cells: NDArray[Any]) -> Any:
    """Cells in the dtype that a DataFrame from Feast's SDK has."""
    if column.is_text or column.type == "decimal" or (column.type == "bool" and column.has_nulls):
        # `np.array` would make a table of lists that have one length.
        return np.fromiter(python_column(column, cells), object, len(cells))
    numbers = cells.astype(np.float64)
    if column.type == "timestamp":
        return pd.to_datetime(numbers, unit="s", utc=True)
    if column.is_whole and (numbers == np.floor(numbers)).all():
        return cells.astype(bool if column.type == "bool" else np.int64)
    return numbers


def python_column(column: Feature, cells: NDArray[Any]) -> list[Any]:
    """Cells as the lists of Feast's SDK hold them, where a null is None."""
    listed = cells.tolist()
    if column.is_packed:
        return packed.python_values(listed)
    if convert := _PYTHON_VALUES.get(column.type):
        listed = [convert(cell) if cell == cell and cell is not None else cell for cell in listed]
    return listed if column.is_text else [cell if cell == cell else None for cell in listed]


def json_column(column: Feature, cells: Sequence[Any]) -> Sequence[Any]:
    """Cells as a request would supply them. The JSON encoder writes NaN as null."""
    if column.is_packed:
        return packed.json_values(packed.messages_of(cells))
    if column.type == "bool":
        return [bool(cell) if cell == cell else None for cell in cells]
    if column.type == "timestamp":
        return [datetime.fromtimestamp(cell, UTC) if cell == cell else None for cell in cells]
    if column.type in ("int32", "int64"):
        return [_int_if_whole(cell) for cell in cells]
    return cells


def _whole(number: float) -> int | float:
    return int(number) if math.isfinite(number) else number


def _int_if_whole(cell: float) -> int | float:
    return cell if cell % 1 else int(cell)


_EXACT_CELLS: dict[FeatureType, Callable[[Any], Cell]] = {
    "string": str,
    "bytes": cell_of,
    "int64": _whole,
}
_PYTHON_VALUES: dict[FeatureType, Callable[[Any], object]] = {
    "float64": float,
    "float32": float,
    "decimal": lambda cell: Decimal(str(cell)),
    "int64": _int_if_whole,
    "int32": _int_if_whole,
    "bool": bool,
    "timestamp": lambda cell: datetime.fromtimestamp(cell, UTC),
    "bytes": base64.b64decode,
}
