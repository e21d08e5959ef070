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

from loadtest.harness.errors import LoadTestError
from loadtest.harness.scenarios import Scenario
from loadtest.harness.server_apis import ServerApi
from loadtest.harness.servers import Server

_LUA = Path(__file__).with_suffix(".lua")
_WARM_UP_SECONDS = 1
_SLOWEST_ANSWER_SECONDS = 8
"""A run that gets no answer is repeated at twice the length, up to this length."""


class Run(msgspec.Struct):
    """The result of one run of wrk. The counts are of requests."""

    seconds: float
    """Time until the last answer, so that unfinished requests do not lower a slow server's rate."""
    sent: int
    answered: int
    failed: int
    median_ms: float
    p99_ms: float = 0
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
class _RequestFile:
    """A scenario's requests for one API, and the file from which wrk sends them."""

    ids: list[tuple[str, ...]]
    file: Path
    offsets: list[int]
    """Where each request begins in the file."""


class Wrk:
    def __init__(self, scenario: Scenario, scratch: Path, answers: Path) -> None:
        self._scenario, self._scratch, self._answers = scenario, scratch, answers
        self._request_files: dict[ServerApi, _RequestFile] = {}
        self._random = random.Random(0)

    def run(
        self, server: Server, seconds: int, background: AbstractContextManager[None] | None = None
    ) -> Run:
        """Send load for `seconds`, and check the answers.

        `background` is entered for the length of the run, to give the server other work.

        Raises:
            LoadTestError: wrk failed, or no request succeeded.
        """
        requests_file = self._request_file(server.api)
        # Short runs from the same start would ask for the same few ids every time.
        skipped = self._random.randrange(len(requests_file.ids))
        command = ["wrk", "-t1", f"-c{self._scenario.connections}", f"-d{seconds}s"]
        command += ["--timeout=60s", "-s", str(_LUA), server.url]
        command += [
            "--",
            str(requests_file.file),
            str(self._answers),
            str(requests_file.offsets[skipped]),
        ]
        cpu_before = server.cpu_seconds()
        with background or nullcontext():
            done = subprocess.run(command, capture_output=True, text=True)
        busy = (server.cpu_seconds() - cpu_before) / seconds
        if done.returncode or done.stderr:
            raise LoadTestError(f"wrk failed: {done.stderr}")
        run = msgspec.json.decode(done.stdout.splitlines()[-1], type=Run)
        if not (run.answered or run.failed or background) and seconds < _SLOWEST_ANSWER_SECONDS:
            server.wait_until_idle()
            return self.run(server, 2 * seconds)
        if not run.answered:
            raise LoadTestError(f"No request succeeded in {seconds} s; {run.failed} failed.")
        run.busy = busy
        if server.is_checked:
            sent = Counter(islice(cycle(requests_file.ids), skipped, skipped + run.sent))
            with self._answers.open("rb") as bodies:
                _count_bad_answers(run, server.api, sent, Counter(islice(bodies, run.answered)))
        server.wait_until_idle()
        return run

    def run_alternating(
        self, servers: Mapping[str, Server], seconds: int, rounds: int, *, warm_up: bool = True
    ) -> dict[str, Runs]:
        """Run each server once per round, so that changes in machine speed affect all alike."""
        for server in servers.values() if warm_up else ():
            self.run(server, _WARM_UP_SECONDS)
        runs = {name: Runs(self._scenario, []) for name in servers}
        for _ in range(rounds):
            for name, server in servers.items():
                runs[name].each.append(self.run(server, seconds))
        return runs

    def _request_file(self, api: ServerApi) -> _RequestFile:
        if api not in self._request_files:
            requests = api.requests(self._scenario)
            file = self._scratch / f"requests-{len(self._request_files)}"
            entries = [b"%d\n%s" % (len(each.message), each.message) for each in requests]
            file.write_bytes(b"".join(entries))
            offsets = list(accumulate(map(len, entries), initial=0))
            self._request_files[api] = _RequestFile(
                [tuple(each.ids) for each in requests], file, offsets
            )
        return self._request_files[api]


@contextmanager
def open_wrk(scenario: Scenario) -> Iterator[Wrk]:
    with (
        tempfile.TemporaryDirectory(prefix="failsoft-loadtest-") as scratch,
        tempfile.TemporaryFile("r", dir="/dev/shm") as answers,  # In memory, for speed.
    ):
        yield Wrk(scenario, Path(scratch), Path(f"/proc/{os.getpid()}/fd/{answers.fileno()}"))


def _count_bad_answers(
    run: Run, api: ServerApi, sent: Counter[tuple[str, ...]], bodies: Counter[bytes]
) -> None:
    """Count the wrong and the degraded answers into `run`.

    wrk does not match answers to requests, so an answer may have the ids of any request sent.
    """
    correct, id_of = 0, itemgetter(api.id_field)
    for body, count in bodies.items():
        rows = api.parse_rows(body)
        ids = tuple(map(id_of, rows))
        sent[ids] -= count
        if sent[ids] >= 0 and all(map(api.is_correct, rows, ids, strict=False)):
            correct += count
        run.degraded += count * any(row.get("degraded") for row in rows)
    run.wrong = run.answered - correct
