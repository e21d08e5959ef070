"""Compare an arm's scores with the healthy scores of the same seed. Both have shape (n_rows,)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from failsoft.core.outcomes import Mask
from failsoft_offline.evaluation.bootstrap import weighted_means
from failsoft_offline.evaluation.metrics import Floats, Ranking, Weights, known_mean
from failsoft_offline.replay.source import Measure

TOP_SHARE = 0.2


class Measurement(NamedTuple):
    figures: dict[str, float]
    draws: dict[str, Floats]
    """For each figure that gets an interval, its bootstrap values. Shape (n_draws,)."""


class Labels(NamedTuple):
    """The labels, months and bootstrap weights of the test rows, or of the validation rows."""

    values: Floats
    months: NDArray[np.intp]
    weights: Weights


class RankingMetrics:
    """For a binary classifier. A row without a score goes to the bottom of the ranking."""

    def __init__(self, labels: Labels, healthy: Floats) -> None:
        self._labels, self._healthy = labels, healthy
        ranking = self._rank(healthy)
        self._draws = ranking.average_precisions(labels.weights)
        self._top = ranking.top(TOP_SHARE)
        self.healthy = {
            "ap": ranking.average_precision(),
            "roc_auc": ranking.roc_auc(),
            "mean_score": known_mean(healthy),
            "buy_rate": known_mean(labels.values),
            "top_fifth_buyers": float(self._top @ labels.values),
        }

    def loss(self, scores: Floats) -> Measurement:
        return self._loss(self._rank(scores))

    def all_figures(self, scores: Floats, failed: Mask) -> Measurement:
        labels, weights = self._labels.values, self._labels.weights
        ranking = self._rank(scores)
        figures, draws = self._loss(ranking)
        group, healthy_group = self._rank(scores, failed), self._rank(self._healthy, failed)
        draws["failed_ap_loss"] = healthy_group.average_precisions(weights)
        draws["failed_ap_loss"] -= group.average_precisions(weights)
        moved = ranking.top(TOP_SHARE) - self._top
        entered, left = np.maximum(moved, 0) * failed, np.maximum(-moved, 0) * failed
        is_block = failed.any() and np.ptp(scores[failed]) == 0
        figures |= {
            "roc_auc": ranking.roc_auc(),
            "mean_score": known_mean(scores),
            "failed_ap": group.average_precision(),
            "failed_true_ap": healthy_group.average_precision(),
            "failed_mean_score": known_mean(scores[failed]),
            "failed_buy_rate": known_mean(labels[failed]),
            "block_score": scores[failed][0] if is_block else np.nan,
            "block_rank": known_mean(ranking.places()[failed]) if is_block else np.nan,
            "failed_in_top_fifth": self._top[failed].sum(),
            "entered": entered.sum(),
            "left": left.sum(),
            "buyers_entered": entered @ labels,
            "buyers_left": left @ labels,
            "top_fifth_buyers_lost": -float(moved @ labels),
            "loss_of_failed_rows_alone": self.healthy["ap"] - self.ap_with(scores[failed], failed),
        }
        return Measurement(figures, draws)

    def ap_with(self, replacements: Floats | float, failed: Mask) -> float:
        """Compute the AP with these scores for the failed rows, and healthy ones for the rest."""
        scores = self._healthy.copy()
        scores[failed] = replacements
        return self._rank(scores).average_precision()

    def _loss(self, ranking: Ranking) -> Measurement:
        ap, draws = ranking.average_precision(), ranking.average_precisions(self._labels.weights)
        return Measurement(
            {"ap": ap, "loss": self.healthy["ap"] - ap}, {"loss": self._draws - draws}
        )

    def _rank(self, scores: Floats, among: Mask | None = None) -> Ranking:
        known = np.nan_to_num(scores, nan=-np.inf)
        return Ranking(self._labels.values, known, self._labels.months, among)


class ErrorMetrics:
    """For a regressor, or several classes.

    A row without a score counts as the wrong class, or as the mean of the healthy predictions.
    """

    def __init__(self, labels: Labels, healthy: Floats, measure: Measure) -> None:
        self._labels, self._measure, self._healthy = labels, measure, healthy
        self._power = 0.5 if measure == "rmse" else 1.0
        self._draws = weighted_means(self._errors(healthy), labels.weights) ** self._power
        self.healthy: dict[str, float] = {measure: self._error(healthy)}

    def loss(self, scores: Floats) -> Measurement:
        error = self._error(scores)
        draws = weighted_means(self._errors(scores), self._labels.weights) ** self._power
        figures = {self._measure: error, "loss": error - self.healthy[self._measure]}
        return Measurement(figures, {"loss": draws - self._draws})

    def all_figures(self, scores: Floats, failed: Mask) -> Measurement:
        measurement = self.loss(scores)
        measurement.figures[f"failed_{self._measure}"] = self._error(scores, failed)
        measurement.figures[f"failed_true_{self._measure}"] = self._error(self._healthy, failed)
        return measurement

    def _error(self, scores: Floats, among: Mask | slice = slice(None)) -> float:
        return float(known_mean(self._errors(scores)[among]) ** self._power)

    def _errors(self, scores: Floats) -> Floats:
        if self._measure == "rmse":
            return (np.nan_to_num(scores, nan=known_mean(self._healthy)) - self._labels.values) ** 2
        return np.asarray(scores != self._labels.values, dtype=np.float64)


Metrics = RankingMetrics | ErrorMetrics


def metrics_for(measure: Measure, labels: Labels, healthy: Floats) -> Metrics:
    if measure == "ap":
        return RankingMetrics(labels, healthy)
    return ErrorMetrics(labels, healthy, measure)
