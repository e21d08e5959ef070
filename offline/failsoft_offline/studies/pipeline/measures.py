"""What a study judges a model by. For each of these, higher is better."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import r2_score

from failsoft_offline.evaluation.metrics import average_precision, roc_auc

Measure = Literal["ap", "roc_auc", "accuracy", "r2"]

NAMES: dict[Measure, str] = {"ap": "AP", "roc_auc": "ROC-AUC", "accuracy": "accuracy", "r2": "R²"}


def measure_for(classes: list[Any] | None) -> Measure:
    return "r2" if classes is None else "accuracy" if classes[2:] else "roc_auc"


def judge(
    measure: Measure,
    model: Any,
    inputs: Any,
    labels: NDArray[Any],
    months: NDArray[Any] | None,
    positive_index: int,
) -> float:
    if measure == "r2":
        return float(r2_score(labels, model.predict(inputs)))
    if measure == "accuracy":
        return float(np.mean(np.ravel(model.predict(inputs)) == labels))
    ranked_by = average_precision if measure == "ap" else roc_auc
    scores = scores_of(model, inputs, positive_index)
    return ranked_by(labels == model.classes_[positive_index], scores, months)


def scores_of(model: Any, inputs: Any, positive_index: int) -> NDArray[np.float64]:
    """What the service would answer for each row."""
    if not hasattr(model, "classes_"):
        return np.ravel(model.predict(inputs))
    chances: NDArray[np.float64] = model.predict_proba(inputs)
    return chances[:, positive_index] if chances.shape[1] == 2 else np.asarray(chances.max(axis=1))
