"""Adds a sum of trees to the graph, with the kernel that has less work for it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from failsoft.model.compile.graph import Node
from failsoft.model.compile.trees.ensemble import Ensemble, Tree
from failsoft.model.compile.trees.tables import tables_kernel, tables_steps
from failsoft.model.compile.trees.walk import walk_kernel, walk_steps


def sum_trees(
    trees: Sequence[Tree], columns: Sequence[Node], start: NDArray[Any], lowest_zero: float = 0
) -> list[Node]:
    """Return a node for each output.

    Args:
        trees: In the order in which their library adds them up.
        columns: What the trees split on.
        start: Each output before the first tree. The sums have its dtype.
        lowest_zero: The smallest value that counts as the category 0. Others are rounded down.
    """
    graph, ensemble = columns[0].graph, Ensemble.of(trees, columns, lowest_zero)
    if not ensemble.levels:
        totals = start.copy()
        for output, values in zip(ensemble.outputs, ensemble.values[ensemble.roots], strict=True):
            totals[output : output + len(values)] += values
        return list(map(graph.constant, totals))
    for column, splits in ensemble.splits_by_column().items():
        if splits[0] not in ensemble.goes_right:
            graph.edges[ensemble.columns[column]].append(np.unique(ensemble.threshold[splits]))
    steps = tables_steps(ensemble)
    kernel = tables_kernel if steps and steps < walk_steps(ensemble) else walk_kernel
    return graph.outputs_of(kernel(ensemble, start))
