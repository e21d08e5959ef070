"""`python -m loadtest.overload`: failsoft with no store, too much load, or too little core."""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from typer import Argument

from loadtest.big_snapshot import big_snapshot
from loadtest.harness import shop
from loadtest.harness.audit import audit
from loadtest.harness.command_line import (
    Cache,
    Customers,
    cache_folder,
    fail_on_a_miss,
    picked,
    run,
)
from loadtest.harness.cores import Cores, pick_cores
from loadtest.harness.open_loop import latency_ms, offering
from loadtest.harness.report import Check, at_least, at_most, none_of, print_checks, progress
from loadtest.harness.scenarios import BATCHES, CROWD
from loadtest.harness.servers import Server, failsoft
from loadtest.harness.workload import Workload
from loadtest.harness.wrk import wrk_for

_SCENARIOS = {"64 connections": CROWD, "batches of 1,000": BATCHES}
_FLOOD_SECONDS = 6
_CALM_SECONDS = 3


def store_down(workload: Workload, cores: Cores) -> Iterator[Check]:
    """Two services take turns, and one of them has had its Redis killed."""
    with _service(workload, cores) as healthy, _service(workload, cores, kill_store=True) as down:
        for name, scenario in _SCENARIOS.items():
            with wrk_for(scenario) as wrk:
                runs = wrk.take_turns({"healthy": healthy, "down": down}, seconds=2, rounds=3)
            what, without = f"store down, {name}", runs["down"]
            ratio = without.rate / runs["healthy"].rate
            unflagged = without.total("answered") - without.total("degraded")
            bad = without.total("failed") + without.total("wrong") + unflagged
            yield at_least(f"{what}: throughput ÷ healthy", ratio, 1, "{:.2f}")
            yield none_of(f"{what}: failed, wrong or unflagged", bad)


def flood(workload: Workload, cores: Cores) -> Iterator[Check]:
    """Three times the batches that it can score, and then a quarter of them."""
    with _service(workload, cores) as server, wrk_for(BATCHES) as wrk:
        peak = wrk.take_turns({"peak": server}, seconds=2, rounds=1)["peak"].rate / BATCHES.rows
        requests, memory = server.dialect.requests(BATCHES), []
        with offering(server.port, requests, 3 * peak) as flooded:
            for _ in range(_FLOOD_SECONDS):
                time.sleep(1)
                memory.append(server.process.memory_info().rss)
        with offering(server.port, requests, peak / 4) as calm:
            time.sleep(_CALM_SECONDS)
    shed = [each for each in flooded if each.status == 503 and each.retry_after]
    accepted = [each for each in flooded if each.status == 200]
    during, after = audit(accepted, workload), audit(calm, workload)
    slow = [each.due for each in calm if each.seconds > 0.15]
    recovery = max(flooded[-1].due, after.last_abnormal, *slow) - flooded[-1].due
    what = "three times peak"
    share_shed = len(shed) / len(flooded)
    yield Check(f"{what}: shed with 503 and Retry-After", f"{share_shed:.0%}", "some", bool(shed))
    yield none_of(f"{what}: otherwise failed", len(flooded) - len(shed) - len(accepted))
    yield none_of(f"{what}: wrong rows", during.wrong + during.failed + after.wrong)
    stalled = sum(each.outcomes("timeout", "circuit_open") for each in (during, after))
    yield none_of(f"{what}: timeout or circuit_open lookups", stalled)
    yield at_most(f"{what}: p99 of accepted batches", latency_ms(accepted, 99), 150, "{:.0f} ms")
    growth = max(memory) / memory[0] - 1
    yield at_most(f"{what}: memory growth after the first second", growth, 0.05, "{:.1%}")
    yield at_most(f"{what}: time to be normal again", recovery, 2, "{:.2f} s")


def burned_core(workload: Workload, cores: Cores) -> Iterator[Check]:
    """A process of the same priority spins on the server's core."""
    with _service(workload, cores) as server, _burning(cores):
        for name, scenario in _SCENARIOS.items():
            with wrk_for(scenario) as wrk:
                done = wrk.run(server, seconds=4)
            bad = done.degraded + done.failed + done.wrong
            yield none_of(f"core shared with a burner, {name}: degraded, failed or wrong", bad)


TRIALS = {
    "store-down": store_down,
    "flood": flood,
    "burned-core": burned_core,
    "big-snapshot": big_snapshot,
}


def overload(
    names: Annotated[list[str] | None, Argument(help=f"Any of: {', '.join(TRIALS)}.")] = None,
    customers: Customers = 100_000,
    cache: Cache = None,
) -> None:
    """Push failsoft past its limits, and fail on a missed target."""
    trials, cores = picked(TRIALS, names), pick_cores()
    checks: list[Check] = []
    with cache_folder(cache) as folder:
        workload = shop.prepare(folder, customers)
        cores.confine_load()
        for name, trial in trials.items():
            progress(f"Running {name}")
            checks += trial(workload, cores)
    print_checks(checks)
    fail_on_a_miss(checks)


@contextmanager
def _service(workload: Workload, cores: Cores, *, kill_store: bool = False) -> Iterator[Server]:
    with workload.on_own_redis() as (deployment, redis), failsoft(deployment, cores) as server:
        if kill_store:
            redis.kill()
        yield server


@contextmanager
def _burning(cores: Cores) -> Iterator[None]:
    with subprocess.Popen(cores.for_server(sys.executable, "-c", "while True: pass")) as burner:
        try:
            yield
        finally:
            burner.kill()


if __name__ == "__main__":
    run(overload)
