"""What the rows say about each column: whether it has nulls, and what is typical of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd
from msgspec.structs import replace

from failsoft.cells import Cell, cells_of
from failsoft.fills import Statistics, column_statistics
from failsoft.schema import Feature, Schema
from failsoft_offline.adoption.errors import AdoptionError
from failsoft_offline.snapshots import Frames

Categories = Mapping[str, tuple[Cell, ...]]


@dataclass(frozen=True)
class Profile:
    schema: Schema
    """With `has_nulls` set."""
    columns: dict[str, "pd.Series[Any]"]
    """From the training rows where they have the column, else from the offline store."""

    @classmethod
    def of(cls, schema: Schema, offline: Frames, training: pd.DataFrame | None) -> Self:
        columns = {
            name: offline[view.name][name]
            for view in schema.views
            for name in (*view.keys, *(feature.name for feature in view.features))
        }
        if training is not None:
            columns |= {name: training[name] for name in training.columns}

        def marked(features: tuple[Feature, ...]) -> tuple[Feature, ...]:
            nulls = [each.name in columns and columns[each.name].hasnans for each in features]
            return tuple(
                replace(it, has_nulls=has) for it, has in zip(features, nulls, strict=True)
            )

        schema = replace(
            schema,
            views=tuple(replace(it, features=marked(it.features)) for it in schema.views),
            on_demand=tuple(replace(it, features=marked(it.features)) for it in schema.on_demand),
            request_inputs=marked(schema.request_inputs),
        )
        return cls(schema, columns)

    def statistics(self, categories: Categories) -> dict[str, Statistics]:
        """A number that the pipeline takes for a category is filled with its commonest value."""
        statistics = {}
        for column in self.schema.columns:
            if (values := self.columns.get(column.name)) is None:
                continue
            if known := categories.get(column.name):
                counts = pd.Series(cells_of(column, values)).value_counts().to_dict()
                commonest = max(known, key=lambda category: counts.get(category, 0))
                statistics[column.name] = Statistics(commonest)
            else:
                statistics |= column_statistics(values.to_frame(column.name), [column])
        return statistics

    def example(self, statistics: Mapping[str, Statistics], known: Categories) -> dict[str, Cell]:
        """A value for each column that the pipeline is likely to take."""
        example = {}
        for column in (*self.schema.columns, *self.schema.key_inputs.values()):
            seen = self.columns.get(column.name, pd.Series()).dropna()[:1]
            blank = "" if column.type in ("string", "bytes") else 1
            choices = [*known.get(column.name, ()), *cells_of(column, seen).tolist(), blank]
            typical = statistics.get(column.name)
            example[column.name] = typical.median if typical else choices[0]
        return example


def check_categories(schema: Schema, categories: Categories) -> None:
    """An encoder that ignores what it does not know would ignore the whole column."""
    for column in schema.model_columns:
        if known := categories.get(column.name):
            knows_text = any(isinstance(category, str) for category in known)
            if knows_text != (column.type == "string"):
                raise AdoptionError(
                    f"The pipeline knows {column.name} by categories such as {known[0]!r}, and in "
                    f"Feast it has the type {column.type}. Fit it on values as Feast gives them."
                )
