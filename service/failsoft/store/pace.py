"""Sizes a store's round trips from how long the earlier ones took."""

import math

_SHARE_OF_SPARE_TIME = 1 / 3
"""How much a round trip may use of the time that one row leaves of the deadline."""


class Pace:
    """It starts with one row, since nothing is known yet of the store."""

    def __init__(self, deadline_seconds: float, most_rows: int) -> None:
        self.rows = 1
        """How many the next round trip may read."""
        self._deadline, self._most_rows = deadline_seconds, most_rows
        self._shortest = 0.0

    def record(self, rows: int, seconds: float) -> None:
        """Note a round trip that gave an answer, or ran out of time."""
        # Distance costs the same for any number of rows, so smaller round trips cannot save it.
        self._shortest = min(seconds, self._deadline if rows == 1 else self._shortest)
        target = self._shortest + (self._deadline - self._shortest) * _SHARE_OF_SPARE_TIME
        # This counts the fixed cost once for each row, so growing never overshoots the target.
        fitting = math.ceil(min(self._most_rows, rows * target / max(seconds, 1e-6)))
        self.rows = fitting if seconds > target else max(self.rows, fitting)
