"""`python -m loadtest.compare`: compare failsoft's speed with other ways to serve the scores."""

from dataclasses import replace
from typing import Annotated

from typer import Option

from loadtest.harness import peer_servers, servers, shop
from loadtest.harness.command_line import Cache, Customers, Rounds, Seconds, run, select_by_name
from loadtest.harness.comparison import Comparison, Target
from loadtest.harness.precomputed import precomputed
from loadtest.harness.scenarios import BATCHES, MANY_CONNECTIONS, ONE_CONNECTION

_SCORING_PEERS: dict[str, servers.ServerFactory] = {
    "usual": peer_servers.usual,
    "usual-precomputed": precomputed(peer_servers.usual),
    "bentoml": peer_servers.bentoml,
    "bentoml-precomputed": precomputed(peer_servers.bentoml),
    "mlserver": peer_servers.mlserver,
    "mlserver-precomputed": precomputed(peer_servers.mlserver),
}

COMPARISON = Comparison(
    shop.prepare,
    servers={
        "failsoft": servers.failsoft,
        **_SCORING_PEERS,
        "feast-serve": peer_servers.feast_serve,
        "constant": peer_servers.constant,
    },
    scenarios={
        "1-connection": ONE_CONNECTION,
        "64-connections": MANY_CONNECTIONS,
        "batches-of-1000": BATCHES,
    },
    targets=[
        Target("1-connection", 8, [*_SCORING_PEERS], by="median latency"),
        Target("64-connections", 20, [*_SCORING_PEERS]),
        Target("batches-of-1000", 15, [*_SCORING_PEERS]),
        Target("64-connections", 0.5, ["constant"]),
    ],
)


def compare(
    server: Annotated[
        list[str] | None, Option(help=f"Run only these: {', '.join(COMPARISON.servers)}.")
    ] = None,
    scenario: Annotated[
        list[str] | None, Option(help=f"Run only these: {', '.join(COMPARISON.scenarios)}.")
    ] = None,
    seconds: Seconds = 2,
    rounds: Rounds = 3,
    customers: Customers = 100_000,
    cache: Cache = None,
) -> None:
    """Benchmark failsoft beside its peers, check every answer, and fail on a missed target."""
    replace(
        COMPARISON,
        servers=select_by_name(COMPARISON.servers, server),
        scenarios=select_by_name(COMPARISON.scenarios, scenario),
    ).run(cache, seconds, rounds, customers)


if __name__ == "__main__":
    run(compare)
