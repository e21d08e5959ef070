"""How well scores rank: computed within each month, then averaged over the months."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.metrics import average_precision_score, roc_auc_score


def average_precision(labels: ArrayLike, scores: ArrayLike, months: ArrayLike) -> float:
    return _mean_by_month(average_precision_score, labels, scores, months)


def roc_auc(labels: ArrayLike, scores: ArrayLike, months: ArrayLike) -> float:
    return _mean_by_month(roc_auc_score, labels, scores, months)


def _mean_by_month(
    measure: Callable[..., float], labels: ArrayLike, scores: ArrayLike, months: ArrayLike
) -> float:
    """A month in which all labels are alike has no ranking to judge. NaN if every month is so."""
    rows = pd.DataFrame({"label": labels, "score": scores, "month": months})
    figures = [
        measure(month["label"], month["score"])
        for _, month in rows.groupby("month")
        if month["label"].nunique() > 1
    ]
    return float(np.mean(figures)) if figures else np.nan
