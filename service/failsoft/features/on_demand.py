"""Computes Feast's on-demand views from resolved values, so that they need no store."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, cast

import pandas as pd
import pyarrow as pa
from feast import OnDemandFeatureView
from feast.protos.feast.core.OnDemandFeatureView_pb2 import OnDemandFeatureView as Proto

from failsoft.core.cells import cells_of, pandas_column, python_column
from failsoft.core.columns import Cells, Columns
from failsoft.core.frames import group_by_dtypes, in_row_order
from failsoft.core.schema import OnDemandView, Schema
from failsoft.features.bytecode import refusing_old_bytecode
from failsoft.files.user_code import allow_user_code


@dataclass(frozen=True)
class OnDemand:
    """A schema's on-demand views, ready to run."""

    views: list[tuple[OnDemandView, OnDemandFeatureView]]

    @classmethod
    def load(cls, schema: Schema) -> Self:
        """Load the user's functions. Raises `ModelError` for one that an older Python compiled."""
        return cls([(it, load_definition(it.definition, it.repo)) for it in schema.on_demand])

    def compute(self, values: Columns) -> Columns:
        """Fill in the on-demand columns of `Schema.model_columns`. The user's code may raise."""
        for view, definition in self.views:
            values = values.with_cells(_outputs(view, definition, values))
        return values


def portable_definition(view: OnDemandFeatureView) -> bytes:
    """Serialize the view without dates and data sources, which change when the code does not."""
    proto = Proto(spec=view.to_proto().spec)
    for source in proto.spec.sources.values():
        if source.HasField("feature_view_projection"):
            source.feature_view_projection.ClearField("batch_source")
    return bytes(proto.SerializeToString(deterministic=True))


def load_definition(definition: bytes, repo: str) -> OnDemandFeatureView:
    """The reverse of `portable_definition`. `repo` has the modules that the function uses."""
    allow_user_code(Path(repo))
    with refusing_old_bytecode():
        return cast(
            OnDemandFeatureView, OnDemandFeatureView.from_proto(Proto.FromString(definition))
        )


def _outputs(
    view: OnDemandView, definition: OnDemandFeatureView, values: Columns
) -> Iterator[tuple[int, Cells]]:
    position = {feature.name: column for column, feature in enumerate(values.features)}
    sources = values.select([position[name] for name in view.reads.values()])
    groups = group_by_dtypes(sources)
    inputs = list(map(sources.take, groups))
    outputs = [_transform(view, definition, each) for each in inputs]
    for feature in view.features:
        parts = [cells_of(feature, pd.Series(each[feature.feast_name])) for each in outputs]
        if [len(part) for part in parts] != [each.n_rows for each in inputs]:
            raise ValueError(f"{view.name} does not give one {feature.name} a row")
        yield position[feature.name], in_row_order(groups, parts)


def _transform(
    view: OnDemandView, definition: OnDemandFeatureView, inputs: Columns
) -> dict[str, Any]:
    """Each mode gets its input in the form that Feast's SDK gives it."""
    columns = {name: (inputs.features[at], inputs.cells(at)) for at, name in enumerate(view.reads)}
    if definition.mode == "python":
        lists = {name: python_column(*column) for name, column in columns.items()}
        return dict(definition.transform_dict(lists))
    arrays = {name: _arrow(pandas_column(*column)) for name, column in columns.items()}
    table = definition.transform_arrow(pa.table(arrays))
    return {name: table[name].to_pandas() for name in table.column_names}


def _arrow(column: Any) -> pa.Array:
    is_time = isinstance(column, pd.DatetimeIndex)
    return pa.array(column.as_unit("us") if is_time else column, from_pandas=True)
