"""Compiles the two kinds of pipeline that `train` makes, with Numba.

A row costs scikit-learn half a millisecond, mostly in checks, and these loops under a microsecond.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from failsoft.core.columns import Floats

_ALL_LEAVES = 2**64 - 1
_LEAF_SLOTS = 67
"""The 64 powers of two all leave different remainders by it."""
_MOST_TABLE_BYTES = 32 * 2**20


@dataclass(frozen=True)
class Compiled:
    predict: Callable[[Floats], Floats]
    """From shape (n_features, n_rows) to the second class's probability."""
    test_values: Callable[[int], Floats]
    """Values of one column at which a wrong translation would show."""


def compile_pipeline(
    pipeline: Any, inputs: Sequence[str], columns: Sequence[int]
) -> Compiled | None:
    """None for a pipeline of any other shape. `columns` has each input's position."""
    steps = [step for _, step in pipeline.steps] if type(pipeline) is Pipeline else [pipeline]
    if _only_picks(steps[0], inputs):
        steps = steps[1:]
    if len(getattr(steps[-1], "classes_", ())) != 2:
        return None
    shape = list(map(type, steps))
    try:
        if shape == [HistGradientBoostingClassifier] and steps[0].is_categorical_ is None:
            return _boosting(steps[0], np.array(columns))
        if (
            shape == [StandardScaler, LogisticRegression]
            and steps[0].with_mean
            and steps[0].with_std
        ):
            return _logistic(steps[0], steps[1], np.array(columns))
    except AttributeError, ValueError:
        pass  # The trees are private to scikit-learn, and another version may lay them out anew.
    return None


def _only_picks(step: Any, inputs: Sequence[str]) -> bool:
    if type(step) is not ColumnTransformer or len(step.transformers) != 1:
        return False
    _, transformer, picked = step.transformers[0]
    is_plain = isinstance(transformer, str) and transformer == "passthrough"
    return is_plain and isinstance(picked, list | tuple) and list(picked) == list(inputs)


def _boosting(estimator: Any, columns: NDArray[np.intp]) -> Compiled | None:
    """Trees as look-up tables, after Lucchese et al.'s QuickScorer.

    Each leaf of a tree is one bit. For every input and every gap between its thresholds, a table
    holds the leaves that such a value leaves possible. A row's leaf is the one bit in all its sets.
    """
    trees = [tree.nodes for (tree,) in estimator._predictors]
    splits = np.concatenate([nodes[nodes["is_leaf"] == 0] for nodes in trees])
    edges = [
        np.unique(splits["num_threshold"][splits["feature_idx"] == place])
        for place in range(len(columns))
    ]
    width = max(map(len, edges))
    shape = (len(columns), width + 2, len(trees))  # The last gap of all is for NaN.
    if math.prod(shape) * 8 > _MOST_TABLE_BYTES or max(map(len, trees)) >= 2 * 64:
        return None
    possible = np.full(shape, _ALL_LEAVES, dtype=np.uint64)
    leaves = np.zeros((len(trees), _LEAF_SLOTS))
    for tree, nodes in enumerate(trees):
        _tabulate(nodes, edges, possible[:, :, tree], leaves[tree])
    padded = np.array([np.pad(own, (0, width - len(own)), constant_values=np.inf) for own in edges])
    baseline = float(estimator._baseline_prediction.item())

    def test_values(column: int) -> Floats:
        own = edges[columns.tolist().index(column)]
        own = own[np.isfinite(own)]
        return np.concatenate([own, np.nextafter(own, np.inf), [0.0, np.nan]])

    return Compiled(partial(_add_leaves, columns, padded, possible, leaves, baseline), test_values)


def _tabulate(
    nodes: Any, edges: list[Floats], possible: NDArray[np.uint64], leaves: Floats
) -> None:
    """Fill in one tree's part of the tables."""
    below = [0] * len(nodes)  # The leaves under each node. Children come after their parent.
    for bit, leaf in enumerate(np.flatnonzero(nodes["is_leaf"])):
        below[leaf] = 1 << bit
        leaves[below[leaf] % _LEAF_SLOTS] = nodes["value"][leaf]
    fields = ["feature_idx", "num_threshold", "missing_go_to_left", "left", "right"]
    for index in np.flatnonzero(nodes["is_leaf"] == 0)[::-1]:
        place, threshold, missing_goes_left, left, right = nodes[fields][index].item()
        below[index] = below[left] | below[right]
        going_left, going_right = _ALL_LEAVES ^ below[right], _ALL_LEAVES ^ below[left]
        first_right = edges[place].searchsorted(threshold) + 1
        possible[place, :first_right] &= going_left
        possible[place, first_right:-1] &= going_right
        possible[place, -1] &= going_left if missing_goes_left else going_right
    possible &= below[0]


def _logistic(scaler: Any, estimator: Any, columns: NDArray[np.intp]) -> Compiled:
    means, weights = scaler.mean_, estimator.coef_[0] / scaler.scale_

    def test_values(column: int) -> Floats:
        place = columns.tolist().index(column)
        return np.asarray(means[place] + scaler.scale_[place] * np.linspace(-2, 2, 9))

    return Compiled(
        partial(_weigh, columns, means, weights, float(estimator.intercept_[0])), test_values
    )


@numba.njit
def _add_leaves(
    columns: Any, edges: Floats, possible: Any, leaves: Floats, baseline: float, values: Floats
) -> Floats:
    scores = np.empty(values.shape[1])
    left = np.empty(len(leaves), np.uint64)
    for row in range(len(scores)):
        for place in range(len(columns)):
            cell = values[columns[place], row]
            gap = 0 if cell == cell else -1
            for edge in range(edges.shape[1]):
                gap += edges[place, edge] < cell
            for tree in range(len(left)):
                own = possible[place, gap, tree]
                left[tree] = left[tree] & own if place else own
        total = baseline
        for tree in range(len(left)):
            total += leaves[tree, left[tree] % np.uint64(_LEAF_SLOTS)]
        scores[row] = 1 / (1 + math.exp(-total))
    return scores


@numba.njit
def _weigh(
    columns: Any, means: Floats, weights: Floats, intercept: float, values: Floats
) -> Floats:
    scores = np.empty(values.shape[1])
    for row in range(len(scores)):
        total = intercept
        for place in range(len(columns)):
            total += (values[columns[place], row] - means[place]) * weights[place]
        scores[row] = 1 / (1 + math.exp(-total))
    return scores
