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
    fail_on_a_miss,
    run,
)
from loadtest.harness.comparison import started
from loadtest.harness.cores import pick_cores
from loadtest.harness.open_loop import latency_ms, offering
from loadtest.harness.report import at_most, none_of, print_checks, print_table, progress
from loadtest.harness.scenarios import CROWD, Request
from loadtest.harness.servers import Contender, Server, failsoft
from loadtest.harness.wrk import wrk_for

_CONTENDERS: dict[str, Contender] = {"failsoft": failsoft, "constant": peer_servers.constant}
_CALM_RATE = 2000
_PERCENTILES = (50, 99, 99.9)
_LEAD_IN_SECONDS = 0.5
"""Connections are still being opened, so its latencies are left out."""


@dataclass(frozen=True)
class Tail:
    ms: dict[float, float]
    """By percentile."""
    server_busy: float
    """By its own clock. The kernel samples a core's use at ticks, which a steady load can miss."""
    abnormal: int


def tail_of(server: Server, requests: list[Request], rate: float, seconds: float) -> Tail:
    with offering(server.port, requests, rate) as exchanges:
        time.sleep(_LEAD_IN_SECONDS)
        cpu_before = server.cpu_seconds()
        time.sleep(seconds)
        busy = (server.cpu_seconds() - cpu_before) / seconds
    if server.is_checked:
        found = audit(exchanges, server.dialect.workload)
        abnormal = found.failed + found.wrong + found.degraded
    else:
        abnormal = sum(exchange.status != 200 for exchange in exchanges)
    steady = exchanges[int(_LEAD_IN_SECONDS * rate) :]
    ms = {each: latency_ms(steady, each) for each in _PERCENTILES}
    return Tail(ms, busy, abnormal)


def tail(
    seconds: Seconds = 5, rounds: Rounds = 3, customers: Customers = 100_000, cache: Cache = None
) -> None:
    """Send 2,000 requests a second and then half of the peak, and fail on a missed target."""
    cores = pick_cores()
    with cache_folder(cache) as folder:
        workload = shop.prepare(folder, customers)
        cores.confine_load()
        with started(_CONTENDERS, workload, cores) as servers, wrk_for(CROWD) as wrk:
            peak = wrk.take_turns({"peak": servers["failsoft"]}, 2, rounds)["peak"].rate
            progress(f"The peak is {peak:,.0f} requests a second")
            requests = servers["failsoft"].dialect.requests(CROWD)
            runs: dict[tuple[float, str], list[Tail]] = {}
            for rate in (_CALM_RATE, peak / 2):
                for name in [*servers] * rounds:
                    measured = tail_of(servers[name], requests, rate, seconds)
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
    ratio = ms(_CALM_RATE, "failsoft") / ms(_CALM_RATE, "constant")
    abnormal = sum(each.abnormal for tails in runs.values() for each in tails)
    checks = [
        at_most(f"{_CALM_RATE:,} a second: p99, failsoft ÷ constant", ratio, 5, "{:.2f}"),
        at_most("half of peak: p99", ms(peak / 2, "failsoft"), 25, "{:.1f} ms"),
        none_of("failed, wrong or degraded requests", abnormal),
    ]
    print_checks(checks)
    fail_on_a_miss(checks)


if __name__ == "__main__":
    run(tail)
