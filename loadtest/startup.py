"""`python -m loadtest.startup`: how long each command takes to start, and to finish."""

import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Annotated

from typer import Argument

from failsoft.model.repository import PIPELINE
from failsoft.workspace.paths import Workspace
from failsoft_offline.jobs.private_redis import PrivateRedis
from failsoft_offline.shop.simulation import REGULAR, simulate
from loadtest.harness import shop
from loadtest.harness.command_line import (
    Cache,
    Customers,
    Rounds,
    cache_folder,
    fail_if_missed,
    run,
    select_by_name,
)
from loadtest.harness.cores import Cores, pick_cores
from loadtest.harness.report import Check, at_most, print_checks, print_table, progress
from loadtest.harness.servers import ADMIN_TOKEN, FAILSOFT, failsoft, run_process, run_to_completion
from loadtest.harness.workload import Workload

_SMALL_SHOP = 4000
_IMPORT_MICROSECONDS = re.compile(r"^import time: +(\d+) \|", re.MULTILINE)


@dataclass(frozen=True)
class Timing:
    seconds: float
    importing: float | None = None


def readiness(workload: Workload, cores: Cores, rounds: int) -> list[Check]:
    """Time each start on the server's core, after one round that warms the caches."""
    with workload.on_own_redis() as (deployment, _):

        def until_ready() -> float:
            started = time.monotonic()
            with failsoft(deployment, cores):
                return time.monotonic() - started

        def until_done(*command: str) -> Callable[[], float]:
            return lambda: _timed(cores.on_server_core(*command)).seconds

        steps = {
            "`failsoft --help`": until_done(*FAILSOFT, "--help"),
            # Skip the shutdown, because the time of `serve` does not include it either.
            "`import feast, sklearn`": until_done(
                sys.executable, "-c", "import os, feast, sklearn; os._exit(0)"
            ),
            "`failsoft serve`, until ready": until_ready,
        }
        times = [[step() for step in steps.values()] for _ in range(1 + rounds)][1:]
    help_time, importing, serve_time = medians = [median(each) for each in zip(*times, strict=True)]
    print_table(
        ["on one core", "median time"],
        ([name, f"{seconds:.2f} s"] for name, seconds in zip(steps, medians, strict=True)),
    )
    return [
        at_most("--help", help_time, 0.3, "{:.2f} s"),
        at_most("serve, beyond importing", serve_time - importing, 1.5, "{:.2f} s"),
    ]


def commands(scratch: Path) -> Iterator[tuple[str, Timing]]:
    """Time each command on a small shop. Later commands use the results of earlier ones."""
    export, workspace = scratch / "orders.csv", Workspace(scratch / "shop")
    simulate(_SMALL_SHOP).to_csv(export, index=False)
    here = ("--dir", str(workspace.root))

    def timed(name: str, *flags: str) -> tuple[str, Timing]:
        timing = _timed([*FAILSOFT, *name.split(), *flags], PYTHONPROFILEIMPORTTIME="1")
        progress(f"{name} took {timing.seconds:.1f} s")
        return name, timing

    with PrivateRedis() as redis:
        yield timed("ingest", str(export), "--redis", redis.url, *here)
        yield timed("train --model logistic", "--force", *here)
        yield timed("train", "--force", *here)
        for name in ("materialize", "snapshot", "doctor"):
            yield timed(name, *here)
        yield timed("score", "--out", str(scratch / "scores.csv"), *here)
        yield timed(
            "adopt",
            *("--feast-repo", str(workspace.root / "feature_repo")),
            *("--feature-service", "repurchase", "--model", str(workspace.model_dir / PIPELINE)),
            *("--dir", str(scratch / "adopted")),
        )
        started = time.monotonic()
        with run_process([*FAILSOFT, "serve", "--chaos", *here], ADMIN_TOKEN) as service:
            yield "serve", Timing(time.monotonic() - started)
            yield timed("chaos list", "--port", str(service.port), *here)
        for name in ("replay --quick", "study features --quick", "study pipeline --quick"):
            yield timed(name, *here)
        yield timed("rollback", *here)
        yield timed("forget", str(REGULAR), *here)
    started = time.monotonic()
    with run_process([*FAILSOFT, "demo", "--dir", str(scratch / "demo")]):
        yield "demo", Timing(time.monotonic() - started)


def startup(
    names: Annotated[list[str] | None, Argument(help="Any of: ready, commands.")] = None,
    rounds: Rounds = 5,
    customers: Customers = 100_000,
    cache: Cache = None,
) -> None:
    """Time `--help`, `serve` and then every command, and fail on a missed target."""
    parts, checks = select_by_name(dict.fromkeys(["ready", "commands"]), names), []
    if "ready" in parts:
        with cache_folder(cache) as folder:
            checks = readiness(shop.prepare(folder, customers), pick_cores(), rounds)
        print_checks(checks)
    if "commands" in parts:
        with tempfile.TemporaryDirectory(prefix="failsoft-loadtest-") as scratch:
            rows = [_cells(name, timing) for name, timing in commands(Path(scratch))]
        print_table(["command", "until done or ready", "of which importing"], rows)
    fail_if_missed(checks)


def _timed(command: Sequence[str], **variables: str) -> Timing:
    started = time.monotonic()
    errors = run_to_completion(command, **ADMIN_TOKEN, **variables)
    seconds = time.monotonic() - started
    return Timing(seconds, sum(map(int, _IMPORT_MICROSECONDS.findall(errors))) / 1e6)


def _cells(name: str, timing: Timing) -> list[str]:
    importing = "" if timing.importing is None else f"{timing.importing:.1f} s"
    return [f"`{name}`", f"{timing.seconds:.1f} s", importing]


if __name__ == "__main__":
    run(startup)
