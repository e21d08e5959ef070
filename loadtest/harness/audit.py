"""Judging answers against the right scores, and against the service's own counts."""

import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from loadtest.harness.dialects import Dialect
from loadtest.harness.open_loop import Exchange
from loadtest.harness.servers import HTTP, Server
from loadtest.harness.workload import Workload

Lookups = Counter[tuple[str, str]]
"""By feature view and outcome."""

_COUNTS_LAG_SECONDS = 2


@dataclass
class Audit:
    """The counts are of rows, except `failed`, which is of requests."""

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
    """`model` is the one that should be answering in the end; by default the workload's."""
    found, dialect = Audit(), Dialect(workload)
    model = model or workload.current_model
    for exchange in exchanges:
        rows = dialect.rows_of(exchange.body) if exchange.status == 200 else []
        if len(rows) != len(exchange.request.ids):
            found.failed += 1
            found.last_abnormal = exchange.due
            continue
        for asked, row in zip(exchange.request.ids, rows, strict=True):
            right, degraded = dialect.is_right(row, asked), row.get("degraded", False)
            lookups = [(view, said["lookup"]) for view, said in row.get("views", {}).items()]
            found.lookups.update(lookups)
            found.wrong += not right
            found.wrong_and_unflagged += not (right or degraded)
            found.misflagged += degraded != any(outcome != "ok" for _, outcome in lookups)
            found.degraded += degraded
            if degraded or not right or row.get("model", model) != model:
                found.last_abnormal = exchange.due
    return found


def miscounted_lookups(server: Server, seen: Lookups) -> int:
    """How far `/v1/empties` is from what the load saw, once it has had its time to catch up."""
    give_up = time.monotonic() + _COUNTS_LAG_SECONDS
    while True:
        counted = _counted_lookups(server)
        gap = (counted - seen).total() + (seen - counted).total()
        if not gap or time.monotonic() > give_up:
            return gap
        time.sleep(0.1)


def _counted_lookups(server: Server) -> Lookups:
    counted: Lookups = Counter()
    for hour in HTTP.get(f"{server.url}/v1/empties").json()["hours"]:
        view, empties = hour["feature_view"], Counter(hour["empties"]) + Counter(hour["injected"])
        counted[view, "ok"] += hour["lookups"] - empties.total()
        counted.update({(view, outcome): count for outcome, count in empties.items()})
    return counted
