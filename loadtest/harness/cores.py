"""One core for the server under test, and another for Redis and the load."""

import os
import platform
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from loadtest.harness.errors import LoadTestError


@dataclass(frozen=True)
class Cores:
    server: int
    load: int
    wrapper: tuple[str, ...] = ()
    """A command that runs the server's command."""

    def on_server_core(self, *command: str) -> list[str]:
        """Return `command`, changed to run on the server's core."""
        return ["taskset", "--cpu-list", str(self.server), *self.wrapper, *command]

    def pin_to_load_core(self) -> None:
        """Pin this process to the load's core. Its child processes inherit that."""
        os.sched_setaffinity(0, {self.load})

    @contextmanager
    def using_server_core(self) -> Iterator[None]:
        """Move this thread to the server's core for the block. What it starts stays there."""
        before = os.sched_getaffinity(0)
        os.sched_setaffinity(0, {self.server})
        try:
            yield
        finally:
            os.sched_setaffinity(0, before)


def pick_cores() -> Cores:
    """Return the first and the last core that this process may use.

    Raises:
        LoadTestError: The machine lacks Linux, taskset, wrk or a second core.
    """
    if platform.system() != "Linux" or not (shutil.which("taskset") and shutil.which("wrk")):
        raise LoadTestError("The load tests need Linux, with taskset and wrk on PATH.")
    usable = sorted(os.sched_getaffinity(0))
    if len(usable) < 2:
        raise LoadTestError("The load tests need two cores, and may use only one.")
    return Cores(server=usable[0], load=usable[-1])
