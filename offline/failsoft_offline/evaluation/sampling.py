"""Which rows an experiment may use."""

from collections.abc import Iterable
from datetime import datetime, timedelta

import numpy as np
from numpy.typing import NDArray


def fixed_sample(count: int, most: int) -> NDArray[np.intp]:
    """Pick up to `most` of `count` positions, sorted. Every run picks the same ones."""
    return np.sort(np.random.default_rng(0).permutation(count)[:most])


def labelled_by(moment: datetime, cutoffs: Iterable[datetime], window: timedelta) -> list[datetime]:
    """Keep the cutoffs whose label window had ended by `moment`."""
    return [each for each in cutoffs if each + window <= moment]
