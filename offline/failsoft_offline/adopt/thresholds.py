"""Chooses the score from which an answer's `decision` is true."""

import math
from pathlib import Path
from typing import Any, NamedTuple

from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV

from failsoft.model import repository
from failsoft.model.boosters import CatBoostModel, with_sklearn_interface
from failsoft.model.steps import is_frozen, steps_of
from failsoft_offline.adopt.errors import AdoptionError
from failsoft_offline.adopt.pipelines import classes_of
from failsoft_offline.adopt.positive_class import PositiveClass, own_pos_label

_ROUNDING = 1e-12
_CATBOOST_KEY = "binclass_probability_threshold"


class Threshold(NamedTuple):
    value: float | None
    notes: list[str]


def choose_threshold(
    pipeline: Any, given: float | None, positive: PositiveClass, model_dir: Path
) -> Threshold:
    """Use `given`, else the model's own. The last model's is not kept: its scores were others."""
    if given is not None:
        _check(given, classes_of(pipeline))
        return Threshold(given, [])
    own = _own_threshold(pipeline, positive)
    replaced = repository.last_published(model_dir)
    if own.value is None and replaced and replaced.threshold is not None:
        note = (
            f"The last model had the threshold {replaced.threshold:.6g} and this one has none, so "
            "answers lose `decision`. To keep it, adopt again with --threshold."
        )
        return Threshold(None, [*own.notes, note])
    return own


def _check(threshold: float, classes: list[Any] | None) -> None:
    if classes and len(classes) > 2:
        raise AdoptionError(
            f"--threshold is for two classes or a regressor, and this model has {len(classes)} "
            "classes. Leave it out."
        )
    if not (0 <= threshold <= 1 if classes else math.isfinite(threshold)):
        wanted = "a probability from 0 to 1" if classes else "a finite number"
        raise AdoptionError(f"--threshold is {threshold:g}. Give {wanted}.")


def _own_threshold(pipeline: Any, positive: PositiveClass) -> Threshold:
    """The threshold at which `decision` is true where the model predicts the positive class."""
    last = with_sklearn_interface(steps_of(pipeline, _without_search)[-1])
    if isinstance(last, FixedThresholdClassifier | TunedThresholdClassifierCV):
        if last.response_method == "decision_function":
            note = (
                "The model's own threshold is for its decision_function, and scores are "
                "probabilities. For `decision`, adopt again with --threshold."
            )
            return Threshold(None, [note])
        own = last.threshold if isinstance(last, FixedThresholdClassifier) else last.best_threshold_
        threshold = 0.5 if own == "auto" else float(own)
    elif isinstance(last, CatBoostModel) and _CATBOOST_KEY in last.booster.get_metadata():
        threshold = float(last.booster.get_metadata()[_CATBOOST_KEY])
    else:
        return Threshold(None, [])
    own_position = 0 if own_pos_label(last) == last.classes_[0] else 1
    # The other class is predicted only below the threshold, and not at it.
    return Threshold(
        threshold if own_position == positive.position else 1 - threshold + _ROUNDING, []
    )


def _without_search(step: Any) -> Any:
    """The estimator whose `predict` a search or a `FrozenEstimator` calls."""
    inner = step.estimator if is_frozen(step) else getattr(step, "best_estimator_", step)
    return step if inner is step else _without_search(inner)
