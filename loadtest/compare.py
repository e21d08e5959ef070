"""`python -m loadtest.compare`: failsoft's speed beside other ways to serve the same scores."""

from dataclasses import replace
from typing import Annotated

from typer import Argument, Option

from loadtest import precomputed, shop
from loadtest.command_line import Cache, Customers, picked, run

COMPARISONS = {"shop": shop.COMPARISON, "precomputed": precomputed.COMPARISON}


def compare(
    name: Annotated[str, Argument(help=f"One of: {', '.join(COMPARISONS)}.")] = "shop",
    server: Annotated[list[str] | None, Option(help="Run only these servers.")] = None,
    scenario: Annotated[list[str] | None, Option(help="Run only these scenarios.")] = None,
    seconds: Annotated[int, Option(min=1, max=60, help="The length of one run.")] = 3,
    rounds: Annotated[int, Option(min=1, help="Runs of each server in each scenario.")] = 3,
    customers: Customers = 100_000,
    cache: Cache = None,
) -> None:
    """Benchmark failsoft beside its peers, check every answer, and fail on a missed target."""
    whole = picked(COMPARISONS, [name])[name]
    comparison = replace(
        whole, servers=picked(whole.servers, server), scenarios=picked(whole.scenarios, scenario)
    )
    comparison.run(cache, seconds, rounds, customers)


if __name__ == "__main__":
    run(compare)
