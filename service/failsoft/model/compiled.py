"""Machine code for the two kinds of pipeline that `train` makes.

A row costs scikit-learn half a millisecond, mostly in checks, and these loops about a microsecond.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

Floats = NDArray[np.float64]

_NODE = np.dtype(
    [
        ("value", np.float64),  # A leaf's value, or else the threshold.
        ("line", np.uint32),
        ("left", np.uint32),  # 0 in a leaf.
        ("right", np.uint32),
        ("missing", np.uint32),
    ]
)


@dataclass(frozen=True)
class Compiled:
    predict: Callable[[Floats], Floats]
    """From one line per column to the positive class's probability."""
    landmarks: Callable[[int], Floats]
    """Values of one line at which a wrong translation would show."""


def compile_pipeline(pipeline: Any, inputs: Sequence[str], lines: Sequence[int]) -> Compiled | None:
    """None for a pipeline of any other shape. `lines` says where each input is in the values."""
    steps = [step for _, step in pipeline.steps] if type(pipeline) is Pipeline else [pipeline]
    if _only_picks(steps[0], inputs):
        steps = steps[1:]
    if len(getattr(steps[-1], "classes_", ())) != 2:
        return None
    shape = list(map(type, steps))
    try:
        if shape == [HistGradientBoostingClassifier] and steps[0].is_categorical_ is None:
            return _boosting(steps[0], np.array(lines))
        if (
            shape == [StandardScaler, LogisticRegression]
            and steps[0].with_mean
            and steps[0].with_std
        ):
            return _logistic(steps[0], steps[1], np.array(lines))
    except (AttributeError, ValueError):
        pass  # The trees are private to scikit-learn, and another version may lay them out anew.
    return None


def _only_picks(step: Any, inputs: Sequence[str]) -> bool:
    if type(step) is not ColumnTransformer or len(step.transformers) != 1:
        return False
    _, transformer, columns = step.transformers[0]
    is_plain = isinstance(transformer, str) and transformer == "passthrough"
    return is_plain and isinstance(columns, list | tuple) and list(columns) == list(inputs)


def _boosting(estimator: Any, lines: NDArray[np.intp]) -> Compiled:
    trees = [tree.nodes for (tree,) in estimator._predictors]
    sizes = list(map(len, trees))
    roots = np.cumsum([0, *sizes[:-1]], dtype=np.uint32)
    theirs, offsets = np.concatenate(trees), np.repeat(roots, sizes)
    is_leaf = theirs["is_leaf"].astype(bool)
    nodes = np.empty(len(theirs), dtype=_NODE)
    nodes["value"] = np.where(is_leaf, theirs["value"], theirs["num_threshold"])
    nodes["line"] = lines[theirs["feature_idx"]]
    nodes["left"] = np.where(is_leaf, 0, theirs["left"] + offsets)
    nodes["right"] = theirs["right"] + offsets
    nodes["missing"] = np.where(theirs["missing_go_to_left"], nodes["left"], nodes["right"])
    baseline = float(estimator._baseline_prediction.item())

    def landmarks(line: int) -> Floats:
        splits = nodes["value"][~is_leaf & (nodes["line"] == line)]
        splits = splits[np.isfinite(splits)]
        return np.concatenate([splits, np.nextafter(splits, np.inf), [0.0, np.nan]])

    return Compiled(lambda values: _walk_trees(values, nodes, roots, baseline), landmarks)


def _logistic(scaler: Any, estimator: Any, lines: NDArray[np.intp]) -> Compiled:
    means, weights = scaler.mean_, estimator.coef_[0] / scaler.scale_
    intercept = float(estimator.intercept_[0])

    def landmarks(line: int) -> Floats:
        (place,) = np.flatnonzero(lines == line)
        return np.asarray(means[place] + scaler.scale_[place] * np.linspace(-2, 2, 9))

    return Compiled(lambda values: _weigh(values, lines, means, weights, intercept), landmarks)


@numba.njit
def _walk_trees(values: Floats, nodes: Any, roots: Any, baseline: float) -> Floats:
    scores = np.empty(values.shape[1])
    for row in range(len(scores)):
        total = baseline
        for root in roots:
            node = nodes[root]
            while node.left:
                cell = values[node.line, row]
                side = node.left if cell <= node.value else node.right
                node = nodes[side if cell == cell else node.missing]
            total += node.value
        scores[row] = 1 / (1 + math.exp(-total))
    return scores


@numba.njit
def _weigh(values: Floats, lines: Any, means: Floats, weights: Floats, intercept: float) -> Floats:
    scores = np.empty(values.shape[1])
    for row in range(len(scores)):
        total = intercept
        for place in range(len(lines)):
            total += (values[lines[place], row] - means[place]) * weights[place]
        scores[row] = 1 / (1 + math.exp(-total))
    return scores
