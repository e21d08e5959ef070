"""Finding infinities, which stand for corrupt values."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray


def all_finite(numbers: NDArray[np.float64]) -> bool:
    """Every request asks twice, so its microseconds count."""
    # A NaN or an infinity spoils the sum of squares, which is one call. So does a huge number.
    return math.isfinite(np.vdot(numbers, numbers)) or bool(np.isfinite(numbers).all())


def is_infinite(cells: NDArray[Any]) -> NDArray[np.bool_]:
    """`np.isinf` does not take text."""
    return np.asarray((cells == np.inf) | (cells == -np.inf))
