"""Linear models."""

from collections import defaultdict
from typing import Any

import numpy as np

from failsoft.core.columns import Floats
from failsoft.model.compile import interpreter as ops
from failsoft.model.compile.graph import Node, UnsupportedError
from failsoft.model.compile.steps import links
from failsoft.model.compile.steps.registry import estimators
from failsoft.model.compile.table import Scores, Table


@estimators.register(
    "sklearn", "LogisticRegression", "LogisticRegressionCV", "LinearDiscriminantAnalysis"
)
def _logistic(step: Any, table: Table) -> Scores:
    margins = _margins(step, table)
    is_one_vs_rest = getattr(step, "multi_class", None) == "ovr"
    if len(margins) > 1 and (is_one_vs_rest or getattr(step, "solver", None) == "liblinear"):
        return Scores(links.normalized(links.sigmoid(margins)), margins)
    return Scores(links.logistic(margins), margins)


@estimators.register("sklearn", "SGDClassifier")
def _sgd(step: Any, table: Table) -> Scores:
    margins = _margins(step, table)
    if step.loss == "log_loss":
        each = links.sigmoid(margins)
    elif step.loss == "modified_huber":
        each = [node.apply(ops.CLIP, -1, 1).affine(0.5, 0.5) for node in margins]
    else:
        return Scores(None, margins)
    return Scores(links.one_vs_rest(each), margins)


@estimators.register("sklearn", "LinearSVC", "RidgeClassifier", "RidgeClassifierCV", "Perceptron")
def _without_probabilities(step: Any, table: Table) -> Scores:
    return Scores(None, _margins(step, table))


@estimators.register(
    "sklearn",
    *("LinearRegression", "Ridge", "RidgeCV", "Lasso", "LassoCV", "ElasticNet", "ElasticNetCV"),
    *("Lars", "LarsCV", "LassoLars", "LassoLarsCV", "LassoLarsIC", "OrthogonalMatchingPursuit"),
    *("BayesianRidge", "ARDRegression", "HuberRegressor", "QuantileRegressor", "SGDRegressor"),
    *("TheilSenRegressor", "LinearSVR"),
)
def _regressor(step: Any, table: Table) -> Scores:
    return Scores(_margins(step, table))


@estimators.register("sklearn", "PoissonRegressor", "GammaRegressor", "TweedieRegressor")
def _generalized(step: Any, table: Table) -> Scores:
    return Scores(links.of_loss(step._base_loss)(_margins(step, table)))


def _margins(step: Any, table: Table) -> list[Node]:
    if not isinstance(step.coef_, np.ndarray):
        raise UnsupportedError("has sparse coefficients")
    nodes, weights = table.numbers(allow_nan=False), np.atleast_2d(step.coef_)
    intercepts = np.broadcast_to(step.intercept_, len(weights))
    return [_weighted_sum(nodes, *each) for each in zip(weights, intercepts, strict=True)]


def _weighted_sum(nodes: list[Node], weights: Floats, intercept: float) -> Node:
    """All the one-hot columns of one input take a single look-up."""
    total = nodes[0].graph.constant(intercept)
    one_hot: dict[Node, dict[float, float]] = defaultdict(lambda: defaultdict(float))
    for node, weight in zip(nodes, weights.tolist(), strict=True):
        if node.op == ops.EQUAL and node.a and node.a.op == ops.TAKE and node.x == node.x:
            one_hot[node.a][node.x] += weight
        elif weight:
            total = total.plus(node, weight)
    for position, by_position in one_hot.items():
        assert position.a
        total = total.plus(position.a.take([by_position[it] for it in position.data.tolist()]))
    return total
