"""Profiles each column: whether it has nulls, and its typical value."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd
from msgspec.structs import replace

from failsoft.core.cells import Cell, cells_of
from failsoft.core.fills import Statistics, column_statistics
from failsoft.core.schema import Feature, Schema
from failsoft_offline.adopt.errors import AdoptionError
from failsoft_offline.feast_repo.offline_rows import Frames

Categories = Mapping[str, tuple[Cell, ...]]


@dataclass(frozen=True)
class Profile:
    schema: Schema
    """With `has_nulls` set."""
    columns: dict[str, pd.Series[Any]]
    """From the training rows where they have the column, else from the offline store."""
    frames: Frames
    """The offline store's rows."""

    @classmethod
    def of(cls, schema: Schema, offline: Frames, training: pd.DataFrame | None) -> Self:
        columns = {
            name: offline[view.name][name]
            for view in schema.views
            for name in (*view.keys, *(feature.name for feature in view.features))
        }
        if training is not None:
            columns |= {name: training[name] for name in training.columns}

        with_nulls = [name for name, values in columns.items() if values.hasnans]
        return cls(marked(schema, with_nulls, has_nulls=True), columns, offline)

    def statistics(self, categories: Categories, *, seen: bool) -> dict[str, Statistics]:
        """Compute statistics for every column, even an empty one, which an imputer may accept.

        With `seen`, the median of an even count is the lower of the middle two.
        """
        return {it.name: self._statistics(it, categories, seen) for it in self.schema.columns}

    def example(self, categories: Categories) -> dict[str, Cell]:
        """Return an example value for each key that is also an input of the model."""
        example = {}
        for key in self.schema.key_inputs.values():
            seen = cells_of(key, self._known(key)[:1]).tolist()
            example[key.name] = (categories.get(key.name) or seen or [_placeholder(key)])[0]
        return example

    def _statistics(self, column: Feature, categories: Categories, seen: bool) -> Statistics:
        values = self._known(column)
        if known := categories.get(column.name):  # A median might not be a known category.
            counts = pd.Series(cells_of(column, values)).value_counts().to_dict()
            return Statistics(max(known, key=lambda category: counts.get(category, 0)))
        computed = column_statistics(values.to_frame(column.name), [column])
        statistics = computed.get(column.name, Statistics(_placeholder(column)))
        if column.is_number and len(values):
            cells = pd.Series(cells_of(column, values), dtype=float)
            if column.given_as == "category":
                return Statistics(float(cells.mode()[0]))
            if seen:
                return replace(statistics, median=float(cells.quantile(interpolation="lower")))
        return statistics

    def _known(self, column: Feature) -> pd.Series[Any]:
        return self.columns.get(column.name, pd.Series()).dropna()


def marked(schema: Schema, names: Collection[str], **marks: Any) -> Schema:
    """Return the schema with the fields in `marks` set on the named features."""

    def mark(features: tuple[Feature, ...]) -> tuple[Feature, ...]:
        return tuple(replace(it, **marks) if it.name in names else it for it in features)

    return replace(
        schema,
        views=tuple(replace(it, features=mark(it.features)) for it in schema.views),
        on_demand=tuple(replace(it, features=mark(it.features)) for it in schema.on_demand),
        request_inputs=mark(schema.request_inputs),
    )


def check_categories(schema: Schema, categories: Categories) -> None:
    """Refuse categories of another type than their column, which an encoder might ignore."""
    for column in schema.model_columns:
        if known := categories.get(column.name):
            knows_text = any(isinstance(category, str) for category in known)
            if knows_text != (column.type == "string"):
                raise AdoptionError(
                    f"The pipeline knows {column.name} by categories such as {known[0]!r}, and in "
                    f"Feast it has the type {column.type}. Fit it on values as Feast gives them."
                )


def _placeholder(column: Feature) -> Cell:
    """Return a value for a column without data. It is not zero, in case the model divides by it."""
    return "" if column.type in ("string", "bytes") else 1
