"""One-hot, ordinal and target encoders.

Each is asked once what it makes of every category and of an unknown one. So its own code decides
about dropped, infrequent and missing categories, and the answers become look-up tables.
"""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from failsoft.model.compile import interpreter as ops
from failsoft.model.compile.graph import Node
from failsoft.model.compile.steps.registry import transformers
from failsoft.model.compile.table import Table

UNSEEN_TEXT = "\0 not a category"
_ROWS_AT_ONCE = 500
"""A dense one-hot encoding of all categories at once could take gigabytes."""


@transformers.register("sklearn", "OneHotEncoder")
def _one_hot(step: Any, table: Table) -> Table:
    encoded = sparse.vstack([sparse.csr_array(part) for part in _encodings(step)], format="csc")
    flags, start = [], 0
    for index, width, known in zip(
        _indexes(step, table), step._n_features_outs, step.categories_, strict=True
    ):
        # The position of each category's 1, counted from 1. It is 0 if the category has none.
        ones = encoded[: len(known) + 1, start : start + width] @ np.arange(1.0, width + 1)
        position = index.take(ones)
        flags += [position.apply(ops.EQUAL, place + 1) for place in range(width)]
        start += width
    return Table.of(flags, is_sparse=step.sparse_output)


@transformers.register("sklearn", "OrdinalEncoder", "TargetEncoder")
def _look_up(step: Any, table: Table) -> Table:
    """With several classes, a target encoder gives several columns for each of its inputs."""
    outputs = np.split(np.vstack(list(_encodings(step))).T, len(table.columns))
    each = zip(_indexes(step, table), outputs, step.categories_, strict=True)
    return Table.of(index.take(it[: len(known) + 1]) for index, own, known in each for it in own)


def _is_strict(step: Any) -> bool:
    return getattr(step, "handle_unknown", None) == "error"


def _indexes(step: Any, table: Table) -> Iterator[Node]:
    for column, known in zip(table.columns, step.categories_, strict=True):
        index = column.index_in(known.tolist())
        yield index.require(allow_nan=False, limit=len(known) - 1) if _is_strict(step) else index


def _encodings(step: Any) -> Iterator[Any]:
    """The output for rows that have each column's categories in order, then an unknown one."""
    rows = np.arange(max(map(len, step.categories_)) + 1)
    columns = [known if _is_strict(step) else _with_unknown(known) for known in step.categories_]
    frame = pd.DataFrame(dict(enumerate(cells.take(rows, mode="clip") for cells in columns)))
    frame.columns = getattr(step, "feature_names_in_", frame.columns)
    for start in rows[::_ROWS_AT_ONCE]:
        with warnings.catch_warnings(action="ignore"):  # About the unknown category.
            encoded = step.transform(frame[start : start + _ROWS_AT_ONCE])
        yield encoded if sparse.issparse(encoded) else np.asarray(encoded, np.float64)


def _with_unknown(known: NDArray[Any]) -> NDArray[Any]:
    if known.dtype.kind in "biuf":
        return np.append(known, 2 * np.nanmax(np.abs(known.astype(np.float64)), initial=0) + 1)
    return np.append(known.astype(object), np.array([UNSEEN_TEXT], object))
