"""Paired bootstrap intervals. All candidates use the same draws, so shared noise cancels."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from failsoft_offline.evaluation.metrics import Floats, Weights, rows_by_month

DRAWS = 1000


class Interval(NamedTuple):
    low: float
    high: float

    @property
    def excludes_zero(self) -> bool:
        """Whether the difference is measurable."""
        return self.low > 0 or self.high < 0


def draw_weights(months: ArrayLike, draws: int = DRAWS, seed: int = 0) -> Weights:
    """Resample the rows of each month with replacement. `months` has shape (n_rows,)."""
    random = np.random.default_rng(seed)
    groups = rows_by_month(months)
    weights = np.empty((draws, sum(map(len, groups))), dtype=np.uint8)
    for counts in weights:
        for rows in groups:
            drawn = random.integers(len(rows), size=len(rows))
            counts[rows] = np.bincount(drawn, minlength=len(rows))
    return np.ascontiguousarray(weights.T)


def weighted_means(values: Floats, weights: Weights) -> Floats:
    """Average `values` of shape (n_rows,) in each draw. The result has shape (n_draws,)."""
    # Unlike a matrix product, einsum makes no copy of the weights as floats.
    means: Floats = np.einsum("r,rd->d", values, weights) / len(values)
    return means


def interval(differences: ArrayLike) -> Interval | None:
    """Return the middle 95% of `differences`, which has shape (n_draws,).

    None means undefined, because a draw had no positive row. It does not mean no difference.
    """
    drawn = np.asarray(differences, dtype=np.float64)
    if np.isnan(drawn).any():
        return None
    return Interval(*np.percentile(drawn, [2.5, 97.5]).tolist())
