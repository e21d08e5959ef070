"""LightGBM's trees, from the text form in which it saves them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from failsoft.model.compile import interpreter as ops
from failsoft.model.compile.graph import Node, UnsupportedError, just_below
from failsoft.model.compile.steps import links
from failsoft.model.compile.steps.registry import estimators
from failsoft.model.compile.table import Scores, Table
from failsoft.model.compile.trees.ensemble import Tree, set_bits
from failsoft.model.compile.trees.sums import sum_trees

_ZERO = float(np.float32(1e-35))
"""LightGBM reads a value of at most this size as 0, unless it is in a sparse matrix."""
_ON_CATEGORIES, _MISSING_GOES_LEFT, _ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2, 4, 8
"""The bits of a node's `decision_type`."""
_PLAIN = ("regression", "regression_l1", "huber", "fair", "quantile", "mape", "lambdarank")


@estimators.register("lightgbm", "LGBMClassifier", "LGBMRegressor", "LGBMRanker")
def _estimator(step: Any, table: Table) -> Scores:
    if step.get_params().get("pred_early_stop"):
        raise UnsupportedError("stops early as it predicts")
    return _booster(step.booster_, None, table)


@estimators.register("failsoft", "LightGBMModel")
def _wrapped(step: Any, table: Table) -> Scores:
    return _booster(step.booster, step.iterations, table)


def _booster(booster: Any, iterations: int | None, table: Table) -> Scores:
    text = booster.model_to_string(num_iteration=iterations).partition("\nend of trees")[0]
    header, *blocks = map(_fields, text.split("\nTree="))
    columns, outputs = list(_columns(booster, table)), int(header["num_tree_per_iteration"])
    trees = [_tree(block, place % outputs, len(columns)) for place, block in enumerate(blocks)]
    if not table.is_sparse:
        trees = list(map(_with_tiny_values_as_zero, trees))
    columns += [node.apply(ops.NULL_IF_SMALL, _ZERO) for node in columns]
    # It drops the fraction of a category, so -0.5 is 0.
    margins = sum_trees(trees, columns, np.zeros(outputs), lowest_zero=math.nextafter(-1, 0))
    rounds = len(trees) // outputs if "average_output" in header else 1
    means = [node.apply(ops.SCALE, 0, rounds) for node in margins] if rounds > 1 else margins
    scores = _linked(header.get("objective", "custom"), means)
    return Scores(scores[1:] if outputs == 2 else scores, margins)


def _fields(block: str) -> dict[str, str]:
    return dict(line.partition("=")[::2] for line in block.splitlines())


def _columns(booster: Any, table: Table) -> Iterator[Node]:
    """A column of pandas categories becomes their codes, with NaN for one that is not known."""
    kept = iter(booster.pandas_categorical or ())
    for column in table.columns:
        if column.is_category and (categories := next(kept, None)) is not None:
            yield column.index_in(categories).apply(ops.REPLACE, len(categories), math.nan)
        else:
            yield column.number(allow_nan=True)


def _linked(objective: str, margins: Sequence[Node]) -> Sequence[Node]:
    name, *words = objective.split()
    options = dict(word.partition(":")[::2] for word in words)
    if name in ("binary", "cross_entropy", "multiclassova"):
        return links.sigmoid([node.affine(float(options.get("sigmoid", 1))) for node in margins])
    if name == "multiclass":
        return links.softmax(margins)
    if name in ("poisson", "gamma", "tweedie"):
        return links.exp(margins)
    if name in _PLAIN and "sqrt" not in options:
        return margins
    raise UnsupportedError(f"has the objective {objective}")


def _with_tiny_values_as_zero(tree: Tree) -> Tree:
    near_zero = np.where(tree.threshold < 0, just_below(-_ZERO), _ZERO)
    return replace(
        tree, threshold=np.where(abs(tree.threshold) <= _ZERO, near_zero, tree.threshold)
    )


def _tree(block: dict[str, str], output: int, width: int) -> Tree:
    """Its splits come first, then its leaves. Columns from `width` on have NaN in place of 0."""
    if block.get("is_linear") == "1":
        raise UnsupportedError("has linear models in its leaves")

    def read(name: str, dtype: Any = np.intp) -> NDArray[Any]:
        return np.array(block.get(name, "").split(), dtype)

    leaves, kinds = read("leaf_value", np.float64), read("decision_type")
    threshold, on_categories = read("threshold", np.float64), kinds & _ON_CATEGORIES > 0
    bounds, words = read("cat_boundaries"), read("cat_threshold", np.uint32)
    categories = {
        node: set_bits(words[bounds[int(threshold[node])] : bounds[int(threshold[node]) + 1]])
        for node in np.flatnonzero(on_categories).tolist()
    }
    has_missing = kinds & (_ZERO_IS_MISSING | _NAN_IS_MISSING) > 0
    nan_goes_left = np.where(has_missing, kinds & _MISSING_GOES_LEFT > 0, threshold >= 0)
    column = read("split_feature") + width * ((kinds & _ZERO_IS_MISSING > 0) & ~on_categories)
    children = np.array([read("left_child"), read("right_child")])
    left, right = np.where(children < 0, len(kinds) + ~children, children)
    for_leaves = np.full(len(leaves), -1)
    by_split = left, right, column, threshold, nan_goes_left & ~on_categories
    left, right, column, threshold, nan_goes_left = (np.append(it, for_leaves) for it in by_split)
    values = np.append(np.zeros(len(kinds)), leaves)[:, np.newaxis]
    return Tree(left, right, column, threshold, nan_goes_left, values, output, categories)
