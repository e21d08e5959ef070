"""Check answers against the expected scores, and against the service's own counts."""

import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from loadtest.harness.open_loop import Exchange
from loadtest.harness.server_apis import ServerApi
from loadtest.harness.servers import HTTP, Server
from loadtest.harness.workload import Workload

Lookups = Counter[tuple[str, str]]
"""By feature view and outcome."""

_COUNTS_LAG_SECONDS = 2


@dataclass
class Audit:
    """What the checks found. The counts are of rows, except `failed`, which is of requests."""

    failed: int = 0
    wrong: int = 0
    wrong_and_unflagged: int = 0
    misflagged: int = 0
    """`degraded` disagrees with the lookups."""
    degraded: int = 0
    lookups: Lookups = field(default_factory=Counter)
    last_abnormal: float = 0
    """When the last request that failed, or got a wrong, degraded or outdated answer, was due."""

    def outcomes(self, *names: str) -> int:
        return sum(count for (_, outcome), count in self.lookups.items() if outcome in names)


def audit(exchanges: Iterable[Exchange], workload: Workload, model: str | None = None) -> Audit:
    """Check every answer, and count the problems.

    `model` is the id of the model that should answer last; by default the workload's current one.
    """
    found, api = Audit(), ServerApi(workload)
    model = model or workload.current_model
    for exchange in exchanges:
        rows = api.parse_rows(exchange.body) if exchange.status == 200 else []
        if len(rows) != len(exchange.request.ids):
            found.failed += 1
            found.last_abnormal = exchange.due
            continue
        for requested_id, row in zip(exchange.request.ids, rows, strict=True):
            correct, degraded = api.is_correct(row, requested_id), row.get("degraded", False)
            lookups = [(view, details["lookup"]) for view, details in row.get("views", {}).items()]
            found.lookups.update(lookups)
            found.wrong += not correct
            found.wrong_and_unflagged += not (correct or degraded)
            found.misflagged += degraded != any(outcome != "ok" for _, outcome in lookups)
            found.degraded += degraded
            if degraded or not correct or row.get("model", model) != model:
                found.last_abnormal = exchange.due
    return found


def miscounted_lookups(server: Server, seen: Lookups) -> int:
    """Return by how many lookups `/v1/empties` differs from `seen`, after time to catch up."""
    deadline = time.monotonic() + _COUNTS_LAG_SECONDS
    while True:
        counted = _counted_lookups(server)
        gap = (counted - seen).total() + (seen - counted).total()
        if not gap or time.monotonic() > deadline:
            return gap
        time.sleep(0.1)


def _counted_lookups(server: Server) -> Lookups:
    counted: Lookups = Counter()
    for hour in HTTP.get(f"{server.url}/v1/empties").json()["hours"]:
        view, empties = hour["feature_view"], Counter(hour["empties"]) + Counter(hour["injected"])
        counted[view, "ok"] += hour["lookups"] - empties.total()
        counted.update({(view, outcome): count for outcome, count in empties.items()})
    return counted
