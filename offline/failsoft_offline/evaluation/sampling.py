"""Which rows an experiment may use."""

from collections.abc import Iterable
from datetime import datetime, timedelta

import numpy as np
from numpy.typing import NDArray


def fixed_sample(count: int, most: int) -> NDArray[np.intp]:
    """Up to `most` positions, in order, and the same ones in every run."""
    return np.sort(np.random.default_rng(0).permutation(count)[:most])


def labelled_by(moment: datetime, cutoffs: Iterable[datetime], window: timedelta) -> list[datetime]:
    """The cutoffs whose labels were known at `moment`: February's 30 days reach into March."""
    return [each for each in cutoffs if each + window <= moment]
