"""Benchmark several servers on the same rows and model, and check their ratios against targets."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from loadtest.harness.command_line import cache_folder, fail_if_missed
from loadtest.harness.cores import Cores, pick_cores
from loadtest.harness.report import (
    Check,
    at_least,
    must_be_zero,
    print_checks,
    print_table,
    progress,
)
from loadtest.harness.scenarios import Scenario
from loadtest.harness.servers import Server, ServerFactory, wait_for_first_pass
from loadtest.harness.workload import Deployment, Workload
from loadtest.harness.wrk import Runs, open_wrk

RunsByScenario = dict[str, dict[str, Runs]]
"""By scenario, then by server."""


Deploy = Callable[[Workload], AbstractContextManager[Deployment]]
"""Starts a store that has the workload's rows."""


@contextmanager
def _on_own_redis(workload: Workload) -> Iterator[Deployment]:
    with workload.on_own_redis() as (deployment, _):
        yield deployment


@dataclass(frozen=True)
class Target:
    scenario: str
    times: float
    """How many times better than the best of `peers` the server must be."""
    peers: Sequence[str]
    by: Literal["throughput", "median latency"] = "throughput"
    server: str = "failsoft"

    def check(self, results: RunsByScenario) -> Check | None:
        """Compare the server with the best peer. Return None if it, or every peer, did not run."""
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
    servers: Mapping[str, ServerFactory]
    scenarios: Mapping[str, Scenario]
    targets: Sequence[Target]
    deploy: Deploy = _on_own_redis

    def run(self, cache: Path | None, seconds: int, rounds: int, customers: int = 0) -> None:
        """Prepare, measure, print the tables, and fail on a missed target."""
        cores = pick_cores()
        with cache_folder(cache) as folder:
            workload = self.prepare(folder, customers)
            cores.pin_to_load_core()
            results = self.measure(workload, cores, seconds, rounds)
        checks = self.checks(results)
        print_results(results)
        print_checks(checks)
        fail_if_missed(checks)

    def measure(
        self, workload: Workload, cores: Cores, seconds: int, rounds: int
    ) -> RunsByScenario:
        with start_servers(self.servers, workload, cores, self.deploy) as servers:
            results = {}
            for name, scenario in self.scenarios.items():
                progress(f"Running {name}")
                with open_wrk(scenario) as wrk:
                    results[name] = wrk.run_alternating(servers, seconds, rounds)
            return results

    def checks(self, results: RunsByScenario) -> list[Check]:
        checks = [check for target in self.targets if (check := target.check(results))]
        for count in ("failed", "wrong", "degraded"):
            totals: Counter[str] = Counter()
            for by_server in results.values():
                totals += Counter({name: runs.total(count) for name, runs in by_server.items()})
            whose = f", of {' and '.join(totals)}" if totals else ""
            checks.append(must_be_zero(f"{count} requests{whose}", totals.total()))
        return checks


@contextmanager
def start_servers(
    factories: Mapping[str, ServerFactory],
    workload: Workload,
    cores: Cores,
    deploy: Deploy = _on_own_redis,
) -> Iterator[dict[str, Server]]:
    """Start all the servers. They share one store, unless a factory starts its own."""
    with ExitStack() as stack:
        deployment = stack.enter_context(deploy(workload))
        servers = {}
        for name, start in factories.items():
            servers[name] = stack.enter_context(start(deployment, cores))
            progress(f"{name} is ready, as process {servers[name].process.pid}")
        for server in servers.values():
            wait_for_first_pass(server)
        yield servers


def print_results(results: RunsByScenario) -> None:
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
