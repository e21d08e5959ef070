"""Reduced models: the same pipeline, fitted to do without some of its feature views."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone

from failsoft.core.cells import pandas_column
from failsoft.core.fills import Statistics, fill_values
from failsoft.core.schema import Schema

_MOST_VIEWS_COMBINED = 4


def losses(schema: Schema) -> list[frozenset[str]]:
    """List the sets of lost views that get a reduced model. With many views, only single ones."""
    names = [view.name for view in schema.views]
    sizes = range(1, len(names) if len(names) <= _MOST_VIEWS_COMBINED else 2)
    return [frozenset(lost) for size in sizes for lost in combinations(names, size)]


def fit_reduced(
    pipeline: Any,
    schema: Schema,
    statistics: Mapping[str, Statistics],
    inputs: pd.DataFrame,
    labels: ArrayLike,
) -> dict[frozenset[str], Any]:
    """Fit a clone of `pipeline` for each set of lost views, for `Model.reduced`."""
    return {
        lost: clone(pipeline).fit(without_views(inputs, lost, schema, statistics), labels)
        for lost in losses(schema)
    }


def without_views(
    inputs: pd.DataFrame,
    lost: frozenset[str],
    schema: Schema,
    statistics: Mapping[str, Statistics],
) -> pd.DataFrame:
    """Copy `inputs`, replacing the features of the `lost` views with their medians."""
    features = [
        feature
        for view in schema.views
        if view.name in lost
        for feature in view.features
        if feature.name in inputs and feature.name in statistics
    ]
    medians = fill_values("median", features, statistics)
    held = inputs.copy()
    for feature in features:
        cells = pd.Series([medians[feature.name]]).repeat(len(inputs)).to_numpy()
        held[feature.name] = pandas_column(feature, cells)
    return held
