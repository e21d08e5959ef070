"""`python -m loadtest.soak`: minutes of steady load, through reloads and faults."""

import time
from dataclasses import dataclass
from itertools import cycle
from typing import Annotated

from typer import Option

from failsoft.chaos.faults import Fault
from failsoft.files.atomic import replace_bytes
from failsoft.model.repository import MANIFEST, PIPELINE, rollback
from loadtest.drills import faults
from loadtest.harness import shop
from loadtest.harness.audit import Audit, audit, miscounted_lookups
from loadtest.harness.command_line import Cache, Customers, cache_folder, fail_if_missed, run
from loadtest.harness.cores import Cores, pick_cores
from loadtest.harness.open_loop import constant_rate_load, latency_ms
from loadtest.harness.report import (
    Check,
    at_least,
    at_most,
    must_be_zero,
    print_checks,
    print_table,
    progress,
)
from loadtest.harness.scenarios import ONE_CONNECTION, Request, Scenario
from loadtest.harness.servers import HTTP, Server, inject, with_chaos
from loadtest.harness.waiting import wait_until
from loadtest.harness.workload import Workload

_FAULT_SECONDS = 0.6
_INJECTED_FAULTS = [
    # Not `null`, because filled values are expected to change the score.
    *(
        Fault(kind=kind, rate=0.3, duration_seconds=_FAULT_SECONDS)
        for kind in ("not_found", "timeout", "error", "expired")
    ),
    Fault(kind="latency", delay_ms=10, duration_seconds=_FAULT_SECONDS),
    Fault(kind="hang", duration_seconds=_FAULT_SECONDS),
    Fault(kind="outage", duration_seconds=_FAULT_SECONDS),
]
_POLICIES = {"bold": '["snapshot", "stale", "median"]', "careful": '["snapshot", "reject"]'}
_WARM_UP_SHARE = 0.2
_BATCH, _BATCH_EVERY = Scenario(connections=1, batch=100), 200


@dataclass(frozen=True)
class SoakResult:
    requests: int
    audit: Audit
    miscounted: int
    p99_ms: float
    memory: list[int]
    """Resident bytes at the end of each round."""

    @property
    def warm_memory(self) -> int:
        return max(self.memory[: max(1, round(len(self.memory) * _WARM_UP_SHARE))])

    def checks(self) -> list[Check]:
        growth = max(self.memory) / self.warm_memory - 1
        return [
            must_be_zero("failed requests", self.audit.failed),
            must_be_zero("scores unlike the healthy ones", self.audit.wrong),
            must_be_zero("flags that disagree with the lookups", self.audit.misflagged),
            must_be_zero("lookups that /v1/empties miscounts", self.miscounted),
            at_least("degraded rows", self.audit.degraded, 1, "{:,}"),
            at_least("rounds", len(self.memory), 2, "{}"),
            at_most("memory growth after warm-up", growth, 0.05, "{:.1%}"),
        ]


class Disruptions:
    """Reloads and faults for a running service. It waits until each reload has taken effect."""

    def __init__(self, setup: faults.DrillSetup, server: Server) -> None:
        self._stage, self._server = setup, server
        self._workspace = setup.deployment.workspace
        self._policies = cycle(_POLICIES.items())

    def round(self) -> None:
        self._swap_models()
        self._edit_policy()
        faults.run_job(self._stage, "snapshot")
        for fault in _INJECTED_FAULTS:
            inject(self._server, fault)
            time.sleep(fault.duration_seconds)
        time.sleep(
            _FAULT_SECONDS
        )  # Let the breaker close, so that requests reach the paused Redis.
        faults.pause(self._stage)
        time.sleep(_FAULT_SECONDS)

    def _swap_models(self) -> None:
        workload, directory = self._stage.deployment.workload, self._workspace.model_dir
        self._wait_for("model", rollback(directory).id)
        for name in (MANIFEST, PIPELINE):  # Publishing it again would give it another id.
            replace_bytes(directory / name, (workload.workspace.model_dir / name).read_bytes())
        self._wait_for("model", workload.current_model)

    def _edit_policy(self) -> None:
        name, steps = next(self._policies)
        settings = f'policy = "{name}"\npolicies.{name}.steps = {steps}\n'
        replace_bytes(self._workspace.settings_file, settings.encode())
        self._wait_for("default_policy", name)

    def _wait_for(self, field: str, value: str) -> None:
        def is_applied() -> bool:
            time.sleep(0.2)
            status = HTTP.get(f"{self._server.url}/v1/status").json()
            return bool((status["health"] | status["setup"])[field] == value)

        wait_until(is_applied, f"the {field} to become {value}")


def run_soak(workload: Workload, cores: Cores, seconds: float, rate: float) -> SoakResult:
    memory: list[int] = []
    with (
        faults.FAULTS["paused"].set_up(workload) as setup,
        with_chaos(setup.deployment, cores) as server,
    ):
        disruptions, requests = Disruptions(setup, server), _mixed_requests(server)
        with constant_rate_load(server.port, requests, rate) as exchanges:
            end = time.monotonic() + seconds
            while time.monotonic() < end:
                disruptions.round()
                memory.append(sum(each.memory_info().rss for each in server.processes))
                progress(f"After round {len(memory)}, it holds {memory[-1] / 1e6:.1f} MB")
        found = audit(exchanges, workload)
        miscounted = miscounted_lookups(server, found.lookups)
    return SoakResult(len(exchanges), found, miscounted, latency_ms(exchanges, 99), memory)


def soak(
    minutes: Annotated[int, Option(min=1, max=30, help="The last round runs to its end.")] = 10,
    rate: Annotated[int, Option(min=1, max=5000, help="Requests a second.")] = 2000,
    customers: Customers = 100_000,
    cache: Cache = None,
) -> None:
    """Reload and break a service round after round, and fail on a bad answer or a leak."""
    cores = pick_cores()
    with cache_folder(cache) as folder:
        workload = shop.prepare(folder, customers)
        cores.pin_to_load_core()
        result = run_soak(workload, cores, minutes * 60, rate)
    memory = (f"{each / 1e6:.0f} MB" for each in (result.warm_memory, max(result.memory)))
    print_table(
        ["requests", "p99", "memory after warm-up", "most memory"],
        [[f"{result.requests:,}", f"{result.p99_ms:.1f} ms", *memory]],
    )
    print_checks(result.checks())
    fail_if_missed(result.checks())


def _mixed_requests(server: Server) -> list[Request]:
    requests = server.api.requests(ONE_CONNECTION)
    places = range(0, len(requests), _BATCH_EVERY)
    for place, batch in zip(places, server.api.requests(_BATCH), strict=False):
        requests[place] = batch
    return requests


if __name__ == "__main__":
    run(soak)
