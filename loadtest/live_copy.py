"""`python -m loadtest.live_copy`: what the live copy costs the service and Redis."""

import gc
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from statistics import median

import psutil

from failsoft_offline.jobs.private_redis import PrivateRedis
from loadtest.harness import shop
from loadtest.harness.command_line import (
    Cache,
    Customers,
    Rounds,
    Seconds,
    cache_folder,
    fail_if_missed,
    run,
)
from loadtest.harness.cores import pick_cores
from loadtest.harness.pushes import pushing
from loadtest.harness.report import (
    Check,
    at_least,
    at_most,
    must_be_zero,
    print_checks,
    print_table,
    progress,
)
from loadtest.harness.scenarios import MANY_CONNECTIONS
from loadtest.harness.servers import (
    FAILSOFT,
    HTTP,
    Server,
    failsoft,
    run_to_completion,
    wait_for_first_pass,
)
from loadtest.harness.workload import Deployment
from loadtest.harness.wrk import open_wrk
from loadtest.tail import measure_tail

_PUSHES, _REQUESTS = 2000, 2000
"""A second."""
_OVER_BUDGET_PUSHES = 30_000


@dataclass(frozen=True, eq=False)
class Side:
    """A service with a Redis of its own, so that pushes to one side cost the other nothing."""

    deployment: Deployment
    redis: PrivateRedis
    server: Server

    def lag(self) -> int:
        lags = HTTP.get(f"{self.server.url}/readyz").json()["snapshot"]["lag_seconds"]
        return int(max(lags.values()))

    def redis_seconds(self) -> float:
        times = psutil.Process(self.redis.process.pid).cpu_times()
        return float(times.user + times.system)

    def memory(self) -> int:
        return int(self.server.process.memory_full_info().uss)

    @contextmanager
    def pushed(self, rate: int = _PUSHES) -> Iterator[None]:
        with pushing(self.deployment, self.redis, rate):
            time.sleep(2)  # Until the copy has used up the budget that it saved while idle.
            yield


def live_copy(
    customers: Customers = 1_000_000, seconds: Seconds = 3, rounds: Rounds = 5, cache: Cache = None
) -> None:
    """Compare a service with one that has refresh_seconds = 0, and fail on a missed target."""
    cores = pick_cores()
    with cache_folder(cache) as folder, ExitStack() as stack:
        workload = shop.prepare(folder, customers)
        gc.disable()  # The collector would scan a million rows again and again during the checks.
        cores.pin_to_load_core()
        sides = []
        for variables in ({"FAILSOFT_REFRESH_SECONDS": "0"}, {}):
            deployment, redis = stack.enter_context(workload.on_own_redis())
            server = stack.enter_context(failsoft(deployment, cores, **variables))
            sides.append(Side(deployment, redis, server))
        off, on = sides
        checks = [*_first_pass(on), *_requests(off, on, seconds, rounds), *_size(off, on)]
        checks += [*_redis_under_pushes(off, on, seconds), *_materialization(off, on)]
    print_checks(checks)
    fail_if_missed(checks)


def _first_pass(on: Side) -> Iterator[Check]:
    began, used = time.monotonic(), on.redis_seconds()
    wait_for_first_pass(on.server)
    took = time.monotonic() - began
    yield _redis_check(f"the first pass ({took:.0f} s)", (on.redis_seconds() - used) / took)


def _requests(off: Side, on: Side, seconds: int, rounds: int) -> Iterator[Check]:
    rates: dict[Side, list[float]] = {off: [], on: []}
    tails: dict[Side, list[float]] = {off: [], on: []}
    requests, abnormal, lags = on.server.api.requests(MANY_CONNECTIONS), 0, []
    with open_wrk(MANY_CONNECTIONS) as wrk:
        for side in [off, on] * rounds:
            with side.pushed():
                tail = measure_tail(side.server, requests, _REQUESTS, seconds)
                done = wrk.run(side.server, seconds)
                lags += [on.lag()] if side is on else []
            rates[side].append(done.answered / done.seconds)
            tails[side].append(tail.ms[99])
            abnormal += tail.abnormal + done.failed + done.wrong + done.degraded
            progress(f"{rates[side][-1]:,.0f} a second, p99 {tail.ms[99]:.2f} ms")
    print_table(
        ["live copy", "requests/s", f"p99 at {_REQUESTS:,}/s"],
        (
            [name, f"{median(rates[side]):,.0f}", f"{median(tails[side]):.2f} ms"]
            for name, side in (("off", off), ("on", on))
        ),
    )
    yield at_least("throughput, on ÷ off", median(rates[on]) / median(rates[off]), 0.85, "{:.0%}")
    yield at_most("p99, on ÷ off", median(tails[on]) / median(tails[off]), 2, "{:.2f}")
    yield at_most(f"lag at {_PUSHES:,} pushes a second", max(lags), 2, "{} s")
    yield must_be_zero("failed, wrong or degraded requests", abnormal)


def _size(off: Side, on: Side) -> Iterator[Check]:
    workspace = on.deployment.workspace
    snapshot = workspace.snapshot_file.stat().st_size
    on_disk = sum(file.stat().st_size for file in workspace.state_dir.glob("*/live/*"))
    for what, size in (("on disk", on_disk), ("in memory", on.memory() - off.memory())):
        yield at_most(f"size {what} ({size / 1e6:.0f} MB) ÷ snapshot", size / snapshot, 2, "{:.2f}")


def _redis_under_pushes(off: Side, on: Side, seconds: int) -> Iterator[Check]:
    for rate in (_PUSHES, _OVER_BUDGET_PUSHES):
        shares = []
        for side in (off, on):
            with side.pushed(rate):
                used = side.redis_seconds()
                time.sleep(2 * seconds)
                shares.append((side.redis_seconds() - used) / (2 * seconds))
                lag = side.lag()
        yield _redis_check(f"{rate:,} pushes a second", shares[1] - shares[0])
    yield at_least(f"lag that is shown at {rate:,} pushes a second", lag, seconds, "{} s")


def _materialization(off: Side, on: Side) -> Iterator[Check]:
    used = []
    for side in (off, on):
        began, before = time.monotonic(), side.redis_seconds()
        run_to_completion([*FAILSOFT, "materialize", "--dir", str(side.deployment.workspace.root)])
        used.append(side.redis_seconds() - before)
    yield _redis_check("a materialization", (used[1] - used[0]) / (time.monotonic() - began))


def _redis_check(during: str, share: float) -> Check:
    return at_most(f"share of Redis's core, during {during}", share, 0.1, "{:.1%}")


if __name__ == "__main__":
    run(live_copy)
