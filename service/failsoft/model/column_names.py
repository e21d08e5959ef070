"""The column names that a model was fitted with, and a check that it is given that order."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pandas as pd
from sklearn.compose import ColumnTransformer

from failsoft.core.frames import frame_of
from failsoft.model.boosters import LightGBMModel
from failsoft.model.manifest import Manifest
from failsoft.model.steps import steps_of

_NAME_ATTRIBUTES = (
    "feature_names_in_",  # scikit-learn
    "feature_name_",  # LightGBM's estimators
    "feature_name",  # LightGBM's Booster, where it is a method
    "feature_names",  # XGBoost's Booster, and `BoosterModel`
    "feature_names_",  # CatBoost
)


def fitted_names(pipeline: Any) -> list[str] | None:
    """The names that the first step was fitted with, if it kept any."""
    first = steps_of(pipeline)[0]
    for attribute in _NAME_ATTRIBUTES:
        if (found := getattr(first, attribute, None)) is not None:
            names = list(map(str, found() if callable(found) else found))
            # Libraries number the columns of an array: 0, 1 or Column_0, Column_1.
            numbers = [name.removeprefix("Column_") for name in names]
            return None if numbers == list(map(str, range(len(names)))) else names
    return None


def lightgbm_spelling(name: str) -> str:
    """LightGBM stores a column's name with underscores in place of spaces."""
    return name.replace(" ", "_")


def contradiction(pipeline: Any, manifest: Manifest) -> str | None:
    """How the inputs differ from what the model was fitted on, where it would not raise itself.

    LightGBM never looks at a DataFrame's names, and no library can check those of an array.
    """
    steps = steps_of(pipeline)
    for place, step in enumerate(steps):
        if isinstance(step, ColumnTransformer) and not manifest.takes_array:
            break  # It picks its columns by name, in any order.
        if names := fitted_names(step):
            given = _columns_after(steps[:place], manifest)
            return _other_order(names, given, manifest) or _lost_categories(step, manifest)
        if hasattr(step, "n_features_in_"):  # It was fitted on an array, so names end here.
            break
    return None


def _columns_after(steps: Sequence[Any], manifest: Manifest) -> list[str]:
    """The names of the columns that these steps give. An array keeps the order of the inputs."""
    if not steps:
        return list(manifest.inputs)
    frame = frame_of(manifest.typical_columns().select(manifest.input_columns))
    rows = frame.to_numpy() if manifest.takes_array else frame
    # A step that fails on this row is reported when the model is tried.
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        for step in steps:
            rows = step.transform(rows)
    return list(map(str, rows.columns if isinstance(rows, pd.DataFrame) else manifest.inputs))


def _other_order(names: list[str], given: list[str], manifest: Manifest) -> str | None:
    places = {name: place for place, name in enumerate(names)}
    short_names = {column.name: column.feast_name for column in manifest.schema.model_columns}
    found = []
    for name in given:
        spellings = [name, short_names.get(name, name)]
        spellings += [lightgbm_spelling(each) for each in spellings]
        found += [places[each] for each in spellings if each in places][:1]
    if found == sorted(found):
        return None
    return f"it was fitted on {', '.join(names)}, and is given {', '.join(given)}"


def _lost_categories(step: Any, manifest: Manifest) -> str | None:
    """LightGBM takes a number in an array for the position of a category, not for its value."""
    booster = step.booster if isinstance(step, LightGBMModel) else step
    for categories in getattr(booster, "pandas_categorical", None) or ():
        if manifest.takes_array and categories != list(range(len(categories))):
            return "it was fitted on pandas categories, and is given plain numbers"
    return None
