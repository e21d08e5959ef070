"""scikit-learn's trees, forests and two kinds of boosting."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from failsoft.model.compile import interpreter as ops
from failsoft.model.compile.graph import Node, UnsupportedError
from failsoft.model.compile.steps import links
from failsoft.model.compile.steps.composite import picked
from failsoft.model.compile.steps.registry import class_name, estimators, transformers
from failsoft.model.compile.table import Scores, Table
from failsoft.model.compile.trees.ensemble import Tree, float32_threshold, set_bits
from failsoft.model.compile.trees.sums import sum_trees

_BY_BIT_SET, _BY_HASH = 1, 2
"""Kinds of split on categories."""


@estimators.register(
    "sklearn",
    *("DecisionTreeClassifier", "ExtraTreeClassifier", "DecisionTreeRegressor"),
    *("ExtraTreeRegressor", "RandomForestClassifier", "ExtraTreesClassifier"),
    *("RandomForestRegressor", "ExtraTreesRegressor"),
)
def _forest(step: Any, table: Table) -> Scores:
    if step.n_outputs_ > 1:
        raise UnsupportedError("has several targets")
    members = getattr(step, "estimators_", [step])
    allow_nan = not table.is_sparse and members[0]._support_missing_values(np.zeros((1, 1)))
    if getattr(step, "is_categorical_", None) is None:
        columns = table.numbers(allow_nan=allow_nan)
    else:
        own_order = np.argsort(np.argsort(~step.is_categorical_, kind="stable"))
        encoded = _categories_first(step._preprocessor, table).pick(own_order)
        columns = encoded.numbers(allow_nan=allow_nan)
    counts = getattr(step, "_categorical_counts", None)

    def means(outputs: slice) -> list[Node]:
        trees = [_tree(each.tree_, each.tree_.value[:, 0, outputs], 0, counts) for each in members]
        sums = sum_trees(trees, columns, np.zeros(trees[0].values.shape[1]))
        return [node.apply(ops.SCALE, 0, len(trees)) for node in sums]

    if len(getattr(step, "classes_", ())) != 2:
        return Scores(means(slice(None)))
    # A share of votes often equals a decision's threshold, and 1 - 0.9 is below 0.1.
    return Scores(means(slice(1, 2)), first_class=lambda: means(slice(0, 1))[0])


@estimators.register("sklearn", "GradientBoostingClassifier", "GradientBoostingRegressor")
def _boosting(step: Any, table: Table) -> Scores:
    if step.init not in (None, "zero"):
        raise UnsupportedError(f"starts from a {class_name(step.init)}")
    start = step._raw_predict_init(np.zeros((1, step.n_features_in_), np.float32))[0]
    trees = [
        _tree(each.tree_, step.learning_rate * each.tree_.value[:, 0], output)
        for (_, output), each in np.ndenumerate(step.estimators_)
    ]
    margins = sum_trees(trees, table.numbers(allow_nan=False), np.array(start))
    return Scores(links.of_loss(step._loss)(margins), margins)


@estimators.register("sklearn", "HistGradientBoostingClassifier", "HistGradientBoostingRegressor")
def _histogram_boosting(step: Any, table: Table) -> Scores:
    if step.is_categorical_ is not None:
        table = _categories_first(step._preprocessor, table)
    trees = [_histogram_tree(*each) for stage in step._predictors for each in enumerate(stage)]
    start = np.array(step._baseline_prediction, np.float64).ravel()
    margins = sum_trees(trees, table.numbers(allow_nan=True), start)
    return Scores(links.of_loss(step._loss)(margins), margins)


def _categories_first(preprocessor: Any, table: Table) -> Table:
    """What an estimator with categorical features does first: encode those, and add the others."""
    (encoded, encoder, _), (others, _, _) = preprocessor.transformers_[:2]
    codes = transformers.compile(encoder, picked(preprocessor, encoded, table))
    numbers: list[Node] = picked(preprocessor, others, table).numbers(allow_nan=True)
    return Table([*codes.columns, *Table.of(numbers).columns])


def _tree(tree: Any, values: NDArray[Any], output: int, counts: Any = None) -> Tree:
    """`counts` has the number of categories of each column."""
    nodes, categories = tree.__getstate__()["nodes"], {}
    if "split_kind" in nodes.dtype.names:
        kinds, bit_sets = nodes["split_kind"], nodes["left_cat_bitset"]
        for node in np.flatnonzero(kinds == _BY_BIT_SET).tolist():
            categories[node] = set_bits(bit_sets[node])
        for node in np.flatnonzero(kinds == _BY_HASH).tolist():
            categories[node] = _left_by_hash(bit_sets[node, 0], counts[tree.feature[node]])
    left, right = tree.children_left, tree.children_right
    threshold, nan_goes_left = float32_threshold(tree.threshold), tree.missing_go_to_left
    return Tree(left, right, tree.feature, threshold, nan_goes_left, values, output, categories)


def _left_by_hash(seed: int, count: int) -> NDArray[np.intp]:
    """Extra trees send a category left if the hash of its code and a seed is odd."""
    from sklearn.tree._utils import _py_mix_uint32

    return np.flatnonzero([_py_mix_uint32(int(seed) ^ code) & 1 for code in range(count)])


def _histogram_tree(output: int, tree: Any) -> Tree:
    nodes = tree.nodes
    is_split = nodes["is_leaf"] == 0
    categories = {
        node: set_bits(tree.raw_left_cat_bitsets[nodes["bitset_idx"][node]])
        for node in np.flatnonzero(is_split & (nodes["is_categorical"] == 1)).tolist()
    }
    return Tree(
        left=np.where(is_split, nodes["left"].astype(np.intp), -1),
        right=nodes["right"],
        column=nodes["feature_idx"],
        threshold=nodes["num_threshold"],
        nan_goes_left=nodes["missing_go_to_left"],
        values=nodes["value"][:, np.newaxis],
        output=output,
        categories=categories,
    )
