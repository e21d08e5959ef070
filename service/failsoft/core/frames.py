"""Values as DataFrames whose dtypes do not depend on which rows were batched together."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import replace
from numpy.typing import NDArray

from failsoft.core.cells import Cell, pandas_column
from failsoft.core.schema import Feature, Values


def frame_of(
    columns: Sequence[Feature], values: Values, typical: Mapping[str, Cell] = {}
) -> pd.DataFrame:
    """`values` has a line for each column."""
    pairs = zip(columns, values, strict=True)
    return pd.DataFrame(
        {column.name: _as_given(column, cells, typical.get(column.name)) for column, cells in pairs}
    )


def _as_given(column: Feature, cells: Values, typical: Cell | None) -> Any:
    if column.given_as == "text_with_nan":
        return cells.astype(object)
    values = pandas_column(column, cells)
    if column.given_as != "category":
        return values
    # XGBoost refuses floats as categories, and a column with no category at all.
    known = cells[cells == cells]
    if typical is not None and not len(known):
        known = np.array([typical], object)
    categories = pandas_column(replace(column, has_nulls=False), known)
    return pd.Categorical(values, np.unique(categories))


def alike_rows(columns: Sequence[Feature], values: Values) -> Sequence[slice | NDArray[np.intp]]:
    """Groups of rows in which each column has the dtype that it would have for one row alone.

    One NaN, or a mean of 2.5, turns a column of whole numbers into floats. A step that spells
    them, or asks for their dtype, would then treat all the other rows differently too.
    """
    lines = [line for line, column in enumerate(columns) if column.is_whole]
    if lines:
        numbers = values[lines].astype(np.float64)
        if (broken := numbers != np.floor(numbers)).any():
            patterns, groups = np.unique(broken, axis=1, return_inverse=True)
            return [np.flatnonzero(groups == group) for group in range(patterns.shape[1])]
    return [slice(None)]
