"""What one seed's scores say about an arm, beside the healthy scores of the same seed."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from failsoft.core.outcomes import Mask
from failsoft_offline.evaluation.bootstrap import weighted_means
from failsoft_offline.evaluation.metrics import Floats, Ranking, Weights
from failsoft_offline.replay.source import Measure

TOP_SHARE = 0.2


class Verdict(NamedTuple):
    figures: dict[str, float]
    draws: dict[str, Floats]
    """The figures that get an interval, in each bootstrap draw."""


class Labels(NamedTuple):
    """Of the rows of one part."""

    labels: Floats
    months: NDArray[np.intp]
    weights: Weights


class RankingMetrics:
    """For a binary classifier. A row without a score goes to the bottom of the ranking."""

    def __init__(self, truth: Labels, healthy: Floats) -> None:
        self._truth, self._healthy = truth, healthy
        ranking = self._rank(healthy)
        self._draws = ranking.average_precisions(truth.weights)
        self._top = ranking.top(TOP_SHARE)
        self.healthy = {
            "ap": ranking.average_precision(),
            "roc_auc": ranking.roc_auc(),
            "mean_score": _mean(healthy),
            "buy_rate": _mean(truth.labels),
            "top_fifth_buyers": float(self._top @ truth.labels),
        }

    def loss(self, scores: Floats) -> Verdict:
        return self._loss(self._rank(scores))

    def in_full(self, scores: Floats, failed: Mask) -> Verdict:
        labels, weights = self._truth.labels, self._truth.weights
        ranking = self._rank(scores)
        figures, draws = self._loss(ranking)
        group, true_group = self._rank(scores, failed), self._rank(self._healthy, failed)
        draws["failed_ap_loss"] = true_group.average_precisions(weights)
        draws["failed_ap_loss"] -= group.average_precisions(weights)
        moved = ranking.top(TOP_SHARE) - self._top
        entered, left = np.maximum(moved, 0) * failed, np.maximum(-moved, 0) * failed
        is_block = failed.any() and np.ptp(scores[failed]) == 0
        figures |= {
            "roc_auc": ranking.roc_auc(),
            "mean_score": _mean(scores),
            "failed_ap": group.average_precision(),
            "failed_true_ap": true_group.average_precision(),
            "failed_mean_score": _mean(scores[failed]),
            "failed_buy_rate": _mean(labels[failed]),
            "block_score": scores[failed][0] if is_block else np.nan,
            "block_rank": _mean(ranking.places()[failed]) if is_block else np.nan,
            "failed_in_top_fifth": self._top[failed].sum(),
            "entered": entered.sum(),
            "left": left.sum(),
            "buyers_entered": entered @ labels,
            "buyers_left": left @ labels,
            "top_fifth_buyers_lost": -float(moved @ labels),
            "loss_of_failed_rows_alone": self.healthy["ap"] - self.ap_with(scores[failed], failed),
        }
        return Verdict(figures, draws)

    def ap_with(self, stand_ins: Floats | float, failed: Mask) -> float:
        """The AP if these scores stood in for the failed rows, and all others were healthy."""
        scores = self._healthy.copy()
        scores[failed] = stand_ins
        return self._rank(scores).average_precision()

    def _loss(self, ranking: Ranking) -> Verdict:
        ap, draws = ranking.average_precision(), ranking.average_precisions(self._truth.weights)
        return Verdict({"ap": ap, "loss": self.healthy["ap"] - ap}, {"loss": self._draws - draws})

    def _rank(self, scores: Floats, among: Mask | None = None) -> Ranking:
        known = np.nan_to_num(scores, nan=-np.inf)
        return Ranking(self._truth.labels, known, self._truth.months, among)


class ErrorJudge:
    """For a regressor, or several classes.

    A row without a score counts as the wrong class, or as the mean of the healthy predictions.
    """

    def __init__(self, truth: Labels, healthy: Floats, measure: Measure) -> None:
        self._truth, self._measure, self._healthy = truth, measure, healthy
        self._power = 0.5 if measure == "rmse" else 1.0
        self._draws = weighted_means(self._errors(healthy), truth.weights) ** self._power
        self.healthy: dict[str, float] = {measure: self._error(healthy)}

    def loss(self, scores: Floats) -> Verdict:
        error = self._error(scores)
        draws = weighted_means(self._errors(scores), self._truth.weights) ** self._power
        figures = {self._measure: error, "loss": error - self.healthy[self._measure]}
        return Verdict(figures, {"loss": draws - self._draws})

    def in_full(self, scores: Floats, failed: Mask) -> Verdict:
        verdict = self.loss(scores)
        verdict.figures[f"failed_{self._measure}"] = self._error(scores, failed)
        verdict.figures[f"failed_true_{self._measure}"] = self._error(self._healthy, failed)
        return verdict

    def _error(self, scores: Floats, among: Mask | slice = slice(None)) -> float:
        return float(_mean(self._errors(scores)[among]) ** self._power)

    def _errors(self, scores: Floats) -> Floats:
        if self._measure == "rmse":
            return (np.nan_to_num(scores, nan=_mean(self._healthy)) - self._truth.labels) ** 2
        return np.asarray(scores != self._truth.labels, dtype=np.float64)


Metrics = RankingMetrics | ErrorJudge


def judge_for(measure: Measure, truth: Labels, healthy: Floats) -> Metrics:
    return (
        RankingMetrics(truth, healthy) if measure == "ap" else ErrorJudge(truth, healthy, measure)
    )


def _mean(values: Floats) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else np.nan
