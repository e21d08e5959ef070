"""Decision trees in one form, whichever library grew them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from failsoft.core.columns import Floats
from failsoft.model.compile.graph import Node, just_below

Positions = NDArray[np.intp]
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Tree:
    """Arrays with one entry for each node. The root is the first."""

    left: NDArray[Any]
    """The left child. It is negative for a leaf."""
    right: NDArray[Any]
    column: NDArray[Any]
    threshold: Floats
    """A value goes left if it is at most this."""
    nan_goes_left: NDArray[Any]
    values: NDArray[Any]
    """What a leaf adds to the outputs. Shape (n_nodes, n_values)."""
    output: int = 0
    """The first output that it adds to."""
    categories: Mapping[int, Positions] = field(default_factory=dict)
    """For each node that splits on categories, the whole numbers that go left."""


@dataclass(frozen=True)
class Ensemble:
    """The nodes of all trees, end to end, with the trees in the order of their outputs."""

    columns: list[Node]
    roots: Positions
    outputs: Positions
    """By tree."""
    left: Positions
    right: Positions
    column: Positions
    threshold: Floats
    nan_goes_left: Flags
    values: NDArray[Any]
    goes_right: dict[int, Flags]
    """For each node that splits on categories, by the value of its column, which is an index."""
    levels: list[Positions]
    """The nodes that are splits, by their depth."""
    tree: Positions
    """By node."""

    @classmethod
    def of(cls, trees: Sequence[Tree], columns: Sequence[Node], lowest_zero: float) -> Self:
        """`lowest_zero` is the smallest value that counts as the category 0."""
        trees = sorted(trees, key=lambda tree: tree.output)
        sizes = [len(tree.left) for tree in trees]
        roots, owner = np.cumsum([0, *sizes[:-1]]), np.repeat(np.arange(len(trees)), sizes)

        def joined(name: str, dtype: Any = None) -> NDArray[Any]:
            return np.asarray(np.concatenate([getattr(tree, name) for tree in trees]), dtype)

        is_split = joined("left") >= 0
        left = np.where(is_split, joined("left", np.intp) + roots[owner], -1)
        right = np.where(is_split, joined("right", np.intp) + roots[owner], -1)
        column, nan_goes_left = joined("column", np.intp), joined("nan_goes_left", bool)
        by_column: dict[int, dict[int, Positions]] = defaultdict(dict)
        for root, tree in zip(roots.tolist(), trees, strict=True):
            for node, categories in tree.categories.items():
                if is_split[root + node]:  # Pruning may have made it a leaf.
                    by_column[column[root + node]][root + node] = categories
        columns = list(columns)
        goes_right: dict[int, Flags] = {}
        for place, splits in by_column.items():
            index, sides = _indexed(columns[place], splits, nan_goes_left, lowest_zero)
            column[list(splits)] = len(columns)
            columns.append(index)
            goes_right |= sides
        levels, nodes = [], roots
        while len(nodes := nodes[is_split[nodes]]):
            levels.append(nodes)
            nodes = np.concatenate([left[nodes], right[nodes]])
        return cls(
            *(columns, roots, np.array([tree.output for tree in trees]), left, right, column),
            *(joined("threshold", np.float64), nan_goes_left, joined("values"), goes_right),
            *(levels, owner),
        )

    @property
    def splits(self) -> Positions:
        return np.sort(np.concatenate([self.roots[:0], *self.levels]))

    @property
    def depths(self) -> Positions:
        """By tree."""
        depths = np.zeros(len(self.roots), np.intp)
        for depth, nodes in enumerate(self.levels, 1):
            depths[self.tree[nodes]] = depth
        return depths

    def splits_by_column(self) -> dict[int, Positions]:
        splits = self.splits
        splits = splits[np.argsort(self.column[splits], kind="stable")]
        columns, starts = np.unique(self.column[splits], return_index=True)
        return dict(zip(columns.tolist(), np.split(splits, starts[1:]), strict=False))


def float32_threshold(threshold: NDArray[Any]) -> Floats:
    """The largest floats that are still at most `threshold` after rounding to float32."""
    with np.errstate(over="ignore", invalid="ignore"):
        low = threshold.astype(np.float32)
        low = np.where(low > threshold, np.nextafter(low, np.float32(-np.inf)), low)
        middle = (low.astype(np.float64) + np.nextafter(low, np.float32(np.inf))) / 2
        return np.where(middle.astype(np.float32) > low, just_below(middle), middle)


def set_bits(words: NDArray[Any]) -> Positions:
    """The positions of the 1s in a bit set of 32-bit words."""
    return np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little").nonzero()[0]


def _indexed(
    column: Node, splits: Mapping[int, Positions], nan_goes_left: Flags, lowest_zero: float
) -> tuple[Node, dict[int, Flags]]:
    """Number the categories that the splits name. Then come any other value, and NaN."""
    known = np.unique(np.concatenate(list(splits.values())))
    edges = np.column_stack([np.where(known, known, lowest_zero), known + 1]).ravel()
    table = np.full(len(edges) + 2, len(known))
    table[1:-1:2], table[-1] = np.arange(len(known)), len(known) + 1
    sides = {}
    for node, categories in splits.items():
        sides[node] = goes_right = np.ones(len(known) + 2, bool)
        goes_right[known.searchsorted(categories)] = False
        goes_right[-1] = not nan_goes_left[node]
    return column.search(just_below(edges)).take(table), sides
