"""Closed-loop load from wrk: each connection sends again as soon as it has its answer."""

import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import msgspec

from loadtest.scenarios import Scenario
from loadtest.servers import Server
from loadtest.waiting import LoadTestError
from loadtest.workload import Workload

_SCRIPT = Path(__file__).with_suffix(".lua")
_WARM_UP_SECONDS = 1


class Run(msgspec.Struct, frozen=True):
    """The counts are of requests."""

    seconds: float
    """Up to the last answer, so that a slow server is not charged for work cut off at the end."""
    answered: int
    failed: int
    wrong: int
    degraded: int
    median_ms: float


@dataclass(frozen=True)
class Runs:
    """One server's runs of one scenario."""

    scenario: Scenario
    each: list[Run]

    @property
    def rates(self) -> list[float]:
        """Rows a second."""
        return [run.answered * self.scenario.rows / run.seconds for run in self.each]

    @property
    def rate(self) -> float:
        return median(self.rates)

    @property
    def median_ms(self) -> float:
        return median(run.median_ms for run in self.each)

    def total(self, count: str) -> int:
        return sum(getattr(run, count) for run in self.each)


@dataclass(frozen=True)
class Wrk:
    scenario: Scenario
    id_field: str
    requests_file: Path
    scores_file: Path

    def run(self, server: Server, seconds: int) -> Run:
        command = ["wrk", "-t1", f"-c{self.scenario.connections}", f"-d{seconds}s", "--timeout=60s"]
        command += ["-s", str(_SCRIPT), server.url, "--", str(self.requests_file)]
        if server.gives_scores:
            command += [str(self.scores_file), self.id_field]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode or done.stderr:
            raise LoadTestError(f"wrk failed: {done.stderr}")
        server.wait_until_idle()
        run = msgspec.json.decode(done.stdout.splitlines()[-1], type=Run)
        if not run.answered:
            raise LoadTestError(f"No request succeeded in {seconds} s, and {run.failed} failed.")
        return run

    def take_turns(
        self, servers: Mapping[str, Server], seconds: int, rounds: int
    ) -> dict[str, Runs]:
        """Go round the servers, so that a slow spell of the machine falls on all of them."""
        for server in servers.values():
            self.run(server, _WARM_UP_SECONDS)
        runs = {name: Runs(self.scenario, []) for name in servers}
        for _ in range(rounds):
            for name, server in servers.items():
                runs[name].each.append(self.run(server, seconds))
        return runs


@contextmanager
def wrk_for(workload: Workload, scenario: Scenario) -> Iterator[Wrk]:
    with tempfile.TemporaryDirectory(prefix="failsoft-wrk-") as scratch:
        wrk = Wrk(
            scenario, workload.record.id_field, Path(scratch, "requests"), Path(scratch, "scores")
        )
        with wrk.requests_file.open("wb") as file:
            for request in scenario.requests(workload.record):
                file.write(b"%d %s\n" % (len(request.message), ",".join(request.ids).encode()))
                file.write(request.message)
        scores = workload.scores[workload.current_model]
        wrk.scores_file.write_text("".join(f"{score!r} {id_}\n" for id_, score in scores.items()))
        yield wrk
