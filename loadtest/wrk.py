"""Closed-loop load from wrk: each connection sends again as soon as it has its answer."""

import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from itertools import cycle, islice, repeat
from pathlib import Path
from statistics import median

import msgspec

from loadtest.audit import is_right, rows_of
from loadtest.scenarios import Request, Scenario
from loadtest.servers import Server
from loadtest.waiting import LoadTestError
from loadtest.workload import Workload

_SCRIPT = Path(__file__).with_suffix(".lua")
_WARM_UP_SECONDS = 1


class Run(msgspec.Struct):
    """The counts are of requests."""

    seconds: float
    """Up to the last answer, so that a slow server is not charged for work cut off at the end."""
    sent: int
    answered: int
    failed: int
    median_ms: float
    wrong: int = 0
    degraded: int = 0
    busy: float = 0
    """The share of its core that the server used. Well under 1, it was waiting for the load."""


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

    @property
    def busy(self) -> float:
        return median(run.busy for run in self.each)

    def total(self, count: str) -> int:
        return sum(getattr(run, count) for run in self.each)


@dataclass(frozen=True)
class Wrk:
    workload: Workload
    scenario: Scenario
    requests: list[Request]
    requests_file: Path

    def run(
        self, server: Server, seconds: int, beside: AbstractContextManager[None] | None = None
    ) -> Run:
        """`beside` is other work for the server, which lasts as long as the load does."""
        command = ["wrk", "-t1", f"-c{self.scenario.connections}", f"-d{seconds}s", "--timeout=60s"]
        command += ["-s", str(_SCRIPT), server.url, "--", str(self.requests_file)]
        with tempfile.NamedTemporaryFile() as answers:
            cpu_before = server.cpu_seconds()
            with beside or nullcontext():
                done = subprocess.run([*command, answers.name], capture_output=True, text=True)
            busy = (server.cpu_seconds() - cpu_before) / seconds
            if done.returncode or done.stderr:
                raise LoadTestError(f"wrk failed: {done.stderr}")
            run = msgspec.json.decode(done.stdout.splitlines()[-1], type=Run)
            if not run.answered:
                raise LoadTestError(f"No request succeeded in {seconds} s; {run.failed} failed.")
            run.busy = busy
            if server.gives_scores:
                self._check(run, Counter(answers))
        server.wait_until_idle()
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

    def _check(self, run: Run, bodies: Counter[bytes]) -> None:
        """wrk does not say which request an answer is to, so its ids must be those of one sent."""
        sent = Counter(tuple(request.ids) for request in islice(cycle(self.requests), run.sent))
        right = 0
        for body, count in bodies.items():
            rows = rows_of(body)
            ids = tuple(row[self.workload.record.id_field] for row in rows)
            sent[ids] -= count
            if sent[ids] >= 0 and all(map(is_right, rows, ids, repeat(self.workload))):
                right += count
            run.degraded += count * any(row.get("degraded") for row in rows)
        run.wrong = run.answered - right


@contextmanager
def wrk_for(workload: Workload, scenario: Scenario) -> Iterator[Wrk]:
    requests = scenario.requests(workload.record)
    with tempfile.NamedTemporaryFile() as file:
        file.writelines(b"%d\n%s" % (len(each.message), each.message) for each in requests)
        file.flush()
        yield Wrk(workload, scenario, requests, Path(file.name))
