"""How high a ROC-AUC can be by chance alone, when the same customers recur across months."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.stats import rankdata

from failsoft_offline.evaluation.metrics import rows_by_month

_STANDARD_ERRORS = 1.96


def chance_roc_auc(
    labels: ArrayLike, scores: ArrayLike, months: ArrayLike, customers: ArrayLike
) -> float:
    """Return the top of the 95% range of `roc_auc` for scores unrelated to the labels.

    ROC-AUC minus 0.5 is a sum with one term per row. One customer's terms are not independent, so
    they are added up before they are squared: a cluster-robust variance. It costs one sort, where
    a bootstrap would cost a thousand passes. Some month must have both labels.
    """
    is_positive, values = np.asarray(labels, dtype=bool), np.asarray(scores, dtype=np.float64)
    mixed = [rows for rows in rows_by_month(months) if 0 < is_positive[rows].sum() < len(rows)]
    terms = np.zeros(len(values))
    for rows in mixed:
        ranks, own = rankdata(values[rows]), is_positive[rows]
        pairs = own.sum() * (~own).sum()
        terms[rows] = (own - own.mean()) * (ranks - ranks.mean()) / pairs / len(mixed)
    by_customer = np.bincount(pd.Series(customers).factorize()[0], terms)
    return 0.5 + _STANDARD_ERRORS * float(np.linalg.norm(by_customer))
