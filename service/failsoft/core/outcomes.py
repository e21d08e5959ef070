"""What the store said about a row, and what stood in for it.

They are plain integers because NumPy compares those several times faster than enum members.
"""

from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

Outcome = Literal[
    "ok", "null", "not_found", "expired", "timeout", "circuit_open", "error", "outdated"
]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
OK, NULL, NOT_FOUND, EXPIRED, TIMEOUT, CIRCUIT_OPEN, ERROR, OUTDATED = range(len(OUTCOMES))

INJECTED = 8
"""Added to an outcome that a fault caused."""

Source = Literal["store", "request", "snapshot", "stale", "reduced", "fill"]
SOURCES: tuple[Source | None, ...] = (*get_args(Source), None)
STORE, REQUEST, SNAPSHOT, STALE, REDUCED, FILL, REJECTED = range(len(SOURCES))

Codes = NDArray[np.uint8]
"""Outcomes or sources. Shape (n_views, n_rows)."""

Mask = NDArray[np.bool_]
