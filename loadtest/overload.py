"""`python -m loadtest.overload`: failsoft with no store, too much load, or a shared core."""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from typer import Argument

from loadtest.drills.big_snapshot import big_snapshot
from loadtest.harness import shop
from loadtest.harness.audit import audit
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
from loadtest.harness.report import Check, at_least, at_most, must_be_zero, print_checks, progress
from loadtest.harness.scenarios import BATCHES, MANY_CONNECTIONS
from loadtest.harness.servers import Server, failsoft, wait_for_first_pass
from loadtest.harness.workload import Workload
from loadtest.harness.wrk import open_wrk

_SCENARIOS = {"64 connections": MANY_CONNECTIONS, "batches of 1,000": BATCHES}
_FLOOD_SECONDS = 6
_RECOVERY_SECONDS = 3


def store_down(workload: Workload, cores: Cores) -> Iterator[Check]:
    """Compare a healthy service with one whose Redis was killed."""
    with _service(workload, cores) as healthy, _service(workload, cores, kill_store=True) as down:
        for name, scenario in _SCENARIOS.items():
            with open_wrk(scenario) as wrk:
                runs = wrk.run_alternating({"healthy": healthy, "down": down}, seconds=2, rounds=3)
            what, without = f"store down, {name}", runs["down"]
            ratio = without.rate / runs["healthy"].rate
            unflagged = without.total("answered") - without.total("degraded")
            bad = without.total("failed") + without.total("wrong") + unflagged
            yield at_least(f"{what}: throughput ÷ healthy", ratio, 1, "{:.2f}")
            yield must_be_zero(f"{what}: failed, wrong or unflagged", bad)


def flood(workload: Workload, cores: Cores) -> Iterator[Check]:
    """Send batches at three times the peak rate, and then at a quarter of it."""
    with _service(workload, cores) as server, open_wrk(BATCHES) as wrk:
        peak = (
            wrk.run_alternating({"peak": server}, seconds=2, rounds=1)["peak"].rate / BATCHES.rows
        )
        requests, memory = server.api.requests(BATCHES), []
        with constant_rate_load(server.port, requests, 3 * peak) as flooded:
            for _ in range(_FLOOD_SECONDS):
                time.sleep(1)
                memory.append(server.process.memory_info().rss)
        with constant_rate_load(server.port, requests, peak / 4) as afterwards:
            time.sleep(_RECOVERY_SECONDS)
    shed = [each for each in flooded if each.status == 503 and each.retry_after]
    accepted = [each for each in flooded if each.status == 200]
    during, after = audit(accepted, workload), audit(afterwards, workload)
    slow = [each.due for each in afterwards if each.seconds > 0.15]
    recovery = max(flooded[-1].due, after.last_abnormal, *slow) - flooded[-1].due
    what = "three times peak"
    share_shed = len(shed) / len(flooded)
    yield Check(f"{what}: shed with 503 and Retry-After", f"{share_shed:.0%}", "some", bool(shed))
    yield must_be_zero(f"{what}: otherwise failed", len(flooded) - len(shed) - len(accepted))
    yield must_be_zero(f"{what}: wrong rows", during.wrong + during.failed + after.wrong)
    stalled = sum(each.outcomes("timeout", "circuit_open") for each in (during, after))
    yield must_be_zero(f"{what}: timeout or circuit_open lookups", stalled)
    yield at_most(f"{what}: p99 of accepted batches", latency_ms(accepted, 99), 150, "{:.0f} ms")
    growth = max(memory) / memory[0] - 1
    yield at_most(f"{what}: memory growth after the first second", growth, 0.05, "{:.1%}")
    yield at_most(f"{what}: time to be normal again", recovery, 2, "{:.2f} s")


def shared_core(workload: Workload, cores: Cores) -> Iterator[Check]:
    """Send load while a busy loop of the same priority runs on the server's core."""
    with _service(workload, cores) as server, _busy_loop(cores):
        for name, scenario in _SCENARIOS.items():
            with open_wrk(scenario) as wrk:
                done = wrk.run(server, seconds=4)
            bad = done.degraded + done.failed + done.wrong
            yield must_be_zero(f"core shared with a burner, {name}: degraded, failed or wrong", bad)


BENCHMARKS = {
    "store-down": store_down,
    "flood": flood,
    "burned-core": shared_core,
    "big-snapshot": big_snapshot,
}


def overload(
    names: Annotated[list[str] | None, Argument(help=f"Any of: {', '.join(BENCHMARKS)}.")] = None,
    customers: Customers = 100_000,
    cache: Cache = None,
) -> None:
    """Push failsoft past its limits, and fail on a missed target."""
    benchmarks, cores = select_by_name(BENCHMARKS, names), pick_cores()
    checks: list[Check] = []
    with cache_folder(cache) as folder:
        workload = shop.prepare(folder, customers)
        cores.pin_to_load_core()
        for name, benchmark in benchmarks.items():
            progress(f"Running {name}")
            checks += benchmark(workload, cores)
    print_checks(checks)
    fail_if_missed(checks)


@contextmanager
def _service(workload: Workload, cores: Cores, *, kill_store: bool = False) -> Iterator[Server]:
    with workload.on_own_redis() as (deployment, redis), failsoft(deployment, cores) as server:
        wait_for_first_pass(server)
        if kill_store:
            redis.kill()
        yield server


@contextmanager
def _busy_loop(cores: Cores) -> Iterator[None]:
    with subprocess.Popen(
        cores.on_server_core(sys.executable, "-c", "while True: pass")
    ) as process:
        try:
            yield
        finally:
            process.kill()


if __name__ == "__main__":
    run(overload)
