"""`python -m loadtest.feature_server`: compare `/get-online-features` with `feast serve`'s."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from statistics import median
from tempfile import TemporaryDirectory
from typing import Annotated, Any, cast

import msgspec
import numpy as np
from typer import Option

from loadtest.harness.command_line import (
    Cache,
    Rounds,
    Seconds,
    cache_folder,
    fail_if_missed,
    run,
    select_by_name,
)
from loadtest.harness.comparison import RunsByScenario, Target, print_results
from loadtest.harness.cores import Cores, pick_cores
from loadtest.harness.feature_rows import PORT_VARIABLE, SERVICES, FeatureRows, id_field
from loadtest.harness.peer_servers import feast_serve_command
from loadtest.harness.report import must_be_zero, print_checks, print_table, progress
from loadtest.harness.scenarios import Request, Scenario
from loadtest.harness.server_apis import Row, ServerApi, post
from loadtest.harness.servers import FAILSOFT, Server, ServerProcess, run_process
from loadtest.harness.wrk import open_wrk

SCENARIOS = {
    "1x10-64-connections": ("ten", Scenario(connections=64)),
    "1x250": ("all", Scenario(connections=1)),
    "100x250": ("all", Scenario(connections=1, batch=100)),
    "50x200": ("two_hundred", Scenario(connections=1, batch=50)),
    "100x10-mixed": ("mixed", Scenario(connections=1, batch=100)),
    "10x384-embedding": ("embedding", Scenario(connections=1, batch=10)),
}
"""Named by rows times features. Each has its feature service."""

_PEERS = ["feast-serve", "feast-serve-precomputed"]
TARGETS = [
    Target("1x10-64-connections", 30, _PEERS),
    Target("1x250", 20, _PEERS, by="median latency"),
    Target("100x250", 20, _PEERS, by="median latency"),
]


@dataclass(frozen=True, eq=False)
class FeaturesApi:
    """As `ServerApi`, for one feature service. Both servers get the same requests."""

    rows: FeatureRows
    service: str

    @property
    def id_field(self) -> str:
        return id_field(SERVICES[self.service][0])

    def requests(self, scenario: Scenario) -> list[Request]:
        every: list[Any] = list(range(self.rows.count(SERVICES[self.service][0])))
        bodies = (
            (ids, {"feature_service": self.service, "entities": {self.id_field: ids}})
            for ids in scenario.draw(every)
        )
        return [Request(ids, post("/get-online-features", body)) for ids, body in bodies]

    def parse_rows(self, body: bytes) -> list[Row]:
        """Checks all of an answer's values and statuses, a column at a time."""
        answer = msgspec.json.decode(body)
        results = dict(zip(answer["metadata"]["feature_names"], answer["results"], strict=True))
        ids = results.pop(self.id_field)["values"]
        places, present = np.array(ids), ["PRESENT"] * len(ids)
        is_right = sorted(results) == sorted(self.rows.features(self.service)) and all(
            each["values"] == self.rows.columns[name][places].tolist()
            and each["statuses"] == present
            for name, each in results.items()
        )
        shared = {"is_right": is_right, "degraded": answer.get("degraded")}
        return [{self.id_field: each} | shared for each in ids]

    def is_correct(self, row: Row, requested_id: str) -> bool:
        return bool(row["is_right"])


@contextmanager
def _servers(
    rows: FeatureRows, cores: Cores, live_copy: bool
) -> Iterator[dict[str, ServerProcess]]:
    """All share one core. The live copy's first pass takes a tenth of it, from each alike."""
    with ExitStack() as stack:
        plain, vectors = (
            {PORT_VARIABLE: str(stack.enter_context(rows.in_redis(precomputed)).port)}
            for precomputed in (False, True)
        )
        ours = cores.on_server_core(*FAILSOFT, "serve", "--dir", str(rows.workspace))
        ours += [
            "--state-dir",
            stack.enter_context(TemporaryDirectory(prefix="failsoft-loadtest-")),
        ]
        commands = {
            "failsoft": (ours, plain | ({} if live_copy else {"FAILSOFT_REFRESH_SECONDS": "0"})),
            _PEERS[0]: (feast_serve_command(rows.repo(False), cores), plain),
            _PEERS[1]: (feast_serve_command(rows.repo(True), cores), vectors),
        }
        yield {
            name: stack.enter_context(run_process(command, variables, ready_at="/health"))
            for name, (command, variables) in commands.items()
        }


def measure(
    rows: FeatureRows,
    processes: dict[str, ServerProcess],
    scenarios: dict[str, tuple[str, Scenario]],
    seconds: int,
    rounds: int,
) -> RunsByScenario:
    results = {}
    for name, (service, scenario) in scenarios.items():
        progress(f"Running {name}")
        api = cast(ServerApi, FeaturesApi(rows, service))
        servers = {label: Server(it.process, it.port, api) for label, it in processes.items()}
        with open_wrk(scenario) as wrk:
            results[name] = wrk.run_alternating(servers, seconds, rounds)
    return results


def feature_server(
    scenario: Annotated[
        list[str] | None, Option(help=f"Run only these: {', '.join(SCENARIOS)}.")
    ] = None,
    seconds: Seconds = 2,
    rounds: Rounds = 2,
    ids: Annotated[int, Option(min=100, help="How many ids the 25 views have.")] = 100_000,
    live_copy: Annotated[bool, Option(help="Keep it, as `serve` does by default.")] = True,
    cache: Cache = None,
) -> None:
    """Benchmark failsoft beside `feast serve`, check every answer, and fail on a missed target."""
    cores, chosen = pick_cores(), select_by_name(SCENARIOS, scenario)
    with cache_folder(cache) as folder:
        rows = FeatureRows(folder / f"features-{ids}", ids)
        rows.prepare()
        cores.pin_to_load_core()
        with _servers(rows, cores, live_copy) as processes:
            results = measure(rows, processes, chosen, seconds, rounds)
    print_results(results)
    print_table(
        ["p99 latency", "failsoft", *_PEERS],
        (
            [
                name,
                *(
                    f"{median(it.p99_ms for it in runs.each):,.3f} ms"
                    for runs in by_server.values()
                ),
            ]
            for name, by_server in results.items()
        ),
    )
    every = [runs for by_server in results.values() for runs in by_server.values()]
    checks = [check for target in TARGETS if (check := target.check(results))] + [
        must_be_zero(f"{count} requests", sum(runs.total(count) for runs in every))
        for count in ("failed", "wrong", "degraded")
    ]
    print_checks(checks)
    fail_if_missed(checks)


if __name__ == "__main__":
    run(feature_server)
