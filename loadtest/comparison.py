"""Servers that take turns on one Redis and one model, and the ratios that they are held to."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from loadtest.command_line import cache_folder, fail_on_a_miss
from loadtest.cores import Cores, pick_cores
from loadtest.report import Check, at_least, none_of, print_checks, print_table, progress
from loadtest.scenarios import Scenario
from loadtest.servers import Contender
from loadtest.workload import Workload
from loadtest.wrk import Runs, wrk_for

Results = dict[str, dict[str, Runs]]
"""By scenario, then by server."""


@dataclass(frozen=True)
class Target:
    scenario: str
    times: float
    """How many times better than `peer` the server must be."""
    peer: str
    by: Literal["throughput", "median latency"] = "throughput"
    server: str = "failsoft"

    def check(self, runs: Mapping[str, Runs]) -> Check:
        ours, theirs = runs[self.server], runs[self.peer]
        if self.by == "throughput":
            ratio, division = ours.rate / theirs.rate, f"{self.server} ÷ {self.peer}"
        else:
            ratio, division = theirs.median_ms / ours.median_ms, f"{self.peer} ÷ {self.server}"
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
        with ExitStack() as stack:
            deployment, _ = stack.enter_context(workload.on_own_redis())
            servers = {}
            for name, start in self.servers.items():
                servers[name] = stack.enter_context(start(deployment, cores))
                progress(f"{name} is ready, as process {servers[name].process.pid}")
            results = {}
            for name, scenario in self.scenarios.items():
                progress(f"Running {name}")
                with wrk_for(workload, scenario) as wrk:
                    results[name] = wrk.take_turns(servers, seconds, rounds)
            return results

    def checks(self, results: Results) -> list[Check]:
        """A target is left out unless both its servers ran its scenario."""
        ratios = [
            target.check(results[target.scenario])
            for target in self.targets
            if {target.server, target.peer} <= results.get(target.scenario, {}).keys()
        ]
        every = [runs for by_server in results.values() for runs in by_server.values()]
        return ratios + [
            none_of(f"{count} requests", sum(runs.total(count) for runs in every))
            for count in ("failed", "wrong", "degraded")
        ]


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
