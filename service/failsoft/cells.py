"""A feature's value as the service holds it, and as pandas and JSON spell it.

A cell is a number or a text. Booleans are 0 and 1, timestamps are seconds since 1970, bytes are
Base64 text, and NaN is empty.
"""

import base64
import math
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from failsoft.schema import Feature, FeatureType

Cell = int | float | str

_EPOCH = pd.Timestamp(0, tz="UTC")
_FLOAT32_MAX = float(np.finfo(np.float32).max)

JSON_TYPES: dict[FeatureType, Any] = {
    "float64": float,
    "float32": Annotated[float, msgspec.Meta(ge=-_FLOAT32_MAX, le=_FLOAT32_MAX)],
    "int64": Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
    | Annotated[float, msgspec.Meta(ge=-(2.0**53), le=2.0**53)],
    "int32": Annotated[float, msgspec.Meta(ge=-(2**31), le=2**31 - 1)],
    "bool": bool,
    "timestamp": datetime,
    "string": str,
    "bytes": bytes,
}
"""What a request may supply for a feature of each type."""


def cell_of(value: object) -> Cell:
    """The cell for one Python value. A time without an offset is in UTC."""
    match value:
        case bool():
            return int(value)
        case float() | int() | str():
            return value
        case None:
            return math.nan
        case datetime():
            return value.replace(tzinfo=value.tzinfo or UTC).timestamp()
        case bytes():
            return base64.b64encode(value).decode()
    return str(value)


def cells_of(column: Feature, series: "pd.Series[Any]") -> NDArray[Any]:
    """The cells for a pandas column."""
    if column.type == "timestamp":
        return (pd.to_datetime(series, utc=True) - _EPOCH).dt.total_seconds().to_numpy()
    if column.type in ("string", "bytes", "int64"):
        spell = {"string": str, "int64": int}.get(column.type, cell_of)
        known = series.notna().tolist()
        cells = [spell(each) if ok else math.nan for each, ok in zip(series, known, strict=True)]
        return np.array(cells, dtype=object)
    numbers = series.to_numpy(
        dtype=column.type if column.type == "float32" else float, na_value=np.nan
    )
    return numbers.astype(np.float64)


def pandas_column(column: Feature, cells: NDArray[Any]) -> Any:
    """Cells in the dtype that a DataFrame from Feast's SDK has."""
    if column.type == "string":
        return cells
    if column.type == "bytes":
        return [base64.b64decode(cell) if cell == cell else None for cell in cells]
    numbers = cells.astype(np.float64)
    if column.type == "timestamp":
        return pd.to_datetime(numbers, unit="s", utc=True)
    if column.type.startswith("float") or not (numbers == np.floor(numbers)).all():
        return numbers
    return cells.astype(bool if column.type == "bool" else np.int64)


def json_column(column: Feature, cells: Sequence[Any]) -> Sequence[Any]:
    """Cells as a request would supply them. The JSON encoder writes NaN as null."""
    if column.type == "bool":
        return [bool(cell) if cell == cell else None for cell in cells]
    if column.type == "timestamp":
        return [datetime.fromtimestamp(cell, UTC) if cell == cell else None for cell in cells]
    return cells
