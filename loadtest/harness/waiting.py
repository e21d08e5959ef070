"""Waiting for another process to reach a state."""

import time
from collections.abc import Callable

from loadtest.harness.errors import LoadTestError


def wait_until(condition: Callable[[], object], what: str, seconds: float = 30) -> None:
    """Poll `condition` until it is true. After `seconds`, raise a `LoadTestError` naming `what`."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise LoadTestError(f"Gave up after {seconds:g} s of waiting for {what}.")
        time.sleep(0.01)
