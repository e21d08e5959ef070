"""Closed-loop load from wrk: each connection sends again as soon as it has its answer."""

import os
import random
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from itertools import accumulate, cycle, islice
from operator import itemgetter
from pathlib import Path
from statistics import median

import msgspec

from loadtest.harness.dialects import Dialect
from loadtest.harness.scenarios import Scenario
from loadtest.harness.servers import Server
from loadtest.harness.waiting import LoadTestError

_LUA = Path(__file__).with_suffix(".lua")
_WARM_UP_SECONDS = 1
_SLOWEST_ANSWER_SECONDS = 8
"""A run that ends before its first answer is repeated at twice the length, up to this."""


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
class _Script:
    """A scenario's requests in one dialect, and the file from which wrk sends them."""

    ids: list[tuple[str, ...]]
    file: Path
    offsets: list[int]
    """Where each request begins in the file."""


class Wrk:
    def __init__(self, scenario: Scenario, scratch: Path, answers: Path) -> None:
        self._scenario, self._scratch, self._answers = scenario, scratch, answers
        self._scripts: dict[Dialect, _Script] = {}
        self._random = random.Random(0)

    def run(
        self, server: Server, seconds: int, beside: AbstractContextManager[None] | None = None
    ) -> Run:
        """`beside` is other work for the server, which lasts as long as the load does."""
        script = self._script_in(server.dialect)
        # Short runs from the same start would ask for the same few ids every time.
        skipped = self._random.randrange(len(script.ids))
        command = ["wrk", "-t1", f"-c{self._scenario.connections}", f"-d{seconds}s"]
        command += ["--timeout=60s", "-s", str(_LUA), server.url]
        command += ["--", str(script.file), str(self._answers), str(script.offsets[skipped])]
        cpu_before = server.cpu_seconds()
        with beside or nullcontext():
            done = subprocess.run(command, capture_output=True, text=True)
        busy = (server.cpu_seconds() - cpu_before) / seconds
        if done.returncode or done.stderr:
            raise LoadTestError(f"wrk failed: {done.stderr}")
        run = msgspec.json.decode(done.stdout.splitlines()[-1], type=Run)
        if not (run.answered or run.failed or beside) and seconds < _SLOWEST_ANSWER_SECONDS:
            server.wait_until_idle()
            return self.run(server, 2 * seconds)
        if not run.answered:
            raise LoadTestError(f"No request succeeded in {seconds} s; {run.failed} failed.")
        run.busy = busy
        if server.is_checked:
            sent = Counter(islice(cycle(script.ids), skipped, skipped + run.sent))
            with self._answers.open("rb") as bodies:
                _check(run, server.dialect, sent, Counter(islice(bodies, run.answered)))
        server.wait_until_idle()
        return run

    def take_turns(
        self, servers: Mapping[str, Server], seconds: int, rounds: int, *, warm_up: bool = True
    ) -> dict[str, Runs]:
        """Go round the servers, so that a slow spell of the machine falls on all of them."""
        for server in servers.values() if warm_up else ():
            self.run(server, _WARM_UP_SECONDS)
        runs = {name: Runs(self._scenario, []) for name in servers}
        for _ in range(rounds):
            for name, server in servers.items():
                runs[name].each.append(self.run(server, seconds))
        return runs

    def _script_in(self, dialect: Dialect) -> _Script:
        if dialect not in self._scripts:
            requests = dialect.requests(self._scenario)
            file = self._scratch / f"requests-{len(self._scripts)}"
            entries = [b"%d\n%s" % (len(each.message), each.message) for each in requests]
            file.write_bytes(b"".join(entries))
            offsets = list(accumulate(map(len, entries), initial=0))
            self._scripts[dialect] = _Script([tuple(each.ids) for each in requests], file, offsets)
        return self._scripts[dialect]


@contextmanager
def wrk_for(scenario: Scenario) -> Iterator[Wrk]:
    with (
        tempfile.TemporaryDirectory(prefix="failsoft-loadtest-") as scratch,
        tempfile.TemporaryFile("r", dir="/dev/shm") as answers,  # No disk may slow the load.
    ):
        yield Wrk(scenario, Path(scratch), Path(f"/proc/{os.getpid()}/fd/{answers.fileno()}"))


def _check(
    run: Run, dialect: Dialect, sent: Counter[tuple[str, ...]], bodies: Counter[bytes]
) -> None:
    """wrk does not say which request an answer is to, so its ids must be those of one sent."""
    right, id_of = 0, itemgetter(dialect.id_field)
    for body, count in bodies.items():
        rows = dialect.rows_of(body)
        ids = tuple(map(id_of, rows))
        sent[ids] -= count
        if sent[ids] >= 0 and all(map(dialect.is_right, rows, ids, strict=False)):
            right += count
        run.degraded += count * any(row.get("degraded") for row in rows)
    run.wrong = run.answered - right
