"""A check that every request makes twice, so its microseconds count."""

import math

import numpy as np
from numpy.typing import NDArray


def all_finite(numbers: NDArray[np.float64]) -> bool:
    # A NaN or an infinity spoils the sum of squares, which is one call. So does a huge number.
    return math.isfinite(np.vdot(numbers, numbers)) or bool(np.isfinite(numbers).all())
