"""Columns as DataFrames whose dtypes do not depend on which rows were batched together."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import replace
from numpy.typing import NDArray

from failsoft.core.cells import Cell, pandas_column
from failsoft.core.columns import Columns, RowIndex
from failsoft.core.schema import Feature


def frame_of(values: Columns, typical: Mapping[str, Cell] = {}) -> pd.DataFrame:
    """The frame that a pipeline gets. `typical` gives a category to a column that is all null."""
    return pd.DataFrame(
        {
            feature.name: _as_given(feature, values.cells(column), typical.get(feature.name))
            for column, feature in enumerate(values.features)
        }
    )


def _as_given(feature: Feature, cells: NDArray[Any], typical: Cell) -> Any:
    if feature.given_as == "text_with_nan":
        return np.where(pd.isna(cells), np.nan, cells)
    values = pandas_column(feature, cells)
    if feature.given_as != "category":
        return values
    # XGBoost refuses floats as categories, and a column with no category at all.
    known = cells[~pd.isna(cells)]
    if typical is not None and not len(known):
        known = np.array([typical], object)
    categories = pandas_column(replace(feature, has_nulls=False), known)
    return pd.Categorical(values, np.unique(categories))


def group_by_dtypes(values: Columns) -> Sequence[RowIndex]:
    """Groups of rows in which each column has the dtype that it would have for one row alone.

    One NaN, or a mean of 2.5, turns a column of whole numbers into floats. A step that prints
    them, or asks for their dtype, would then treat all the other rows differently too.
    """
    numbers = values.numbers[[feature.is_whole for feature in values.features]]
    if (is_fraction := numbers != np.floor(numbers)).any():
        patterns, groups = np.unique(is_fraction, axis=1, return_inverse=True)
        return [np.flatnonzero(groups == group) for group in range(patterns.shape[1])]
    return [slice(None)]


def in_row_order(groups: Sequence[RowIndex], results: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Join the results for the groups of `group_by_dtypes`."""
    if len(results) == 1:
        return results[0]
    return np.concatenate(results).take(np.argsort(np.r_[*groups]), axis=0)
