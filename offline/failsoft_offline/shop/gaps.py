"""Who loses which feature views in each scenario, for training with gaps and for replays."""

import numpy as np
import pandas as pd

from failsoft.core.outcomes import Mask
from failsoft_offline.evaluation.train_options import GapScenario
from failsoft_offline.shop.features import CUTOFF

NEW_CUSTOMER_DAYS = 30
LOST_VIEWS: dict[GapScenario, tuple[str, ...]] = {
    "new": ("customer_activity", "customer_history"),
    "row": ("customer_activity", "customer_history"),
    "view": ("customer_history",),
}


def is_new(rows: pd.DataFrame) -> Mask:
    return (rows["tenure_days"] < NEW_CUSTOMER_DAYS).to_numpy(bool)


def who_fails(rows: pd.DataFrame, scenario: GapScenario, rate: float, seed: int) -> Mask:
    """Select the rows that fail: the new customers, or `rate` of each month's known ones.

    A month's draw depends on no other month. `row` and `view` draw the same customers, and a
    higher rate adds to those of a lower one.
    """
    if scenario == "new":
        return is_new(rows)
    failed = np.zeros(len(rows), dtype=bool)
    known = np.flatnonzero(~is_new(rows))
    months, cutoffs = pd.factorize(rows[CUTOFF].iloc[known])
    for month, cutoff in enumerate(cutoffs):
        random = np.random.default_rng([seed, cutoff.toordinal()])
        drawn = random.permutation(known[months == month])
        failed[drawn[: round(rate * len(drawn))]] = True
    return failed
