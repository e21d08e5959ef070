"""The steps of a fitted pipeline, without the wrappers around them."""

from collections.abc import Callable
from typing import Any

from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline


def is_frozen(step: Any) -> bool:
    """By name, since scikit-learn 1.5 lacks the class."""
    return type(step).__name__ == "FrozenEstimator"


def winner(pipeline: Any) -> Any:
    """Without a search or a decision threshold around it: neither changes the scores."""
    if isinstance(pipeline, FixedThresholdClassifier | TunedThresholdClassifierCV):
        return winner(getattr(pipeline, "estimator_", pipeline.estimator))
    return getattr(pipeline, "best_estimator_", pipeline)


def _wrapped(step: Any) -> Any:
    """The estimator, fitted if there is one, that a wrapper hands its columns to unchanged."""
    match step:
        case CalibratedClassifierCV(calibrated_classifiers_=[fold, *_]):
            return _wrapped(fold.estimator)
        case TransformedTargetRegressor():
            return _wrapped(getattr(step, "regressor_", step.regressor))
    if is_frozen(step) or isinstance(step, CalibratedClassifierCV):
        return _wrapped(step.estimator)
    return step if winner(step) is step else _wrapped(winner(step))


def last_step(pipeline: Any) -> Any:
    """The estimator that gives the scores."""
    return steps_of(pipeline, winner)[-1]


def steps_of(pipeline: Any, unwrap: Callable[[Any], Any] = _wrapped) -> list[Any]:
    """Flat, and without the steps that do nothing."""
    pipeline = unwrap(pipeline)
    if not isinstance(pipeline, Pipeline):
        return [pipeline]
    steps = [step for _, step in pipeline.steps if step not in (None, "passthrough")]
    return [inner for step in steps for inner in steps_of(step, unwrap)] or [pipeline]
