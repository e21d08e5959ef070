"""`python -m loadtest.million`: compare a shop of 1,000,000 customers with one of 100,000."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Annotated

from typer import Option

from loadtest.harness import shop
from loadtest.harness.command_line import Cache, Rounds, Seconds, run, select_by_name
from loadtest.harness.comparison import Comparison, Target
from loadtest.harness.cores import Cores
from loadtest.harness.scenarios import SIZES
from loadtest.harness.servers import Server
from loadtest.harness.variant_servers import plain
from loadtest.harness.workload import Deployment


@contextmanager
def million(deployment: Deployment, cores: Cores) -> Iterator[Server]:
    workload = shop.prepare(deployment.workload.cache, 1_000_000)
    with workload.on_own_redis() as (own, _), plain(own, cores) as server:
        yield server


COMPARISON = Comparison(
    shop.prepare,
    servers={"plain": plain, "million": million},
    scenarios=SIZES,
    targets=[Target(size, 0.8, ["plain"], server="million") for size in SIZES],
)


def compare(
    size: Annotated[list[str] | None, Option(help=f"Run only these: {', '.join(SIZES)}.")] = None,
    seconds: Seconds = 1,
    rounds: Rounds = 15,
    cache: Cache = None,
) -> None:
    """Benchmark the two shops in turn, check every answer, and fail on a missed target."""
    gc.disable()  # The collector would scan a million rows again and again during the checks.
    replace(COMPARISON, scenarios=select_by_name(SIZES, size)).run(cache, seconds, rounds, 100_000)


if __name__ == "__main__":
    run(compare)
