"""Ranking metrics, computed within each month and then averaged over the months."""

from typing import NamedTuple

import numba
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from failsoft.core.outcomes import Mask

Floats = NDArray[np.float64]
Weights = NDArray[np.uint8]
"""How often each row occurs in each bootstrap draw. Shape (n_rows, n_draws)."""


def average_precision(
    labels: ArrayLike, scores: ArrayLike, months: ArrayLike | None = None
) -> float:
    return Ranking(labels, scores, months).average_precision()


def roc_auc(labels: ArrayLike, scores: ArrayLike, months: ArrayLike | None = None) -> float:
    return Ranking(labels, scores, months).roc_auc()


def known_mean(values: ArrayLike) -> float:
    """Average the values that are not NaN. NaN if there are none."""
    known = np.asarray(values)[~np.isnan(values)]
    return float(known.mean()) if len(known) else np.nan


def rows_by_month(months: ArrayLike) -> list[NDArray[np.intp]]:
    codes, distinct = pd.factorize(pd.Series(months), sort=True)
    return [np.flatnonzero(codes == code) for code in range(len(distinct))]


class _Month(NamedTuple):
    rows: NDArray[np.intp]
    """Highest score first."""
    ends: NDArray[np.intp]
    """Where each run of tied scores ends."""


class Ranking:
    """Rows sorted by score within each month, once for all metrics.

    Every argument has shape (n_rows,). A month with only one label is left out of the averages,
    which are NaN if no month remains.
    """

    def __init__(
        self,
        labels: ArrayLike,
        scores: ArrayLike,
        months: ArrayLike | None = None,
        among: Mask | None = None,
    ) -> None:
        """Without `months`, all rows form one group. `among` selects the rows to rank."""
        self._labels = np.array(labels, dtype=bool)
        values = np.asarray(scores, dtype=np.float64)
        self._months = []
        for month in [np.arange(len(values))] if months is None else rows_by_month(months):
            rows = month if among is None else month[among[month]]
            if len(rows):
                rows = rows[np.argsort(-values[rows])]
                steps = np.flatnonzero(values[rows[1:]] != values[rows[:-1]])
                self._months.append(_Month(rows, np.append(steps + 1, len(rows))))
        self._mixed = [each for each in self._months if 0 < self._positives(each) < len(each.rows)]

    def average_precision(self) -> float:
        once = np.ones((len(self._labels), 1), dtype=np.uint8)
        return known_mean([_average_precisions(self._labels, *it, once)[0] for it in self._mixed])

    def average_precisions(self, weights: Weights) -> Floats:
        """The AP of each draw. NaN for a draw that leaves some month without a positive row."""
        months = [each for each in self._months if self._positives(each) < len(each.rows)]
        if not months:
            return np.full(weights.shape[1], np.nan)
        by_month = [_average_precisions(self._labels, *month, weights) for month in months]
        return np.asarray(np.mean(by_month, axis=0))

    def roc_auc(self) -> float:
        return known_mean([self._roc_auc(month) for month in self._mixed])

    def places(self) -> Floats:
        """Each row's place in its month, from 0 (the top) to 1. Ties share their average."""
        places = np.full(len(self._labels), np.nan)
        for month in self._months:
            places[month.rows] = _ranks(month) / max(1, len(month.rows) - 1)
        return places

    def top(self, share: float) -> Floats:
        """1 for a row in the top `share` of its month, else 0. Ties share the places left."""
        inside = np.zeros(len(self._labels))
        for rows, ends in self._months:
            sizes = np.diff(ends, prepend=0)
            room = round(share * len(rows)) - (ends - sizes)
            inside[rows] = np.repeat(np.clip(room / sizes, 0, 1), sizes)
        return inside

    def _positives(self, month: _Month) -> int:
        return int(np.count_nonzero(self._labels[month.rows]))

    def _roc_auc(self, month: _Month) -> float:
        positive = self._positives(month)
        negatives_above = _ranks(month)[self._labels[month.rows]].mean() - (positive - 1) / 2
        return float(1 - negatives_above / (len(month.rows) - positive))


def _ranks(month: _Month) -> Floats:
    sizes = np.diff(month.ends, prepend=0)
    return np.repeat(month.ends - (sizes + 1) / 2, sizes)


@numba.njit(error_model="numpy")
def _average_precisions(
    labels: Mask, rows: NDArray[np.intp], ends: NDArray[np.intp], weights: Weights
) -> Floats:
    """One pass down the ranking for all draws at once, in inner loops that vectorize."""
    draws = weights.shape[1]
    others = np.zeros(draws, np.int32)
    found = np.zeros(draws, np.int32)
    credited = np.zeros(draws, np.int32)
    total = np.zeros(draws)
    start = 0
    for end in ends:
        has_positive = False
        for row in rows[start:end]:
            counts = found if labels[row] else others
            has_positive |= labels[row]
            for draw in range(draws):
                counts[draw] += weights[row, draw]
        if has_positive:
            for draw in range(draws):
                precision = found[draw] / max(1.0, float(found[draw]) + others[draw])
                total[draw] += precision * (found[draw] - credited[draw])
                credited[draw] = found[draw]
        start = end
    for draw in range(draws):
        total[draw] /= found[draw]
    return total
