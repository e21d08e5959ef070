"""Who loses which feature views in each scenario, for training with gaps and for replays."""

from dataclasses import dataclass
from typing import Literal, Self, get_args

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from failsoft.core.fills import Fill
from failsoft.errors import SettingsError
from failsoft_offline.shop.features import CUTOFF

Scenario = Literal["new", "row", "view"]

NEW_CUSTOMER_DAYS = 30
LOST_VIEWS: dict[Scenario, tuple[str, ...]] = {
    "new": ("customer_activity", "customer_history"),
    "row": ("customer_activity", "customer_history"),
    "view": ("customer_history",),
}
TRAINING_FILLS = tuple(fill for fill in get_args(Fill) if fill != "constant")


@dataclass(frozen=True)
class Gaps:
    """How training rows are blanked, and then filled."""

    scenario: Scenario
    rate: float
    """A fraction. `new` has no use for it."""
    fill: Fill

    @classmethod
    def parse(cls, gaps: str | None, fill: str | None) -> Self | None:
        """From `--gaps` and `--fill`, or None if neither was given."""
        if gaps is None and fill is None:
            return None
        scenario, _, rate = (gaps or "").partition(":")
        try:
            share = float(rate.removesuffix("%") or 0) / (100 if rate.endswith("%") else 1)
            if fill in TRAINING_FILLS and (0 < share < 1 or scenario == "new"):
                return msgspec.convert({"scenario": scenario, "rate": share, "fill": fill}, cls)
        except ValueError, msgspec.ValidationError:
            pass
        raise SettingsError(
            "Training with gaps needs --gaps new, row:RATE or view:RATE, with a rate such as 0.2 "
            f"or 20%, and --fill with one of {', '.join(TRAINING_FILLS)}."
        )


def is_new(rows: pd.DataFrame) -> NDArray[np.bool_]:
    return (rows["tenure_days"] < NEW_CUSTOMER_DAYS).to_numpy(bool)


def who_fails(rows: pd.DataFrame, scenario: Scenario, rate: float, seed: int) -> NDArray[np.bool_]:
    """The new customers, or `rate` of each month's known customers.

    A month's draw depends on no other month. `row` and `view` draw the same customers, and a
    higher rate adds to those of a lower one.
    """
    if scenario == "new":
        return is_new(rows)
    failed = np.zeros(len(rows), dtype=bool)
    known = np.flatnonzero(~is_new(rows))
    months, cutoffs = pd.factorize(rows[CUTOFF].iloc[known])
    for month, cutoff in enumerate(cutoffs):
        drawn = np.random.default_rng([seed, cutoff.toordinal()]).permutation(
            known[months == month]
        )
        failed[drawn[: round(rate * len(drawn))]] = True
    return failed
