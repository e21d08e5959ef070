"""The values that fill missing cells, for training, serving and replay."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, Literal

import msgspec
import pandas as pd

from failsoft.core.cells import Cell, cells_of
from failsoft.core.schema import Feature
from failsoft.errors import PolicyError

Fill = Literal["nan", "zero", "sentinel", "mean", "median", "constant", "indicator"]

INDICATOR = "features_missing"
"""The extra input of a model trained with `indicator`: 1 where a cell was filled, else 0."""

_MOST_CATEGORIES = 1000


class Statistics(msgspec.Struct, frozen=True, omit_defaults=True):
    """One column of the training rows."""

    median: Cell
    """For text and booleans, the most frequent value."""
    mean: float | None = None
    categories: tuple[str, ...] | None = None
    """The values of a text column, unless it has too many to be a category."""


def column_statistics(frame: pd.DataFrame, columns: Iterable[Feature]) -> dict[str, Statistics]:
    """Statistics of each column that the frame has a value for."""
    statistics = {}
    for column in columns:
        if column.name in frame and frame[column.name].notna().any():
            statistics[column.name] = _statistics(column, frame[column.name].dropna())
    return statistics


def _statistics(column: Feature, known: pd.Series[Any]) -> Statistics:
    cells = pd.Series(cells_of(column, known))
    if column.is_number or column.type == "timestamp":
        return Statistics(median=float(cells.median()), mean=float(cells.mean()))
    is_category = column.type == "string" and cells.nunique() <= _MOST_CATEGORIES
    return Statistics(
        median=cells.mode().tolist()[0],
        categories=tuple(sorted(cells.unique())) if is_category else None,
    )


def fill_values(
    fill: Fill,
    columns: Iterable[Feature],
    statistics: Mapping[str, Statistics],
    constants: Mapping[str, Cell] | None = None,
) -> dict[str, Cell]:
    """The value that `fill` gives each column."""
    return {
        column.name: _fill_value(fill, column, statistics.get(column.name), constants or {})
        for column in columns
    }


def _fill_value(
    fill: Fill, column: Feature, statistics: Statistics | None, constants: Mapping[str, Cell]
) -> Cell:
    if fill == "nan":
        return math.nan
    if fill == "constant":
        if column.name not in constants:
            raise PolicyError(f"`constant` has no value for {column.name}. Add it to `constants`.")
        return constants[column.name]
    if column.is_number and fill in ("zero", "sentinel"):
        return 0.0 if fill == "zero" else -1.0
    if statistics is None:
        raise PolicyError(
            f"`{fill}` needs training statistics for {column.name}, and the model has none. "
            "Adopt it with --training-data, or use `constant`."
        )
    if fill == "mean" and statistics.mean is not None:
        return statistics.mean
    return statistics.median
