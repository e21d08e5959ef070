"""`python -m loadtest.tail`: failsoft's slowest answers under a steady load."""

import time
from dataclasses import dataclass
from statistics import median

from loadtest.harness import peer_servers, shop
from loadtest.harness.audit import audit
from loadtest.harness.command_line import (
    Cache,
    Customers,
    Rounds,
    Seconds,
    cache_folder,
    fail_if_missed,
    run,
)
from loadtest.harness.comparison import start_servers
from loadtest.harness.cores import pick_cores
from loadtest.harness.open_loop import constant_rate_load, latency_ms
from loadtest.harness.report import at_most, must_be_zero, print_checks, print_table, progress
from loadtest.harness.scenarios import MANY_CONNECTIONS, Request
from loadtest.harness.servers import Server, ServerFactory, failsoft
from loadtest.harness.wrk import open_wrk

_SERVERS: dict[str, ServerFactory] = {"failsoft": failsoft, "constant": peer_servers.constant}
_LOW_RATE = 2000
_PERCENTILES = (50, 99, 99.9)
_WARM_UP_SECONDS = 0.5
"""Latencies from this period are left out, because connections are still being opened."""


@dataclass(frozen=True)
class TailLatency:
    ms: dict[float, float]
    """By percentile."""
    server_busy: float
    """From the process's CPU time. Core usage is sampled at ticks, and can miss a steady load."""
    abnormal: int


def measure_tail(
    server: Server, requests: list[Request], rate: float, seconds: float
) -> TailLatency:
    with constant_rate_load(server.port, requests, rate) as exchanges:
        time.sleep(_WARM_UP_SECONDS)
        cpu_before = server.cpu_seconds()
        time.sleep(seconds)
        busy = (server.cpu_seconds() - cpu_before) / seconds
    if server.is_checked:
        found = audit(exchanges, server.api.workload)
        abnormal = found.failed + found.wrong + found.degraded
    else:
        abnormal = sum(exchange.status != 200 for exchange in exchanges)
    steady = exchanges[int(_WARM_UP_SECONDS * rate) :]
    ms = {each: latency_ms(steady, each) for each in _PERCENTILES}
    return TailLatency(ms, busy, abnormal)


def tail(
    seconds: Seconds = 5, rounds: Rounds = 3, customers: Customers = 100_000, cache: Cache = None
) -> None:
    """Send 2,000 requests a second and then half of the peak, and fail on a missed target."""
    cores = pick_cores()
    with cache_folder(cache) as folder:
        workload = shop.prepare(folder, customers)
        cores.pin_to_load_core()
        with start_servers(_SERVERS, workload, cores) as servers, open_wrk(MANY_CONNECTIONS) as wrk:
            peak = wrk.run_alternating({"peak": servers["failsoft"]}, 2, rounds)["peak"].rate
            progress(f"The peak is {peak:,.0f} requests a second")
            requests = servers["failsoft"].api.requests(MANY_CONNECTIONS)
            runs: dict[tuple[float, str], list[TailLatency]] = {}
            for rate in (_LOW_RATE, peak / 2):
                for name in [*servers] * rounds:
                    measured = measure_tail(servers[name], requests, rate, seconds)
                    runs.setdefault((rate, name), []).append(measured)

    def ms(rate: float, name: str, percentile: float = 99) -> float:
        return median(each.ms[percentile] for each in runs[rate, name])

    print_table(
        ["requests/s", "server", *(f"p{each}" for each in _PERCENTILES), "core used"],
        (
            [
                f"{rate:,.0f}",
                name,
                *(f"{ms(rate, name, each):.2f} ms" for each in _PERCENTILES),
                f"{median(each.server_busy for each in tails):.0%}",
            ]
            for (rate, name), tails in runs.items()
        ),
    )
    ratio = ms(_LOW_RATE, "failsoft") / ms(_LOW_RATE, "constant")
    abnormal = sum(each.abnormal for tails in runs.values() for each in tails)
    checks = [
        at_most(f"{_LOW_RATE:,} a second: p99, failsoft ÷ constant", ratio, 5, "{:.2f}"),
        at_most("half of peak: p99", ms(peak / 2, "failsoft"), 25, "{:.1f} ms"),
        must_be_zero("failed, wrong or degraded requests", abnormal),
    ]
    print_checks(checks)
    fail_if_missed(checks)


if __name__ == "__main__":
    run(tail)
