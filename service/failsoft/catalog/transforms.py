"""Runs on-demand views on one request's rows, with the input that `feast serve` gives them."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import pyarrow as pa
from feast.online_response import _convert_uuids_for_arrow
from feast.protos.feast.types.Value_pb2 import Value
from feast.type_map import python_values_to_proto_values

from failsoft.catalog.selection import Computed
from failsoft.core.cells import python_column
from failsoft.core.columns import Columns
from failsoft.core.packed import value_type
from failsoft.errors import RequestError, in_brief
from failsoft.features.on_demand import load_definition

_load = lru_cache(maxsize=256)(load_definition)


def compute(
    views: Sequence[Computed], stored: Columns, given: Mapping[str, list[Any]]
) -> list[list[Value]]:
    """One column for each output of the views. `given` has the request's ids and data.

    Raises:
        RequestError: A view's function raised, or gave something other than its features.
    """
    columns = []
    for view in views:
        inputs = {name: list(values) for name, values in given.items()}
        for name, column in view.reads.items():
            inputs[name] = python_column(stored.features[column], stored.cells(column))
        try:
            columns += _outputs(view, inputs, stored.n_rows)
        except BaseException as error:  # In the user's code, `sys.exit` would end the service.
            raise RequestError(
                f"The on-demand view {view.name} failed on this request's rows ({in_brief(error)})."
                " Correct the request's data, or the function."
            ) from None
    return columns


def _outputs(view: Computed, inputs: dict[str, list[Any]], count: int) -> list[list[Value]]:
    definition = _load(view.transformation.definition, view.transformation.repo)
    names = [feature.feast_name for feature in view.outputs]
    if definition.mode == "python":
        results = definition.transform_dict(inputs)
        columns = [it if isinstance(it, list) else [it] for it in map(results.__getitem__, names)]
    else:
        table = definition.transform_arrow(pa.Table.from_pydict(_convert_uuids_for_arrow(inputs)))
        columns = [table[name].to_numpy() for name in names]
    if any(len(column) != count for column in columns):
        raise ValueError("it does not give one value for each row")
    return list(
        map(python_values_to_proto_values, columns, map(value_type, view.outputs), strict=True)
    )
