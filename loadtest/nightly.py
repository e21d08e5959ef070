"""`python -m loadtest.nightly`: time each step of a large shop, from a CSV to a served score."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Annotated

import duckdb
import httpx
import psutil
import redis
from typer import Argument, Option

from failsoft.files.atomic import replacing
from failsoft_offline.jobs.private_redis import PrivateRedis
from failsoft_offline.shop.ingestion import Choices, ingest_frame
from failsoft_offline.shop.layout import Shop, store_at
from failsoft_offline.shop.simulation import END, FIRST_ID, REGULAR, simulate
from loadtest.harness.command_line import Cache, cache_folder, fail_if_missed, run, select_by_name
from loadtest.harness.errors import LoadTestError
from loadtest.harness.report import (
    Check,
    at_least,
    at_most,
    must_be_zero,
    print_checks,
    print_table,
    progress,
)
from loadtest.harness.servers import FAILSOFT, FEAST, environment, run_process

_BASKET = 3.55
"""Gives twenty lines a customer."""
_GB = 1e9
_ROUNDS = 3


@dataclass(frozen=True)
class StepCost:
    seconds: float
    peak_bytes: int


def end_to_end(folder: Path, customers: int) -> list[Check]:
    """Run every step for a tenth of the customers, and then for all of them."""
    exports = dict(_export(folder, count) for count in (customers // 10, customers))
    runs = {lines: _run_all_steps(export) for lines, export in exports.items()}
    (few, small), (many, large) = runs.items()
    print_table(
        ["order lines", *large],
        (
            [
                f"{lines:,}",
                *(f"{s.seconds:.0f} s, {s.peak_bytes / _GB:.1f} GB" for s in steps.values()),
            ]
            for lines, steps in runs.items()
        ),
    )
    before, after = (sum(step.seconds for step in steps.values()) for steps in (small, large))
    peak = max(step.peak_bytes for step in large.values())
    return [
        at_most("from the CSV to a served score", after, 600, "{:.0f} s"),
        at_most("peak memory, with Redis's", peak / _GB, 6, "{:.1f} GB"),
        at_most("growth in time", after / before, many / few, "{:.1f} times"),
    ]


def compare_materialize(_: Path, customers: int) -> list[Check]:
    """Alternate `failsoft materialize` and `feast materialize`, each into an empty Redis."""
    with tempfile.TemporaryDirectory() as root, PrivateRedis() as server:
        shop, client = Shop.at(Path(root)), redis.Redis(port=server.port)
        lines = simulate(customers // 10, basket=1)
        ingest_frame(shop, lines, Choices(online_store=store_at(server.url)))
        commands = {
            "failsoft": [*FAILSOFT, "materialize", "--dir", root],
            "feast": [FEAST, "-c", str(shop.repo), "materialize", "2000-01-01", END.isoformat()],
        }
        steps: dict[str, list[StepCost]] = {name: [] for name in commands}
        stored = {}
        for name in [*commands] * _ROUNDS:
            client.flushall()
            steps[name].append(_timed(commands[name], server))
            stored[name] = _contents(client)
    seconds = {name: median(step.seconds for step in own) for name, own in steps.items()}
    print_table(
        [f"materialize, {customers // 10:,} customers", "time", "peak memory"],
        (
            [name, f"{seconds[name]:.1f} s", f"{max(s.peak_bytes for s in own) / _GB:.1f} GB"]
            for name, own in steps.items()
        ),
    )
    differing = {key for key, _ in stored["failsoft"] ^ stored["feast"]}
    return [
        at_least(
            "speed against Feast's", seconds["feast"] / seconds["failsoft"], 1.5, "{:.1f} times"
        ),
        must_be_zero("keys whose bytes differ", len(differing)),
        must_be_zero("customers missing", customers // 10 - len(stored["failsoft"])),
    ]


def _export(folder: Path, customers: int) -> tuple[int, Path]:
    """Write a CSV in time order, with Online Retail II's headers. Return its row count and path."""
    path = folder / f"orders-{customers}.csv"
    if not path.exists():
        progress(f"Simulating {customers:,} customers")
        with replacing(path) as draft, tempfile.TemporaryDirectory() as scratch:
            for start in range(0, customers, 100_000):
                count, first_id = min(100_000, customers - start), FIRST_ID + start
                lines = simulate(count, basket=_BASKET, first_id=first_id)
                lines.assign(order=f"{start // 100_000 + 1}" + lines["order"]).to_parquet(
                    f"{scratch}/{start}.parquet"
                )
            database = duckdb.connect()
            database.sql("SET enable_progress_bar = false")
            database.read_parquet(f"{scratch}/*.parquet").order('time, "order"').select(
                '"order" AS Invoice, product AS StockCode, quantity::INT AS Quantity, '
                "time AT TIME ZONE 'UTC' AS InvoiceDate, price AS Price, "
                'customer AS "Customer ID", country AS Country'
            ).write_csv(str(draft))
    with path.open("rb") as file:
        return sum(1 for _ in file) - 1, path


def _run_all_steps(export: Path) -> dict[str, StepCost]:
    with tempfile.TemporaryDirectory() as root, PrivateRedis() as server:
        commands = [["ingest", str(export), "--redis", server.url], ["train"], ["materialize"]]
        steps = {each[0]: _timed([*FAILSOFT, *each, "--dir", root], server) for each in commands}
        started = time.monotonic()
        with run_process(
            [*FAILSOFT, "serve", "--dir", root, "--as-of", END.isoformat()]
        ) as service:
            body = {"customer_id": REGULAR}
            answer = httpx.post(f"{service.url}/v1/score", json=body, trust_env=False).json()
            memory = service.process.memory_info().rss + _memory_of(server)
            steps["serve"] = StepCost(time.monotonic() - started, memory)
    if answer.get("degraded", True):
        raise LoadTestError(f"The first answer was not a healthy one: {answer}.")
    return steps


def _timed(command: Sequence[str], server: PrivateRedis) -> StepCost:
    progress(" ".join(command))
    started = time.monotonic()
    every_core = {"OMP_NUM_THREADS": str(os.cpu_count())}
    process = subprocess.Popen(command, env=environment(**every_core), stdout=sys.stderr)
    child, peak = psutil.Process(process.pid), 0
    while process.poll() is None:
        peak = max(peak, child.memory_info().rss + _memory_of(server))
        time.sleep(0.02)
    if process.returncode:
        raise LoadTestError(f"{' '.join(command)} failed.")
    return StepCost(time.monotonic() - started, peak)


def _memory_of(server: PrivateRedis) -> int:
    return int(psutil.Process(server.process.pid).memory_info().rss)


def _contents(client: redis.Redis) -> set[tuple[bytes, frozenset[object]]]:
    keys = list(client.scan_iter(count=10_000))
    pipeline = client.pipeline(transaction=False)
    for key in keys:
        pipeline.hgetall(key)
    rows = zip(keys, pipeline.execute(), strict=True)
    return {(key, frozenset(fields.items())) for key, fields in rows}


BENCHMARKS = {"size": end_to_end, "materialize": compare_materialize}


def nightly(
    names: Annotated[list[str] | None, Argument(help=f"Any of: {', '.join(BENCHMARKS)}.")] = None,
    customers: Annotated[
        int, Option(min=3000, help="In the largest shop. `materialize` takes a tenth of them.")
    ] = 1_000_000,
    cache: Cache = None,
) -> None:
    """Time a shop's nightly commands, and fail on a missed target."""
    with cache_folder(cache) as folder:
        benchmarks = select_by_name(BENCHMARKS, names).values()
        checks = [check for benchmark in benchmarks for check in benchmark(folder, customers)]
    print_checks(checks)
    fail_if_missed(checks)


if __name__ == "__main__":
    run(nightly)
