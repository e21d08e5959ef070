"""Converts a table of rows to an adopted pipeline's input, as the service does."""

from typing import Any

import pandas as pd

from failsoft.core.cells import cells_of
from failsoft.core.columns import Columns
from failsoft.core.schema import Schema
from failsoft.features.on_demand import OnDemand
from failsoft.model.manifest import Manifest
from failsoft_offline.adopt.errors import AdoptionError
from failsoft_offline.evaluation.reduced import as_given


def model_inputs(manifest: Manifest, rows: pd.DataFrame) -> Any:
    """A DataFrame or an array. On-demand features are computed if the rows have their sources."""
    schema = manifest.schema
    values = values_of(schema, rows)
    if schema.on_demand and not missing_sources(schema, rows):
        try:
            values = OnDemand.load(schema).compute(values)
        except Exception as cause:  # The owner's code may raise anything.
            raise AdoptionError(
                f"An on-demand view fails on these rows: {cause!r}. Correct the rows or the view."
            ) from cause
    return as_given(manifest, values)


def values_of(schema: Schema, rows: pd.DataFrame) -> Columns:
    """The columns of `Schema.model_columns`. One that the rows lack is all null."""
    present = [(at, each) for at, each in enumerate(schema.model_columns) if each.name in rows]
    empty = Columns.empty(schema.model_columns, len(rows))
    return empty.with_cells((at, cells_of(each, rows[each.name])) for at, each in present)


def missing_sources(schema: Schema, rows: pd.DataFrame) -> list[str]:
    """What on-demand views read, and the rows lack."""
    read = dict.fromkeys(name for view in schema.on_demand for name in view.reads.values())
    return [name for name in read if name not in rows]
