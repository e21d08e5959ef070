"""Feast's on-demand views, computed from the mended values, so that they need no store."""

from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from feast import OnDemandFeatureView
from feast.protos.feast.core.OnDemandFeatureView_pb2 import OnDemandFeatureView as Proto

from failsoft.core.cells import cells_of, pandas_column, python_column
from failsoft.core.frames import alike_rows
from failsoft.core.schema import OnDemandView, Schema, Values
from failsoft.features.bytecode import refusing_old_bytecode
from failsoft.files.user_code import allow_user_code


class OnDemand:
    """A schema's on-demand views, ready to run."""

    def __init__(self, schema: Schema) -> None:
        self._views = [_Transformation(view, schema) for view in schema.on_demand]

    def computed(self, values: Values) -> Values:
        """A copy of the values, which have the lines of `Schema.model_columns`, made whole."""
        values = values.copy()
        for view in self._views:
            view.compute(values)
        return values


class _Transformation:
    def __init__(self, view: OnDemandView, schema: Schema) -> None:
        allow_user_code(Path(view.repo))
        self._view = view
        with refusing_old_bytecode():
            self._definition = OnDemandFeatureView.from_proto(Proto.FromString(view.definition))
        lines = {column.name: line for line, column in enumerate(schema.model_columns)}
        self._read = [lines[name] for name in view.reads.values()]
        self._sources = [schema.model_columns[line] for line in self._read]
        self._written = [lines[feature.name] for feature in view.features]

    def compute(self, values: Values) -> None:
        read = values[self._read]
        for rows in alike_rows(self._sources, read):
            outputs = self._transform(read[:, rows])
            for line, feature in zip(self._written, self._view.features, strict=True):
                output = pd.Series(outputs[feature.feast_name])
                if len(output) != read[:, rows].shape[1]:
                    raise ValueError(f"{self._view.name} does not give one {feature.name} a row")
                values[line, rows] = cells_of(feature, output)

    def _transform(self, read: Values) -> dict[str, Any]:
        """Each mode gets its input in the form that Feast's SDK gives it."""
        sources = zip(self._view.reads, self._sources, read, strict=True)
        if self._definition.mode == "python":
            lists = {name: python_column(column, cells) for name, column, cells in sources}
            return dict(self._definition.transform_dict(lists))
        arrays = {name: _arrow(pandas_column(column, cells)) for name, column, cells in sources}
        table = self._definition.transform_arrow(pa.table(arrays))
        return {name: table[name].to_pandas() for name in table.column_names}


def _arrow(column: Any) -> pa.Array:
    is_time = isinstance(column, pd.DatetimeIndex)
    return pa.array(column.as_unit("us") if is_time else column, from_pandas=True)
