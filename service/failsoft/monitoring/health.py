"""The health of one worker, and the combined health of all workers."""

import math
from collections.abc import Sequence
from typing import Literal, Self

import msgspec

from failsoft.features.live.state import LOST, OUTDATED, Method
from failsoft.scoring.feature_server import Serving

Part = Literal["settings", "model", "snapshot", "store", "forgotten", "registry"]


class StoreHealth(msgspec.Struct, frozen=True):
    breaker: Literal["closed", "open"]
    failure: str | None
    """Why the latest round trip failed, if it did."""
    injected: bool


class SnapshotHealth(msgspec.Struct, frozen=True):
    rows: int
    bytes: int
    age_seconds: dict[str, int]
    """The age of each view's newest row."""
    lag_seconds: dict[str, int]
    """Since all of each view's rows were last known to match the store."""
    max_lag_seconds: dict[str, float]
    """The default policy's limit, for the views that have one."""


class LiveCopyHealth(msgspec.Struct, frozen=True):
    follows_by: Method | None
    is_complete: bool
    """Whether it has had a full pass over the store."""
    missing_grants: list[str]
    lost_rows: dict[str, int]
    """By view: the rows that the store lost, or has a corrupt value in."""
    outdated_rows: dict[str, int]
    error: str | None
    """Why it cannot be written, if it cannot."""

    def problems(self) -> list[str]:
        remedy = "Materialize them again, or accept that with `failsoft snapshot --force`."
        problems = [
            f"The store has {damage} {rows:,} rows of {view}. The live copy keeps them. {remedy}"
            for damage, counts in (
                ("lost", self.lost_rows),
                ("older versions of", self.outdated_rows),
            )
            for view, rows in counts.items()
            if rows
        ]
        if self.error:
            problems.append(f"The live copy cannot be written ({self.error}), so its lag grows.")
        return problems


class Health(msgspec.Struct, frozen=True):
    ready: bool
    model: str
    stores: dict[str, StoreHealth]
    """By server."""
    snapshot: SnapshotHealth | None
    refused: dict[Part, str]
    """Why the files on disk are not the ones in use."""
    degraded: list[str]
    """All that is wrong, in sentences."""
    live_copy: LiveCopyHealth | None = None
    compiled: bool = False
    not_compiled_because: str | None = None
    """The step that keeps the model from being compiled, in a sentence."""

    @classmethod
    def of(cls, scorer: Serving, ready: bool, refused: dict[Part, str]) -> Self:
        stores = {}
        for breaker in scorer.resolver.reader.breakers:
            failure = breaker.recent_failure
            cause, injected = (failure.cause, failure.injected) if failure else (None, False)
            stores[breaker.name] = StoreHealth(
                "open" if breaker.is_open else "closed", cause, injected
            )
        degraded = [
            f"The store at {name} is failing ({store.failure}); its breaker is {store.breaker}."
            for name, store in stores.items()
            if store.failure
        ]
        degraded += [f"The {part} on disk was refused: {why}" for part, why in refused.items()]
        if live := _live_copy(scorer):
            degraded += live.problems()
        if scorer.runner.stuck_calls:
            degraded.append(
                "A call of the pipeline has passed model_timeout_ms and is still running. "
                "Its thread is lost until it returns or the service restarts."
            )
        runner = scorer.runner
        return cls(
            *(ready, runner.manifest.id, stores, _snapshot(scorer), refused, degraded, live),
            compiled=runner.is_compiled,
            not_compiled_because=runner.obstacle,
        )

    def worst_of(self, others: Sequence[Self]) -> Self:
        """Return this worker's health, with the problems of the other workers added."""
        workers = [*others, self]
        stores = [named for each in workers for named in each.stores.items()]
        failing = {name: store for name, store in stores if store.failure}
        opened = {name: store for name, store in stores if store.breaker == "open"}
        failed = [each.live_copy for each in workers if each.live_copy and each.live_copy.error]
        return msgspec.structs.replace(
            self,
            live_copy=failed[0] if failed else self.live_copy,
            stores=self.stores | failing | opened,
            refused={part: why for each in workers for part, why in each.refused.items()},
            degraded=list(dict.fromkeys(line for each in workers for line in each.degraded)),
        )


def _snapshot(scorer: Serving) -> SnapshotHealth | None:
    copies, now, views = scorer.resolver.copies, scorer.resolver.now(), scorer.schema.views
    rows = max(map(copies.rows, views))
    if not rows and copies.snapshot is None:
        return None
    return SnapshotHealth(
        rows,
        (copies.snapshot.size if copies.snapshot else 0) + (copies.live.size if copies.live else 0),
        {view.name: round(now - at) for view in views if (at := copies.newest(view))},
        {view.name: round(lag) for view in views if (lag := copies.lag(view, now)) is not None},
        {
            view.name: limit
            for view, limit in zip(views, scorer.policies.default.max_lags[0].tolist(), strict=True)
            if math.isfinite(limit)
        },
    )


def _live_copy(scorer: Serving) -> LiveCopyHealth | None:
    if (copy := scorer.resolver.copy) is None:
        return None
    lost, outdated = (
        {view.name: copy.count(view.table, state) for view in scorer.schema.views}
        for state in (LOST, OUTDATED)
    )
    state = copy.state
    return LiveCopyHealth(
        state.method, copy.is_complete, state.missing_grants, lost, outdated, copy.error
    )
