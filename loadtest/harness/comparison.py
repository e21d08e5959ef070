"""Servers that take turns on one Redis and one model, and the ratios that they are held to."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from loadtest.harness.command_line import cache_folder, fail_on_a_miss
from loadtest.harness.cores import Cores, pick_cores
from loadtest.harness.report import Check, at_least, none_of, print_checks, print_table, progress
from loadtest.harness.scenarios import Scenario
from loadtest.harness.servers import Contender, Server
from loadtest.harness.workload import Workload
from loadtest.harness.wrk import Runs, wrk_for

Results = dict[str, dict[str, Runs]]
"""By scenario, then by server."""


@dataclass(frozen=True)
class Target:
    scenario: str
    times: float
    """How many times better than the best of `peers` the server must be."""
    peers: Sequence[str]
    by: Literal["throughput", "median latency"] = "throughput"
    server: str = "failsoft"

    def check(self, results: Results) -> Check | None:
        """None unless the server and one of the peers ran the scenario."""
        runs = results.get(self.scenario, {})
        peers = [peer for peer in self.peers if peer in runs]
        if self.server not in runs or not peers:
            return None
        if self.by == "throughput":
            best = max(peers, key=lambda peer: runs[peer].rate)
            ratio, division = runs[self.server].rate / runs[best].rate, f"{self.server} ÷ {best}"
        else:
            best = min(peers, key=lambda peer: runs[peer].median_ms)
            ratio = runs[best].median_ms / runs[self.server].median_ms
            division = f"{best} ÷ {self.server}"
        return at_least(f"{self.scenario}: {self.by}, {division}", ratio, self.times, "{:.3g}")


@dataclass(frozen=True)
class Comparison:
    prepare: Callable[[Path, int], Workload]
    """Takes the cache folder and the number of customers, which real data may ignore."""
    servers: Mapping[str, Contender]
    scenarios: Mapping[str, Scenario]
    targets: Sequence[Target]

    def run(self, cache: Path | None, seconds: int, rounds: int, customers: int = 0) -> None:
        """Prepare, measure, print the tables, and fail on a miss."""
        cores = pick_cores()
        with cache_folder(cache) as folder:
            workload = self.prepare(folder, customers)
            cores.confine_load()
            results = self.measure(workload, cores, seconds, rounds)
        checks = self.checks(results)
        _print_results(results)
        print_checks(checks)
        fail_on_a_miss(checks)

    def measure(self, workload: Workload, cores: Cores, seconds: int, rounds: int) -> Results:
        with started(self.servers, workload, cores) as servers:
            results = {}
            for name, scenario in self.scenarios.items():
                progress(f"Running {name}")
                with wrk_for(scenario) as wrk:
                    results[name] = wrk.take_turns(servers, seconds, rounds)
            return results

    def checks(self, results: Results) -> list[Check]:
        ratios = [check for target in self.targets if (check := target.check(results))]
        every = [runs for by_server in results.values() for runs in by_server.values()]
        return ratios + [
            none_of(f"{count} requests", sum(runs.total(count) for runs in every))
            for count in ("failed", "wrong", "degraded")
        ]


@contextmanager
def started(
    contenders: Mapping[str, Contender], workload: Workload, cores: Cores
) -> Iterator[dict[str, Server]]:
    """All of them at once, on one Redis unless they bring their own."""
    with ExitStack() as stack:
        deployment, _ = stack.enter_context(workload.on_own_redis())
        servers = {}
        for name, start in contenders.items():
            servers[name] = stack.enter_context(start(deployment, cores))
            progress(f"{name} is ready, as process {servers[name].process.pid}")
        yield servers


def _print_results(results: Results) -> None:
    print_table(
        ["scenario", "server", "rows/s", "slowest to fastest run", "median latency", "core used"],
        (
            [
                scenario,
                server,
                f"{runs.rate:,.0f}",
                f"{min(runs.rates):,.0f} to {max(runs.rates):,.0f}",
                f"{runs.median_ms:,.3f} ms",
                f"{runs.busy:.0%}",
            ]
            for scenario, by_server in results.items()
            for server, runs in by_server.items()
        ),
    )
