"""The functions that turn an estimator's margins into its scores."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from failsoft.model.compile import interpreter as ops
from failsoft.model.compile.graph import Node, UnsupportedError

type Link = Callable[[Sequence[Node]], Sequence[Node]]


def identity(margins: Sequence[Node]) -> Sequence[Node]:
    return margins


def exp(margins: Sequence[Node]) -> Sequence[Node]:
    return [node.apply(ops.EXP) for node in margins]


def sigmoid(margins: Sequence[Node]) -> Sequence[Node]:
    return [node.apply(ops.SIGMOID) for node in margins]


def float32(nodes: Sequence[Node]) -> Sequence[Node]:
    return [node.apply(ops.FLOAT32) for node in nodes]


def normalized(weights: Sequence[Node], rounded: Link = identity) -> Sequence[Node]:
    """Divide by the sum. Where that is 0 the result is NaN, so the pipeline gets the row."""
    (total,) = rounded([reduce(Node.plus, weights)])
    return rounded([node.combine(ops.DIVIDE, total) for node in weights])


def one_vs_rest(probabilities: Sequence[Node]) -> Sequence[Node]:
    """Make each class's own probability sum to 1 with the others'. If all are 0, they are equal."""
    if len(probabilities) == 1:
        return probabilities
    all_zero = reduce(Node.plus, probabilities).apply(ops.EQUAL, 0)
    return normalized([node.plus(all_zero) for node in probabilities])


def softmax(margins: Sequence[Node], rounded: Link = identity) -> Sequence[Node]:
    largest = reduce(lambda one, other: one.combine(ops.MAXIMUM, other), margins)
    shifted = rounded([node.plus(largest, -1) for node in margins])
    return normalized(rounded(exp(shifted)), rounded)


def logistic(margins: Sequence[Node]) -> Sequence[Node]:
    """For two classes, which have one margin, or for more."""
    return sigmoid(margins) if len(margins) == 1 else softmax(margins)


def of_loss(loss: Any) -> Link:
    """The inverse of the link that a loss of scikit-learn has."""
    name = type(loss.link).__name__
    if name not in _BY_NAME:
        raise UnsupportedError(f"has the link {name}")
    return _BY_NAME[name]


_BY_NAME: dict[str, Link] = {
    "IdentityLink": identity,
    "LogLink": exp,
    "LogitLink": sigmoid,
    "HalfLogitLink": lambda margins: sigmoid([node.affine(2) for node in margins]),
    "MultinomialLogit": softmax,
}
