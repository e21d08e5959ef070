"""`python -m loadtest.open_page`: what an open status page costs scoring."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from statistics import median

import httpx

from loadtest.harness import servers, shop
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
from loadtest.harness.report import at_most, must_be_zero, print_checks, print_table
from loadtest.harness.scenarios import MANY_CONNECTIONS
from loadtest.harness.wrk import Runs, open_wrk

_MANY = 20
"""One page costs less than the noise between runs, so many pages are measured too."""
_MAX_COST = 0.03


@contextmanager
def open_pages(url: str, pages: int) -> Iterator[None]:
    """Poll once a second for each page, as a browser does, but without a browser's CPU use."""
    closed = threading.Event()

    def keep_polling() -> None:
        with httpx.Client(base_url=url, trust_env=False) as client:
            due = time.monotonic()
            while not closed.wait(max(due - time.monotonic(), 0)):
                client.get("/v1/status", params={"since": int(time.time()) - 1}).raise_for_status()
                due += 1 / pages

    with ThreadPoolExecutor(1) as pool:
        polling = [pool.submit(keep_polling)] if pages else []
        try:
            yield
        finally:
            closed.set()
    for each in polling:
        each.result()


def open_page(
    seconds: Seconds = 2,
    rounds: Rounds = 12,
    customers: Customers = 100_000,
    cache: Cache = None,
) -> None:
    """Score at full speed with no page, one and many open in turn, and fail if one costs 3%."""
    cores = pick_cores()
    runs = {pages: Runs(MANY_CONNECTIONS, []) for pages in (1, 0, _MANY)}
    with cache_folder(cache) as folder:
        workload = shop.prepare(folder, customers)
        cores.pin_to_load_core()
        with (
            workload.on_own_redis() as (deployment, _),
            servers.failsoft(deployment, cores) as server,
            open_wrk(MANY_CONNECTIONS) as wrk,
        ):
            wrk.run(server, 1)
            for _ in range(rounds):
                for pages, measured in runs.items():
                    measured.each.append(wrk.run(server, seconds, open_pages(server.url, pages)))

    def cost(pages: int) -> float:
        """Return the share of throughput lost. Comparing within each round cancels out drift."""
        pairs = zip(runs[pages].rates, runs[0].rates, strict=True)
        return median(1 - with_pages / without for with_pages, without in pairs)

    print_table(
        ["open pages", "requests/s", "slowest to fastest run", "throughput lost"],
        (
            [
                str(pages),
                f"{measured.rate:,.0f}",
                f"{min(measured.rates):,.0f} to {max(measured.rates):,.0f}",
                f"{cost(pages):.1%}",
            ]
            for pages, measured in sorted(runs.items())
        ),
    )
    checks = [
        at_most("cost of one page", cost(1), _MAX_COST, "{:.2%}"),
        at_most(f"cost of each of {_MANY} pages", cost(_MANY) / _MANY, _MAX_COST, "{:.2%}"),
        *(
            must_be_zero(f"{count} requests", sum(each.total(count) for each in runs.values()))
            for count in ("failed", "wrong", "degraded")
        ),
    ]
    print_checks(checks)
    fail_if_missed(checks)


if __name__ == "__main__":
    run(open_page)
