"""Runs CatBoost on its own library, with an array from the compiled steps before it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from failsoft.core.columns import EXACT_FLOATS, Columns, Floats
from failsoft.model.boosters import CatBoostModel, with_sklearn_interface
from failsoft.model.compile.graph import Graph
from failsoft.model.compile.program import Program
from failsoft.model.compile.table import Column, Table


def as_catboost(step: Any) -> CatBoostModel | None:
    model = with_sklearn_interface(step)
    return model if isinstance(model, CatBoostModel) else None


def catboost_scoring(
    model: CatBoostModel, graph: Graph, table: Table, score: Callable[[Any, Any], Floats]
) -> Callable[[Columns], Floats]:
    """`score` takes the model and an array. A row that the pipeline must take gets NaN."""
    texts = {place: column for place, column in enumerate(table.columns) if column.is_text}
    codes = [place for place in model.categories if place not in texts]
    nodes = [
        column.node if place in texts else column.number(allow_nan=place not in codes)
        for place, column in enumerate(table.columns)
    ]
    for place in codes:  # As floats, larger categories would run together.
        nodes[place].require(allow_nan=False, limit=EXACT_FLOATS - 1)
    for column in texts.values():  # CatBoost refuses a null category.
        column.index_in([None, np.nan]).take([np.nan, np.nan, 0]).require(allow_nan=False)
    program = Program.of(graph, [graph.constant(0), *nodes])
    shape = [len(model.classes)] if model.classes and len(model.classes) > 2 else []

    def predict(values: Columns) -> Floats:
        outputs = program.run(values)
        is_taken, numbers = outputs[:, 0] == 0, outputs[:, 1:]
        is_taken &= (numbers[:, codes] % 1 == 0).all(axis=1)
        scores = np.full((len(numbers), *shape), np.nan)
        numbers = numbers[is_taken]
        rows = numbers.astype(object) if model.categories or texts else numbers
        rows[:, codes] = numbers[:, codes].astype(np.int64)
        for place, column in texts.items():
            rows[:, place] = _texts(column, values)[is_taken]
        if len(rows):
            scores[is_taken] = score(model, rows)
        return scores

    return predict


def _texts(column: Column, values: Columns) -> NDArray[Any]:
    cells = values.cells(int(column.node.x)).tolist()
    return np.array([column.replaced.get(it if it == it else math.nan, it) for it in cells], object)
