"""XGBoost's trees, from the JSON form in which it saves them. It computes in float32."""

import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from failsoft.model.boosters import XGBoostModel
from failsoft.model.compile import interpreter as ops
from failsoft.model.compile.graph import Node, UnsupportedError
from failsoft.model.compile.steps import links
from failsoft.model.compile.steps.registry import estimators
from failsoft.model.compile.table import Column, Scores, Table
from failsoft.model.compile.trees.ensemble import Tree, float32_threshold
from failsoft.model.compile.trees.sums import sum_trees

_LOGISTIC = ("binary:logistic", "reg:logistic")
_EXPONENTIAL = ("count:poisson", "reg:gamma", "reg:tweedie")
_PLAIN = (
    *("reg:squarederror", "reg:squaredlogerror", "reg:absoluteerror", "reg:pseudohubererror"),
    *("reg:quantileerror", "rank:pairwise", "rank:ndcg", "rank:map"),
)


@estimators.register(
    "xgboost", "XGBClassifier", "XGBRegressor", "XGBRFClassifier", "XGBRFRegressor", "XGBRanker"
)
def _estimator(step: Any, table: Table) -> Scores:
    return _trees(XGBoostModel.of(step.get_booster()), table, step.missing)


@estimators.register("failsoft", "XGBoostModel")
def _booster(model: Any, table: Table) -> Scores:
    return _trees(model, table, math.nan)


def _trees(model: Any, table: Table, missing: float) -> Scores:
    # Not msgspec: XGBoost writes NaN as JavaScript does.
    learner = json.loads(model.booster.save_raw("json"))["learner"]
    booster, settings = learner["gradient_booster"], learner["learner_model_param"]
    if booster["name"] == "gblinear" or int(settings.get("num_target", 1)) > 1:
        raise UnsupportedError("is linear, or has several targets")
    if missing >= 0 and any(column.is_category for column in table.columns):
        raise UnsupportedError("takes the code of a category for a missing value")
    saved = booster.get("gbtree", booster)["model"]
    count = saved["iteration_indptr"][model.iterations or -1]
    weights = booster.get("weight_drop") or saved.get("weight_drop") or [1] * count
    trees = list(map(_tree, saved["trees"][:count], saved["tree_info"], weights, strict=False))
    columns = [
        _codes(column, model.categories[place])
        if column.is_category and place in model.categories
        else _number(column, missing, table.is_sparse)
        for place, column in enumerate(table.columns)
    ]
    columns[0].graph.has_float32 = True
    base = np.array(json.loads(settings["base_score"]), np.float32)
    start, link = _objective(model.objective, np.resize(base, max(int(settings["num_class"]), 1)))
    return Scores(link(sum_trees(trees, columns, start)), is_float32=True)


def _objective(name: str, base: NDArray[Any]) -> tuple[NDArray[Any], links.Link]:
    """The margins before the first tree, and the link."""
    if name in _LOGISTIC:
        return -_log(1 / base - 1), _sigmoid
    if name in _EXPONENTIAL:
        return _log(base), lambda margins: links.float32(links.exp(margins))
    if name.startswith("multi:") and len(base) > 2:
        return base, lambda margins: links.softmax(margins, links.float32)
    if name.startswith("multi:"):
        return base, lambda margins: links.softmax(margins, links.float32)[1:]
    if name in _PLAIN:
        return base, links.identity
    raise UnsupportedError(f"has the objective {name}")


def _log(values: NDArray[Any]) -> NDArray[np.float32]:
    """NumPy's own float32 logarithm is often one bit off."""
    return np.log(values.astype(np.float64)).astype(np.float32)


def _sigmoid(margins: Sequence[Node]) -> Sequence[Node]:
    """Rounded after each operation, since an isotonic calibration can magnify the last bit."""
    (power,) = links.float32(links.exp([margins[0].affine(-1)]))
    (divisor,) = links.float32([power.affine(1, 1)])
    return links.float32([divisor.graph.constant(1).combine(ops.DIVIDE, divisor)])


def _number(column: Column, missing: float, is_sparse: bool) -> Node:
    node = column.number(allow_nan=True)
    if is_sparse:  # It takes a zero that the matrix leaves out for a missing value.
        node = node.apply(ops.NULL_IF_SMALL, 0)
    if missing == missing:
        node = node.apply(ops.FLOAT32).apply(ops.REPLACE, float(np.float32(missing)), math.nan)
    return node


def _codes(column: Column, categories: list[Any] | None) -> Node:
    """XGBoost raises an error for a category that it does not know."""
    if categories is None:
        raise UnsupportedError("did not keep its categories")
    index = column.index_in([*categories, math.nan])
    index.require(allow_nan=False, limit=len(categories))
    return index.apply(ops.REPLACE, len(categories), math.nan)


def _tree(saved: dict[str, Any], output: int, weight: float) -> Tree:
    if int(saved["tree_param"]["size_leaf_vector"]) > 1:
        raise UnsupportedError("has several classes in each leaf")
    left, right = np.array(saved["left_children"]), np.array(saved["right_children"])
    nan_goes_left = np.array(saved["default_left"], bool)
    conditions = np.array(saved["split_conditions"], np.float32)  # For a leaf, its value.
    # A value goes left if it is below the condition, and right if it is among the categories.
    threshold = float32_threshold(np.nextafter(conditions, np.float32(-np.inf)))
    nodes, every = saved["categories_nodes"], np.array(saved["categories"], np.intp)
    left[nodes], right[nodes] = right[nodes], left[nodes]
    nan_goes_left[nodes] ^= True
    spans = zip(nodes, saved["categories_segments"], saved["categories_sizes"], strict=True)
    categories = {node: every[start : start + size] for node, start, size in spans}
    values = conditions[:, np.newaxis] * np.float32(weight)
    column = np.array(saved["split_indices"])
    return Tree(left, right, column, threshold, nan_goes_left, values, output, categories)
