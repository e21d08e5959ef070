"""The health of one worker, and the combined health of all workers."""

from collections.abc import Sequence
from typing import Literal, Self

import msgspec

from failsoft.scoring.scorer import Scorer

Part = Literal["settings", "model", "snapshot", "store", "forgotten"]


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

    @classmethod
    def of(cls, scorer: Scorer, ready: bool, refused: dict[Part, str]) -> Self:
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
        if scorer.runner.stuck_calls:
            degraded.append(
                "A call of the pipeline has passed model_timeout_ms and is still running. "
                "Its thread is lost until it returns or the service restarts."
            )
        return cls(ready, scorer.runner.manifest.id, stores, _snapshot(scorer), refused, degraded)

    def worst_of(self, others: Sequence[Self]) -> Self:
        """Return this worker's health, with the problems of the other workers added."""
        workers = [*others, self]
        stores = [named for each in workers for named in each.stores.items()]
        failing = {name: store for name, store in stores if store.failure}
        opened = {name: store for name, store in stores if store.breaker == "open"}
        return msgspec.structs.replace(
            self,
            stores=self.stores | failing | opened,
            refused={part: why for each in workers for part, why in each.refused.items()},
            degraded=list(dict.fromkeys(line for each in workers for line in each.degraded)),
        )


def _snapshot(scorer: Scorer) -> SnapshotHealth | None:
    if scorer.resolver.snapshot is None:
        return None
    header, now = scorer.resolver.snapshot.header, scorer.resolver.now()
    ages = {view: round(now - newest) for view, newest in header.newest.items()}
    return SnapshotHealth(max(header.rows.values()), scorer.resolver.snapshot.size, ages)
