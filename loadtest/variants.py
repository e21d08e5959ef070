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
    fail_if_missed,
    run,
    select_by_name,
)
from loadtest.harness.comparison import RunsByScenario, start_servers
from loadtest.harness.cores import pick_cores
from loadtest.harness.report import Check, at_least, must_be_zero, print_table, progress
from loadtest.harness.scenarios import SIZES
from loadtest.harness.variant_servers import VARIANTS, plain
from loadtest.harness.wrk import Runs, open_wrk

_PLAIN = "plain"
_MIN_SHARE = dict.fromkeys(VARIANTS.keys() - {"sqlite"}, 0.5)


def variants(
    names: Annotated[list[str] | None, Argument(help=f"Any of: {', '.join(VARIANTS)}.")] = None,
    size: Annotated[list[str] | None, Option(help=f"Run only these: {', '.join(SIZES)}.")] = None,
    seconds: Seconds = 1,
    rounds: Rounds = 3,
    customers: Customers = 100_000,
    cache: Cache = None,
) -> None:
    """Set each variant beside the plain path, check every answer, and fail on a missed target."""
    setups, sizes = {_PLAIN: plain} | select_by_name(VARIANTS, names), select_by_name(SIZES, size)
    cores = pick_cores()
    results: RunsByScenario = {}
    with cache_folder(cache) as folder:
        workload = shop.prepare(folder, customers)
        cores.pin_to_load_core()
        with start_servers(setups, workload, cores) as servers:
            for name, scenario in sizes.items():
                progress(f"Running {name}")
                with open_wrk(scenario) as wrk:
                    results[name] = wrk.run_alternating(servers, seconds, rounds, warm_up=False)
    print_table(
        ["ids in a request", *results],
        ([name, *(_cell(runs, name) for runs in results.values())] for name in setups),
    )
    checks = list(variant_checks(results))
    fail_if_missed(checks)
    progress(f"All {len(checks)} checks are met.")


def variant_checks(results: RunsByScenario) -> Iterator[Check]:
    for size, runs in results.items():
        for name, own in runs.items():
            what = f"{name}, {size}"
            yield must_be_zero(f"{what}: failed requests", own.total("failed"))
            yield must_be_zero(f"{what}: wrong or wrongly flagged answers", own.total("wrong"))
            if minimum := _MIN_SHARE.get(name):
                yield at_least(f"{what}: share of plain", _share(runs, name), minimum, "{:.1%}")


def _share(runs: Mapping[str, Runs], name: str) -> float:
    return runs[name].rate / runs[_PLAIN].rate


def _cell(runs: Mapping[str, Runs], name: str) -> str:
    return f"{runs[name].rate:,.0f} rows/s" if name == _PLAIN else f"{_share(runs, name):.0%}"


if __name__ == "__main__":
    run(variants)
