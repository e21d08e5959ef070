"""The kernel for small trees on few columns: look-up tables, after Lucchese et al.'s QuickScorer.

Each leaf of a tree is one bit. For every column and every gap between its thresholds, a table holds
the leaves that such a value leaves possible. A row's leaf is the one bit that is in all its sets.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from failsoft.model.compile.graph import Kernel, Node
from failsoft.model.compile.jit import KERNEL_ARGUMENTS, bind
from failsoft.model.compile.trees.ensemble import Ensemble, Positions

_LEAF_SLOTS = 67
"""The 64 powers of two all leave different remainders by it."""
_MOST_BYTES = 32 * 2**20
_MOST_MERGED_BYTES = 2**18
_BYTES_PER_STEP = 64


def tables_steps(ensemble: Ensemble) -> int | None:
    """The work for one row, or None if the trees do not fit in tables."""
    if (dtype := _bit_set(ensemble)) is None:
        return None
    by_column, row_bytes = ensemble.splits_by_column(), len(ensemble.roots) * dtype.itemsize
    rows = sum(
        len(ensemble.goes_right.get(splits[0], np.unique(ensemble.threshold[splits]))) + 2
        for splits in by_column.values()
    )
    if rows * row_bytes > _MOST_BYTES:
        return None
    return len(by_column) * (row_bytes // _BYTES_PER_STEP + 10) + len(ensemble.roots)


def tables_kernel(ensemble: Ensemble, start: NDArray[Any]) -> Kernel:
    dtype, trees = _bit_set(ensemble), len(ensemble.roots)
    assert dtype is not None
    leaves = _leaves(ensemble)
    owners = ensemble.tree[leaves]
    numbers = (np.arange(len(leaves)) - owners.searchsorted(owners)).astype(dtype)
    below = np.zeros(len(ensemble.left), dtype)  # The leaves under each node.
    below[leaves] = 1 << numbers
    for nodes in reversed(ensemble.levels):
        below[nodes] = below[ensemble.left[nodes]] | below[ensemble.right[nodes]]
    values = np.zeros((ensemble.values.shape[1], trees, _LEAF_SLOTS), start.dtype)
    values[:, owners, below[leaves] % _LEAF_SLOTS] = ensemble.values[leaves].T

    by_column = ensemble.splits_by_column().items()
    by_size = sorted((_table(ensemble, below, *it) for it in by_column), key=lambda it: len(it[1]))
    gaps, tables = zip(*_merged(by_size), strict=True)
    first_rows = np.cumsum([0, *map(len, tables[:-1])]).astype(np.uint32)
    possible = np.concatenate(tables) & below[ensemble.roots]
    ends = ensemble.outputs.searchsorted(range(0, len(start), len(values)), side="right")
    run = bind(
        _look_up, (possible, first_rows, values, start, ends.astype(np.uint32)), KERNEL_ARGUMENTS
    )
    return Kernel(run, gaps, len(start), tables_steps(ensemble) or 0)


def _leaves(ensemble: Ensemble) -> Positions:
    splits = ensemble.splits
    nodes = np.concatenate([ensemble.roots, ensemble.left[splits], ensemble.right[splits]])
    return np.asarray(np.sort(nodes[ensemble.left[nodes] < 0]))


def _bit_set(ensemble: Ensemble) -> np.dtype[Any] | None:
    """The smallest type that has a bit for each leaf of a tree."""
    most = np.bincount(ensemble.tree[ensemble.splits]).max() + 1
    return None if most > 64 else np.dtype(np.uint64 if most > 32 else np.uint32)


def _table(
    ensemble: Ensemble, below: NDArray[Any], column: int, splits: Positions
) -> tuple[Node, NDArray[Any]]:
    """The node that picks a row of one column's table, and the table. Shape (n_gaps, n_trees)."""
    node, trees = ensemble.columns[column], ensemble.tree[splits]
    going_left, going_right = ~below[ensemble.right[splits]], ~below[ensemble.left[splits]]

    def everything(rows: int) -> NDArray[Any]:
        return ~np.zeros((rows, len(ensemble.roots)), below.dtype)

    if splits[0] in ensemble.goes_right:
        sides = np.array([ensemble.goes_right[split] for split in splits.tolist()]).T
        table = everything(len(sides))
        np.bitwise_and.at(table.T, trees, np.where(sides, going_right, going_left).T)
        return node, table
    edges, places = np.unique(ensemble.threshold[splits], return_inverse=True)
    up_to, beyond, for_nan = everything(len(edges) + 1), everything(len(edges) + 1), everything(1)
    np.bitwise_and.at(up_to, (places, trees), going_left)
    np.bitwise_and.at(beyond, (places + 1, trees), going_right)
    nan_sides = np.where(ensemble.nan_goes_left[splits], going_left, going_right)
    np.bitwise_and.at(for_nan[0], trees, nan_sides)
    table = np.bitwise_and.accumulate(up_to[::-1])[::-1] & np.bitwise_and.accumulate(beyond)
    return node.search(edges), np.concatenate([table, for_nan])


def _merged(tables: list[tuple[Node, NDArray[Any]]]) -> list[tuple[Node, NDArray[Any]]]:
    """Join small tables, such as those of one-hot columns, so that a row reads fewer of them."""
    merged = tables[:1]
    for gap, table in tables[1:]:
        earlier_gap, earlier = merged[-1]
        if (rows := len(earlier) * len(table)) * table[0].nbytes > _MOST_MERGED_BYTES:
            merged.append((gap, table))
        else:
            both = (earlier[:, np.newaxis] & table).reshape(rows, -1)
            merged[-1] = gap.plus(earlier_gap, len(table)), both
    return merged


def _look_up(
    possible: Any,
    first_rows: Any,
    values: Any,
    start: Any,
    ends: Any,
    inputs: Any,
    first_output: int,
    registers: Any,
) -> None:
    """`ends` has the position after the last tree of each output, or of each group of outputs."""
    left = np.empty(possible.shape[1], possible.dtype)
    for row in range(registers.shape[1]):
        for place in range(len(inputs)):
            gap = first_rows[place] + np.uint32(registers[inputs[place], row])
            for tree in range(len(left)):
                left[tree] = left[tree] & possible[gap, tree] if place else possible[gap, tree]
        output, first = 0, np.uint32(0)
        for group in range(len(ends)):
            for value in range(len(values)):
                total = start[output]
                for tree in range(first, ends[group]):
                    total += values[value, tree, left[tree] % np.uint32(_LEAF_SLOTS)]
                registers[first_output + output, row] = total
                output += 1
            first = ends[group]
