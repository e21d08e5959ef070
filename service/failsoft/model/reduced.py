"""The steps of a reduced model that scikit-learn lacks. Stored models refer to them by name."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.metaestimators import available_if

from failsoft.core.cells import seconds_of
from failsoft.core.columns import Floats


@dataclass(eq=False)
class ScoreRegressor(BaseEstimator):  # type: ignore[misc]
    """Predicts another model's scores. It has `predict_proba` only if that is a classifier."""

    regressors: list[Any]
    """Fitted. With two classes, one for the second class; with more, one for each class."""
    lowest: float
    highest: float
    """The regressors' outputs are clipped to the range of the other model's scores."""
    classes_: NDArray[Any] | None
    """None for a regressor."""

    @available_if(lambda self: self.classes_ is not None)  # type: ignore[untyped-decorator]
    def predict_proba(self, rows: Any) -> Floats:
        """Shape (n_rows, n_classes). Each row sums to 1."""
        scores = self.clipped(rows)
        if len(self.regressors) == 1:
            return np.hstack([1 - scores, scores])
        return np.asarray(scores / scores.sum(axis=1, keepdims=True))

    @available_if(lambda self: self.classes_ is None)  # type: ignore[untyped-decorator]
    def predict(self, rows: Any) -> Floats:
        return self.clipped(rows)[:, 0]

    def fit(self, rows: Any, scores: Any) -> None:
        """A pipeline predicts only if its last step has this method."""
        raise TypeError("A ScoreRegressor is built from fitted regressors.")

    def clipped(self, rows: Any) -> Floats:
        """Shape (n_rows, n_regressors)."""
        scores = np.column_stack([each.predict(rows) for each in self.regressors])
        return np.asarray(scores.clip(self.lowest, self.highest))


def as_seconds(times: Any) -> Floats:
    """Convert columns of timestamps to seconds since 1970."""
    return np.column_stack([seconds_of(column) for _, column in pd.DataFrame(times).items()])
