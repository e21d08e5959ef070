"""A policy as lookup tables, so that one array operation applies it to a whole batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from failsoft.core.columns import Columns, Floats, concatenate

TRY_SNAPSHOT, TRY_STALE, TRY_REDUCED, REJECT = 1, 2, 4, 8
KEEP_OUTDATED = 16
"""Use the store's outdated row, if the newer one cannot be used."""
IGNORE_LAG_BEFORE_REJECT = 32
"""Use a row that is past the limit on lag, if its request would otherwise be rejected."""
STEP_FLAGS = {
    "snapshot": TRY_SNAPSHOT,
    "stale": TRY_STALE,
    "reduced": TRY_REDUCED,
    "reject": REJECT,
}


@dataclass(frozen=True, eq=False)
class Plan:
    """The tables of one policy, or of all the policies that a batch's requests use."""

    steps: NDArray[np.uint8]
    """Sums of the flags above. Shape (n_policies, n_views, n_outcomes)."""
    fills: Columns
    """The last step's value for each stored feature. One row for each policy and outcome."""
    max_ages: Floats
    """In seconds. Shape (n_policies,)."""
    max_lags: Floats
    """In seconds. Shape (n_policies, n_views)."""

    @classmethod
    def stack(cls, plans: Sequence[Self]) -> Self:
        return cls(
            np.concatenate([plan.steps for plan in plans]),
            concatenate([plan.fills for plan in plans]),
            np.concatenate([plan.max_ages for plan in plans]),
            np.concatenate([plan.max_lags for plan in plans]),
        )
