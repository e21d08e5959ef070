"""`python -m loadtest.variants`: what each option, fault and store costs."""

from collections.abc import Iterator, Mapping
from typing import Annotated

from typer import Argument, Option

from loadtest.harness import shop
from loadtest.harness.command_line import (
    Cache,
    Customers,
    Rounds,
    Seconds,
    cache_folder,
    fail_on_a_miss,
    picked,
    run,
)
from loadtest.harness.comparison import Results, started
from loadtest.harness.cores import pick_cores
from loadtest.harness.report import Check, at_least, none_of, print_table, progress
from loadtest.harness.scenarios import SIZES
from loadtest.harness.setups import SETUPS, plain
from loadtest.harness.wrk import Runs, wrk_for

_PLAIN = "plain"
_LEAST_SHARE = dict.fromkeys(SETUPS.keys() - {"sqlite"}, 0.5)


def variants(
    names: Annotated[list[str] | None, Argument(help=f"Any of: {', '.join(SETUPS)}.")] = None,
    size: Annotated[list[str] | None, Option(help=f"Run only these: {', '.join(SIZES)}.")] = None,
    seconds: Seconds = 1,
    rounds: Rounds = 3,
    customers: Customers = 100_000,
    cache: Cache = None,
) -> None:
    """Set each variant beside the plain path, check every answer, and fail on a missed target."""
    setups, sizes = {_PLAIN: plain} | picked(SETUPS, names), picked(SIZES, size)
    cores = pick_cores()
    results: Results = {}
    with cache_folder(cache) as folder:
        workload = shop.prepare(folder, customers)
        cores.confine_load()
        with started(setups, workload, cores) as servers:
            for name, scenario in sizes.items():
                progress(f"Running {name}")
                with wrk_for(scenario) as wrk:
                    results[name] = wrk.take_turns(servers, seconds, rounds, warm_up=False)
    print_table(
        ["ids in a request", *results],
        ([name, *(_cell(runs, name) for runs in results.values())] for name in setups),
    )
    checks = list(checks_of(results))
    fail_on_a_miss(checks)
    progress(f"All {len(checks)} checks are met.")


def checks_of(results: Results) -> Iterator[Check]:
    for size, runs in results.items():
        for name, own in runs.items():
            what = f"{name}, {size}"
            yield none_of(f"{what}: failed requests", own.total("failed"))
            yield none_of(f"{what}: wrong or wrongly flagged answers", own.total("wrong"))
            if least := _LEAST_SHARE.get(name):
                yield at_least(f"{what}: share of plain", _share(runs, name), least, "{:.1%}")


def _share(runs: Mapping[str, Runs], name: str) -> float:
    return runs[name].rate / runs[_PLAIN].rate


def _cell(runs: Mapping[str, Runs], name: str) -> str:
    return f"{runs[name].rate:,.0f} rows/s" if name == _PLAIN else f"{_share(runs, name):.0%}"


if __name__ == "__main__":
    run(variants)
