"""From a table of rows to what an adopted pipeline takes, by the service's own conversions."""

from typing import Any

import numpy as np
import pandas as pd

from failsoft.core.cells import cells_of
from failsoft.core.frames import frame_of
from failsoft.core.schema import Schema, Values
from failsoft.features.on_demand import OnDemand
from failsoft.model.manifest import Manifest
from failsoft_offline.adopt.errors import AdoptionError


def model_inputs(manifest: Manifest, rows: pd.DataFrame) -> Any:
    """A DataFrame or an array. On-demand features are computed if the rows have their sources."""
    schema = manifest.schema
    values = values_of(schema, rows)
    if schema.on_demand and not missing_sources(schema, rows):
        try:
            values = OnDemand(schema).computed(values)
        except Exception as cause:  # The owner's code may raise anything.
            raise AdoptionError(
                f"An on-demand view fails on these rows: {cause!r}. Correct the rows or the view."
            ) from cause
    names = [column.name for column in schema.model_columns]
    lines = [names.index(name) for name in schema.inputs]
    frame = frame_of([schema.model_columns[line] for line in lines], values[lines])
    return frame.to_numpy() if manifest.takes_array else frame


def values_of(schema: Schema, rows: pd.DataFrame) -> Values:
    """With the lines of `Schema.model_columns`, empty where the rows lack a column."""
    values = np.full((len(schema.model_columns), len(rows)), np.nan, schema.dtype)
    for line, column in enumerate(schema.model_columns):
        if column.name in rows:
            values[line] = cells_of(column, rows[column.name])
    return values


def missing_sources(schema: Schema, rows: pd.DataFrame) -> list[str]:
    """What on-demand views read, and the rows lack."""
    read = dict.fromkeys(name for view in schema.on_demand for name in view.reads.values())
    return [name for name in read if name not in rows]
