"""Calibrated classifiers."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from sklearn import calibration

from failsoft.model.compile import interpreter as ops
from failsoft.model.compile.graph import Node, UnsupportedError
from failsoft.model.compile.steps import links
from failsoft.model.compile.steps.registry import estimators
from failsoft.model.compile.table import Scores, Table


@estimators.register("sklearn", "CalibratedClassifierCV")
def _calibrated(step: Any, table: Table) -> Scores:
    folds = [_fold(fold, table) for fold in step.calibrated_classifiers_]
    sums = (reduce(Node.plus, by_fold) for by_fold in zip(*folds, strict=True))
    return Scores([node.apply(ops.SCALE, 0, len(folds)) for node in sums])


def _fold(fold: Any, table: Table) -> Sequence[Node]:
    if len(fold.estimator.classes_) != len(fold.classes):
        raise UnsupportedError("has a fold that saw only some of the classes")
    responses = _responses(fold, estimators.compile(fold.estimator, table))
    if fold.method == "temperature":
        beta = float(fold.calibrators[0].beta_)
        # Of two classes, the first has the negative of the second's margin.
        factor = 2 * beta if len(responses) == 1 else beta
        return links.logistic([node.affine(factor) for node in responses])
    calibrate = _isotonic if fold.method == "isotonic" else _sigmoid
    return links.one_vs_rest(list(map(calibrate, fold.calibrators, responses, strict=True)))


def _responses(fold: Any, scores: Scores) -> Sequence[Node]:
    """What the calibrators take."""
    # From version 1.10 on, it prefers probabilities to margins, and takes their logits.
    takes_logits = hasattr(calibration, "_ensure_logits")
    methods = getattr(calibration, "_CLASSIFIER_RESPONSE_METHODS", ["decision_function"])
    method = next((it for it in methods if hasattr(fold.estimator, it)), "predict_proba")
    if not (responses := scores.margins if method == "decision_function" else scores.values):
        raise UnsupportedError(f"needs the {method} of its estimator")
    if method == "decision_function" or fold.method == "isotonic":
        return responses
    if not takes_logits and fold.method == "sigmoid":
        return responses
    tiny = float(np.finfo(np.float32 if scores.is_float32 else np.float64).eps)
    clipped = [node.apply(ops.CLIP, tiny, 1 - tiny) for node in responses]
    if fold.method == "temperature" and len(clipped) > 1:
        return [node.apply(ops.LOG) for node in clipped]
    logits = [node.combine(ops.DIVIDE, node.affine(-1, 1)).apply(ops.LOG) for node in clipped]
    return [node.affine(0.5) for node in logits] if fold.method == "temperature" else logits


def _sigmoid(calibrator: Any, node: Node) -> Node:
    return node.affine(-float(calibrator.a_), -float(calibrator.b_)).apply(ops.SIGMOID)


def _isotonic(calibrator: Any, node: Node) -> Node:
    """A straight line from each of its points to the next."""
    xs, ys = calibrator.X_thresholds_.astype(float), calibrator.y_thresholds_.astype(float)
    if len(xs) == 1:
        return node.affine(0, ys[0])
    if calibrator.X_thresholds_.dtype == np.float32:
        node.graph.has_float32 = True
        node = node.apply(ops.FLOAT32)
    node = node.apply(ops.CLIP, xs[0], xs[-1])
    segment, slopes = node.search(xs[1:-1]), np.append(np.diff(ys) / np.diff(xs), np.nan)
    rise = node.plus(segment.take(xs), -1).combine(ops.MULTIPLY, segment.take(slopes))
    return rise.plus(segment.take(ys))
