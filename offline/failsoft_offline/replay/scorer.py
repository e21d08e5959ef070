"""Scores a replay's rows with the service's own scorer, on the private store."""

import asyncio
import tempfile
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd
from feast.repo_config import load_repo_config

from failsoft.core.cells import cells_of, json_column
from failsoft.core.columns import Floats
from failsoft.core.outcomes import Mask
from failsoft.core.policy import AUTO, Policy
from failsoft.errors import PolicyError, RequestError, StoreError
from failsoft.features.batch import Batch
from failsoft.features.resolver import FeatureResolver
from failsoft.features.snapshot import Snapshot, write_snapshot
from failsoft.model.manifest import Model
from failsoft.model.runner import Runner
from failsoft.runtime.requests import MAX_IDS, Parser, parse_faults
from failsoft.scoring.counters import Counters
from failsoft.scoring.policies import Policies
from failsoft.scoring.scorer import Scorer
from failsoft.store.breaker import BreakerConfig
from failsoft.store.factory import reader_for
from failsoft_offline.feast_repo.offline_rows import Frames
from failsoft_offline.replay.arms import ReplayError
from failsoft_offline.replay.private_store import (
    CUTOFF_TIME,
    ROW,
    dated,
    keyed_by_row,
    private_store,
)

_NO_DEADLINE = BreakerConfig(deadline_seconds=600, failures_to_open=5)
"""A busy machine must not add failures of its own."""


class ReplayScorer:
    def __init__(
        self,
        loop: asyncio.Runner,
        resolver: FeatureResolver,
        snapshots: Mapping[float, Snapshot],
        request_inputs: Mapping[str, Any],
    ) -> None:
        self._loop, self._resolver, self._snapshots = loop, resolver, snapshots
        self._inputs = request_inputs

    def use(self, model: Model) -> None:
        """Score with this model from now on."""
        manifest = msgspec.structs.replace(model.manifest, schema=self._resolver.schema)
        runner = Runner.load(replace(model, manifest=manifest))
        policies = Policies.build(runner, {AUTO: Policy()}, AUTO)
        self._scorer = Scorer(self._resolver, runner, policies, Counters())
        self._parser = Parser(self._scorer, is_batch=True)

    def policy_error(self, name: str, policy: Policy) -> str | None:
        """Why `serve` would not start with this model and this default policy, or None."""
        try:
            Policies.build(self._scorer.runner, {name: policy}, default=name)
        except PolicyError as error:
            return str(error)
        return None

    def scores(
        self,
        rows: Mask,
        policy: Policy | None = None,
        fault: Mapping[str, Any] | None = None,
        snapshot_age_days: float | None = None,
    ) -> Floats:
        """The scores of `rows`, all hit by `fault`. NaN for the others, and where there is none.

        With more than two classes, a score here is the position of the likeliest.
        """
        snapshot = None if snapshot_age_days is None else self._snapshots[snapshot_age_days]
        scorer = replace(self._scorer, resolver=replace(self._resolver, snapshot=snapshot))
        scores, wanted = np.full(len(rows), np.nan), np.flatnonzero(rows)
        for start in range(0, len(wanted), MAX_IDS):
            ids = wanted[start : start + MAX_IDS].tolist()
            body = {
                ROW: ids,
                "policy": policy and policy.model_dump(),
                "faults": fault and [fault],
                "features": {name: cells[ids].tolist() for name, cells in self._inputs.items()},
            }
            scores[ids] = self._score(scorer, msgspec.json.encode(body))
        return scores

    def _score(self, scorer: Scorer, body: bytes) -> Floats:
        try:
            parsed = self._parser.parse(body)
            parsed.request.faults = parse_faults(parsed.faults or b"[]", scorer.schema)
        except RequestError as error:
            raise ReplayError(f"The service refuses the replayed rows: {error}") from None
        scored = self._loop.run(scorer.score(Batch([parsed.request]), time.monotonic()))
        for breaker in self._resolver.reader.breakers:
            if breaker.failure:
                raise StoreError(
                    f"The replay's private store failed: {breaker.failure.cause}. "
                    "Run the command again, and it resumes."
                )
        if scored.probabilities is None:
            return np.array(scored.scores)
        return np.where(np.isnan(scored.scores), np.nan, np.argmax(scored.probabilities, axis=1))


@contextmanager
def replay_scorer(
    model: Model, rows: pd.DataFrame, older_rows: Mapping[float, Frames]
) -> Iterator[ReplayScorer]:
    """Put `rows` in a private store. `older_rows` are the snapshots' rows, by their age in days."""
    schema = keyed_by_row(model.manifest.schema)
    inputs = {
        each.name: np.array(json_column(each, cells_of(each, rows[each.name]).tolist()), object)
        for each in schema.request_inputs
    }
    with (
        tempfile.TemporaryDirectory(prefix="failsoft-replay-") as scratch,
        # A pipeline may warn of each odd value, and a replay sends it many on purpose.
        warnings.catch_warnings(action="ignore", category=UserWarning),
        private_store(repo := Path(scratch, "feature_repo"), schema, rows),
        asyncio.Runner() as loop,
    ):
        snapshots = {}
        for age, older in older_rows.items():
            path = Path(scratch, f"{age}-days-old.arrow")
            write_snapshot(path, schema, {view: dated(own, age) for view, own in older.items()})
            snapshots[age] = Snapshot(path)
        config = load_repo_config(repo, repo / "feature_store.yaml")
        reader = reader_for(config, schema, _NO_DEADLINE)
        try:
            loop.run(reader.open())
            resolver = FeatureResolver(schema, reader, as_of=CUTOFF_TIME)
            scorer = ReplayScorer(loop, resolver, snapshots, inputs)
            scorer.use(model)
            yield scorer
        finally:
            loop.run(reader.close())
