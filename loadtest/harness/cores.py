"""One core for the server under test, and another for Redis and the load."""

import os
import platform
import shutil
from dataclasses import dataclass

from loadtest.harness.waiting import LoadTestError


@dataclass(frozen=True)
class Cores:
    server: int
    load: int

    def for_server(self, *command: str) -> list[str]:
        return ["taskset", "--cpu-list", str(self.server), *command]

    def confine_load(self) -> None:
        """Keep this process, and whatever it starts without `for_server`, on the load's core."""
        os.sched_setaffinity(0, {self.load})


def pick_cores() -> Cores:
    """The first and the last core that this process may use."""
    if platform.system() != "Linux" or not (shutil.which("taskset") and shutil.which("wrk")):
        raise LoadTestError("The load tests need Linux, with taskset and wrk on PATH.")
    usable = sorted(os.sched_getaffinity(0))
    if len(usable) < 2:
        raise LoadTestError("The load tests need two cores, and may use only one.")
    return Cores(server=usable[0], load=usable[-1])
