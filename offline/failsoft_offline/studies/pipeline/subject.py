"""What is studied: an unfitted pipeline, labelled rows, and the way to fold them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from failsoft_offline.studies.pipeline.folds import Fold, Folding, Rows
from failsoft_offline.studies.pipeline.measures import Measure, judge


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
    """As `for_study` gives it."""
    inputs: pd.DataFrame
    labels: NDArray[Any]
    measure: Measure
    folding: Folding
    months: NDArray[Any] | None = None
    """Rankings are judged within each."""
    categorical: tuple[str, ...] = ()
    takes_array: bool = False
    positive_index: int = 1
    """As in the manifest."""
    source: str = "the rows"
    share: float = 1.0
    """Of the source, where a sample stands for it."""

    @cached_property
    def folds(self) -> list[Fold]:
        """Of all the rows."""
        return self.folding.folds(self.all_rows)

    @property
    def all_rows(self) -> Rows:
        return np.arange(len(self.labels))

    def as_taken(self, inputs: pd.DataFrame) -> Any:
        return inputs.to_numpy() if self.takes_array else inputs

    def at(self, rows: Rows) -> Any:
        return self.as_taken(self.inputs.iloc[rows].reset_index(drop=True))

    def fit(self, pipeline: Pipeline, rows: Rows) -> Pipeline:
        return clone(pipeline).fit(self.at(rows), self.labels[rows])

    def judge(self, model: Any, rows: Rows, prepared: Any = None) -> float:
        """`prepared` is the rows after the steps that come before `model`, if any do."""
        inputs = self.at(rows) if prepared is None else prepared
        months = None if self.months is None else self.months[rows]
        return judge(self.measure, model, inputs, self.labels[rows], months, self.positive_index)

    def cross_validate(self, pipeline: Pipeline, folds: Sequence[Fold] | None = None) -> Score:
        parts = self.folds if folds is None else folds
        return Score.of([self.judge(self.fit(pipeline, train), test) for train, test in parts])


def for_study(estimator: Any) -> Pipeline:
    """An unfitted pipeline that is seeded, so that no difference between two fits is luck."""
    pipeline = clone(estimator if type(estimator) is Pipeline else Pipeline([("model", estimator)]))
    unseeded = [
        name
        for name, value in pipeline.get_params().items()
        if name.endswith("__random_state") and value is None
    ]
    return pipeline.set_params(memory=None, **dict.fromkeys(unseeded, 0))
