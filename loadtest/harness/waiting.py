"""Waiting for another process to reach a state."""

import time
from collections.abc import Callable

from failsoft.errors import FailsoftError


class LoadTestError(FailsoftError):
    """A measurement could not be taken."""


def wait_until(condition: Callable[[], object], what: str, seconds: float = 30) -> None:
    give_up = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > give_up:
            raise LoadTestError(f"Gave up after {seconds:g} s of waiting for {what}.")
        time.sleep(0.01)
