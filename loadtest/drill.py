"""`python -m loadtest.drill`: what users see while the store fails under a steady load."""

import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Annotated, Any, Protocol

from typer import Argument, Option

from failsoft.workspace.settings import Settings
from loadtest.drills.faults import FAULTS
from loadtest.drills.live_copy import LIVE_COPY_FAULTS
from loadtest.harness import peer_servers, servers, shop
from loadtest.harness.audit import Audit, audit, miscounted_lookups
from loadtest.harness.command_line import (
    Cache,
    Customers,
    cache_folder,
    fail_if_missed,
    run,
    select_by_name,
)
from loadtest.harness.cores import Cores, pick_cores
from loadtest.harness.open_loop import constant_rate_load, latency_ms
from loadtest.harness.report import Check, at_least, at_most, must_be_zero, print_table, progress
from loadtest.harness.scenarios import ONE_CONNECTION
from loadtest.harness.workload import Workload

RATES = {"failsoft": 2000, "usual": 100}
"""Requests a second."""

_SERVERS: dict[str, servers.ServerFactory] = {
    "failsoft": servers.failsoft,
    "usual": peer_servers.usual,
}
_FAULTS = FAULTS | LIVE_COPY_FAULTS
_Start = Callable[[Any, Cores], AbstractContextManager[servers.Server]]
_P99_MS = Settings.model_fields["deadline_ms"].default + 15
_RECOVERY_SECONDS = 2
_RELOAD_SECONDS = 5
_WARM_UP_SECONDS = 0.5
_SETTLED_SECONDS = 0.4
"""A server has recovered only if its answers were normal for this long before the load ended."""


class Fault(Protocol):
    """`set_up` gives what `cause` takes, which has a `deployment`."""

    @property
    def cause(self) -> Callable[[Any], None]: ...
    @property
    def causes_empties(self) -> bool: ...
    @property
    def swaps_model(self) -> bool: ...
    def set_up(self, workload: Workload) -> AbstractContextManager[Any]: ...


@dataclass(frozen=True)
class DrillResult:
    fault: Fault
    requests: int
    audit: Audit
    p99_ms: float
    slowest_ms: float
    recovery_seconds: float
    miscounted: int

    def checks(self, name: str) -> list[Check]:
        degraded = self.audit.degraded
        return [
            must_be_zero(f"{name}: failed requests", self.audit.failed),
            must_be_zero(f"{name}: scores unlike the healthy ones", self.audit.wrong),
            must_be_zero(f"{name}: flags that disagree with the lookups", self.audit.misflagged),
            must_be_zero(f"{name}: lookups that /v1/empties miscounts", self.miscounted),
            at_least(f"{name}: degraded answers", degraded, 1, "{}")
            if self.fault.causes_empties
            else must_be_zero(f"{name}: degraded answers", degraded),
            at_most(f"{name}: p99", self.p99_ms, _P99_MS, "{:.1f} ms"),
            at_most(
                f"{name}: recovery", self.recovery_seconds, _recovery_limit(self.fault), "{:.2f} s"
            ),
        ]

    def cells(self) -> list[str]:
        found = self.audit
        counts = (self.requests, found.failed, found.wrong_and_unflagged, found.degraded)
        recovered = math.isfinite(self.recovery_seconds)
        return [
            *(f"{count:,}" for count in counts),
            *(f"{latency:,.1f} ms" for latency in (self.p99_ms, self.slowest_ms)),
            f"{self.recovery_seconds:.2f} s"
            if recovered
            else f"over {_recovery_limit(self.fault)} s",
        ]


def run_drill(
    fault: Fault,
    name: str,
    rate: float,
    workload: Workload,
    cores: Cores,
    start: _Start | None = None,
) -> DrillResult:
    """One fault, on a store and a server of its own."""
    start = start or (lambda setup, cores: _SERVERS[name](setup.deployment, cores))
    with fault.set_up(workload) as setup, start(setup, cores) as server:
        with constant_rate_load(
            server.port, server.api.requests(ONE_CONNECTION), rate
        ) as exchanges:
            time.sleep(_WARM_UP_SECONDS)
            fault_start = time.monotonic()
            fault.cause(setup)
            fault_end = time.monotonic()
            time.sleep(_recovery_limit(fault) + _SETTLED_SECONDS)
        found = audit(
            exchanges, workload, next(iter(workload.scores)) if fault.swaps_model else None
        )
        miscounted = miscounted_lookups(server, found.lookups) if name == "failsoft" else 0
    recovery = max(found.last_abnormal - fault_end, 0)
    since_fault = [exchange for exchange in exchanges if exchange.due >= fault_start]
    return DrillResult(
        fault,
        len(exchanges),
        found,
        latency_ms(since_fault, 99),
        latency_ms(since_fault, 100),
        recovery if recovery <= _recovery_limit(fault) else math.inf,
        miscounted,
    )


def drill(
    names: Annotated[list[str] | None, Argument(help=f"Any of: {', '.join(_FAULTS)}.")] = None,
    server: Annotated[list[str] | None, Option(help="Run only failsoft, or only usual.")] = None,
    customers: Customers = 10_000,
    cache: Cache = None,
) -> None:
    """Break the store under load, and fail unless failsoft's answers stay right and on time."""
    faults, rates, cores = (
        select_by_name(_FAULTS, names),
        select_by_name(RATES, server),
        pick_cores(),
    )
    rows, checks = [], []
    with cache_folder(cache) as folder:
        workload = shop.prepare(folder, customers)
        cores.pin_to_load_core()
        for fault_name, fault in faults.items():
            for name, rate in rates.items():
                if (fault.swaps_model or fault.start) and name != "failsoft":
                    continue  # The usual stack has no copy, and restarts to take a new model.
                progress(f"Running {fault_name} on {name}")
                outcome = run_drill(fault, name, rate, workload, cores, fault.start)
                rows.append([fault_name, name, *outcome.cells()])
                if name == "failsoft":
                    checks += outcome.checks(fault_name)
    print_drills(rows)
    fail_if_missed(checks)
    if checks:
        progress(f"All {len(checks)} checks of failsoft are met.")


def print_drills(rows: list[list[str]]) -> None:
    counts = ["requests", "failed", "wrong, not flagged", "flagged"]
    print_table(["drill", "server", *counts, "p99", "slowest", "recovery"], rows)


def _recovery_limit(fault: Fault) -> int:
    return _RELOAD_SECONDS if fault.swaps_model else _RECOVERY_SECONDS


if __name__ == "__main__":
    run(drill)
