"""`python -m loadtest.postgres`: failsoft on Postgres, beside its peers and under faults."""

from dataclasses import replace
from typing import Annotated

from typer import Option

from loadtest.drill import RATES, print_drills, run_drill
from loadtest.drills.postgres_faults import POSTGRES_FAULTS
from loadtest.harness import peer_servers, postgres_shop, servers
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
from loadtest.harness.comparison import Comparison, Target, print_results
from loadtest.harness.cores import pick_cores
from loadtest.harness.postgres_shop import precomputed
from loadtest.harness.report import print_checks, progress
from loadtest.harness.scenarios import MANY_CONNECTIONS, ONE_CONNECTION

_DRILL_CUSTOMERS = 10_000
_PEERS: dict[str, servers.ServerFactory] = {
    "usual": peer_servers.usual,
    "bentoml": peer_servers.bentoml,
    "bentoml-precomputed": precomputed(peer_servers.bentoml),
    "mlserver": peer_servers.mlserver,
    "mlserver-precomputed": precomputed(peer_servers.mlserver),
}

COMPARISON = Comparison(
    postgres_shop.prepare,
    servers={"failsoft": servers.failsoft, **_PEERS},
    scenarios={"64-connections": MANY_CONNECTIONS, "1-connection": ONE_CONNECTION},
    targets=[Target("64-connections", 10, [*_PEERS])],
    deploy=postgres_shop.on_own_postgres,
)


def postgres(
    server: Annotated[
        list[str] | None, Option(help=f"Compare only these: {', '.join(COMPARISON.servers)}.")
    ] = None,
    scenario: Annotated[
        list[str] | None, Option(help=f"Run only these: {', '.join(COMPARISON.scenarios)}.")
    ] = None,
    drill: Annotated[
        list[str] | None, Option(help=f"Run only these: {', '.join(POSTGRES_FAULTS)}.")
    ] = None,
    with_comparison: Annotated[bool, Option("--comparison/--no-comparison")] = True,
    with_drills: Annotated[bool, Option("--drills/--no-drills")] = True,
    seconds: Seconds = 2,
    rounds: Rounds = 3,
    customers: Customers = 100_000,
    cache: Cache = None,
) -> None:
    """Benchmark and drill failsoft on Postgres, check every answer, and fail on a missed target."""
    comparison = replace(
        COMPARISON,
        servers=select_by_name(COMPARISON.servers, server),
        scenarios=select_by_name(COMPARISON.scenarios, scenario),
    )
    faults, cores, checks = select_by_name(POSTGRES_FAULTS, drill), pick_cores(), []
    with cache_folder(cache) as folder:
        cores.pin_to_load_core()
        if with_comparison:
            results = comparison.measure(
                comparison.prepare(folder, customers), cores, seconds, rounds
            )
            print_results(results)
            checks += comparison.checks(results)
        if with_drills:
            workload = postgres_shop.prepare(
                folder, min(customers, _DRILL_CUSTOMERS), vectors=False
            )
            rows = []
            for name, fault in faults.items():
                progress(f"Running {name}")
                outcome = run_drill(fault, "failsoft", RATES["failsoft"], workload, cores)
                rows.append([name, "failsoft", *outcome.cells()])
                checks += outcome.checks(name)
            print_drills(rows)
    print_checks(checks)
    fail_if_missed(checks)


if __name__ == "__main__":
    run(postgres)
