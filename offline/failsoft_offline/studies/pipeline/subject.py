"""What is studied: an unfitted pipeline, labelled rows, and how to split and score them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.metrics import r2_score
from sklearn.pipeline import Pipeline

from failsoft_offline.evaluation.metrics import Floats, average_precision, roc_auc
from failsoft_offline.studies.pipeline.folds import ByTime, Fold, Rows, Shuffled

Measure = Literal["ap", "roc_auc", "accuracy", "r2"]
"""For each of these, higher is better."""


@dataclass(frozen=True)
class Score:
    mean: float
    folds: list[float]
    """NaN for a fold whose labels are all alike, which the mean leaves out."""

    @classmethod
    def of(cls, folds: Sequence[float]) -> Score:
        return cls(float(pd.Series(folds, dtype=float).mean()), list(folds))


@dataclass(frozen=True)
class Subject:
    pipeline: Pipeline
    """As `seeded_pipeline` gives it."""
    inputs: pd.DataFrame
    labels: NDArray[Any]
    measure: Measure
    splitter: Shuffled | ByTime
    months: NDArray[Any] | None = None
    """If given, ranking metrics are computed within each month."""
    categorical: tuple[str, ...] = ()
    takes_array: bool = False
    positive_index: int = 1
    """As in the manifest."""
    source: str = "the rows"
    share: float = 1.0
    """The share of the source that was sampled."""

    @cached_property
    def folds(self) -> list[Fold]:
        return self.splitter.folds(self.all_rows)

    @property
    def all_rows(self) -> Rows:
        return np.arange(len(self.labels))

    def to_model_input(self, inputs: pd.DataFrame) -> Any:
        return inputs.to_numpy() if self.takes_array else inputs

    def inputs_at(self, rows: Rows) -> Any:
        return self.to_model_input(self.inputs.iloc[rows].reset_index(drop=True))

    def fit(self, pipeline: Pipeline, rows: Rows) -> Pipeline:
        return clone(pipeline).fit(self.inputs_at(rows), self.labels[rows])

    def evaluate(self, model: Any, rows: Rows, prepared: Any = None) -> float:
        """Compute the measure on `rows`. `prepared` replaces their inputs, if transformed."""
        inputs = self.inputs_at(rows) if prepared is None else prepared
        labels = self.labels[rows]
        if self.measure == "r2":
            return float(r2_score(labels, model.predict(inputs)))
        if self.measure == "accuracy":
            return float(np.mean(np.ravel(model.predict(inputs)) == labels))
        metric = average_precision if self.measure == "ap" else roc_auc
        is_positive = labels == model.classes_[self.positive_index]
        months = None if self.months is None else self.months[rows]
        return metric(is_positive, self.scores(model, inputs), months)

    def scores(self, model: Any, inputs: Any) -> Floats:
        """Compute the scores that the service would return. Shape (n_rows,)."""
        if not hasattr(model, "classes_"):
            return np.ravel(model.predict(inputs))
        chances: Floats = model.predict_proba(inputs)
        is_binary = chances.shape[1] == 2
        return chances[:, self.positive_index] if is_binary else np.asarray(chances.max(axis=1))

    def fit_and_evaluate(self, pipeline: Pipeline, fold: Fold) -> float:
        return self.evaluate(self.fit(pipeline, fold.train), fold.test)

    def cross_validate(self, pipeline: Pipeline, folds: Sequence[Fold] | None = None) -> Score:
        parts = self.folds if folds is None else folds
        return Score.of([self.fit_and_evaluate(pipeline, fold) for fold in parts])


def seeded_pipeline(estimator: Any) -> Pipeline:
    """Clone an estimator as an unfitted pipeline, seeded so that its fits are repeatable."""
    pipeline = clone(estimator if type(estimator) is Pipeline else Pipeline([("model", estimator)]))
    unseeded = [
        name
        for name, value in pipeline.get_params().items()
        if name.endswith("__random_state") and value is None
    ]
    return pipeline.set_params(memory=None, **dict.fromkeys(unseeded, 0))
