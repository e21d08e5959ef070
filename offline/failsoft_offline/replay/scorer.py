"""The real service on the private store. Every score of a replay comes from it, over HTTP."""

import os
import secrets
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import httpx
import msgspec
import numpy as np
import pandas as pd

from failsoft.core.cells import cells_of, json_column
from failsoft.core.outcomes import Mask
from failsoft.core.policy import Policy
from failsoft.errors import PolicyError, StoreError
from failsoft.features.snapshot import Snapshot, write_snapshot
from failsoft.http.server import embedded
from failsoft.model.manifest import Model
from failsoft.model.repository import publish
from failsoft.runtime.requests import MAX_IDS
from failsoft.runtime.service import Service
from failsoft.scoring.policies import Plans
from failsoft.workspace.paths import Facts, Workspace
from failsoft_offline.evaluation.metrics import Floats
from failsoft_offline.replay.arms import ReplayError
from failsoft_offline.replay.private_store import (
    CUTOFF_TIME,
    ROW,
    dated,
    keyed_by_row,
    private_store,
)

_DEADLINE_MS = 600_000
"""A busy machine must not add failures of its own."""
_ROWS_WITH_INPUTS = 1000
"""Fewer a request where it carries features, which count against the limit on a body."""


class _Result(msgspec.Struct, gc=False):
    score: float | None
    scores: dict[str, float | None] | None = None

    def likeliest_class(self) -> int | None:
        if self.score is None or self.scores is None:
            return None
        return list(self.scores.values()).index(self.score)


class _Results(msgspec.Struct):
    results: list[_Result]


class ReplayScorer:
    def __init__(
        self,
        service: Service,
        client: httpx.Client,
        rows: pd.DataFrame,
        snapshots: Mapping[int, Snapshot],
    ) -> None:
        self._service, self._client, self._snapshots = service, client, snapshots
        self._inputs = {
            each.name: np.array(json_column(each, cells_of(each, rows[each.name]).tolist()), object)
            for each in service.scorer.schema.request_inputs
        }

    def use(self, model: Model) -> None:
        self._service.scorer = self._service.scorer.with_model(_for_private_store(model))

    def refusal(self, name: str, policy: Policy) -> str | None:
        """Why `serve` would not start with the model in use and this default policy, if so."""
        try:
            Plans(self._service.scorer.runner, {name: policy}, default=name)
        except PolicyError as error:
            return str(error)
        return None

    def scores(
        self,
        rows: Mask,
        policy: Policy | None = None,
        fault: Mapping[str, Any] | None = None,
        snapshot_age_days: int | None = None,
    ) -> Floats:
        """Those of `rows`, all hit by `fault`. NaN for the others, and where none was given.

        With more than two classes, a score here is the position of the likeliest.
        """
        snapshot = None if snapshot_age_days is None else self._snapshots[snapshot_age_days]
        if snapshot is not self._service.scorer.snapshot:
            self._service.scorer = replace(self._service.scorer, snapshot=snapshot)
        scores = np.full(len(rows), np.nan)
        wanted, size = np.flatnonzero(rows), _ROWS_WITH_INPUTS if self._inputs else MAX_IDS
        for start in range(0, len(wanted), size):
            ids = wanted[start : start + size].tolist()
            body: dict[str, Any] = {ROW: ids}
            if policy:
                body["policy"] = policy.model_dump()
            if fault:
                body["faults"] = [{**fault, "ids": ids}]
            if self._inputs:
                body["features"] = {name: it[ids].tolist() for name, it in self._inputs.items()}
            scores[ids] = np.array(self._ask(body), dtype=np.float64)
        return scores

    def _ask(self, body: dict[str, Any]) -> list[Any]:
        response = self._client.post("/v1/score/batch", content=msgspec.json.encode(body))
        if response.is_error:
            raise ReplayError(f"The service refuses the replayed rows: {response.json()['detail']}")
        for breaker in self._service.scorer.reader.breakers:
            if breaker.failure:
                raise StoreError(
                    f"The replay's private store failed: {breaker.failure.cause}. "
                    "Run the command again, and it resumes."
                )
        results = msgspec.json.decode(response.content, type=_Results).results
        if self._service.scorer.runner.classes:
            return [each.likeliest_class() for each in results]
        return [each.score for each in results]


@contextmanager
def staged(
    model: Model, rows: pd.DataFrame, older_rows: Mapping[int, pd.DataFrame]
) -> Iterator[ReplayScorer]:
    """Serve `rows` with `model`. `older_rows` are the snapshots' rows, by their age in days."""
    model = _for_private_store(model)
    schema, token = model.manifest.schema, secrets.token_hex()
    with _without_users_settings(), tempfile.TemporaryDirectory(prefix="failsoft-replay-") as root:
        workspace = Workspace(Path(root))
        workspace.record(Facts(kind="adopted"))
        publish(workspace.model_dir, model)
        snapshots = {}
        for age, older in older_rows.items():
            path = workspace.root / f"{age}-days-old.arrow"
            write_snapshot(path, schema, {view.name: dated(older, age) for view in schema.views})
            snapshots[age] = Snapshot(path)
        settings = {"admin_token": token, "as_of": CUTOFF_TIME, "deadline_ms": _DEADLINE_MS}
        headers = {"Authorization": f"Bearer {token}"}
        with (
            # A pipeline may warn of each odd value, and a replay sends it many on purpose.
            warnings.catch_warnings(action="ignore", category=UserWarning),
            private_store(workspace.root / "feature_repo", schema, rows),
            embedded(workspace, chaos=True, **settings) as (service, url),
            httpx.Client(base_url=url, headers=headers, timeout=None, trust_env=False) as client,
        ):
            yield ReplayScorer(service, client, rows, snapshots)


def _for_private_store(model: Model) -> Model:
    schema = keyed_by_row(model.manifest.schema)
    return replace(model, manifest=msgspec.structs.replace(model.manifest, schema=schema))


@contextmanager
def _without_users_settings() -> Iterator[None]:
    """They name the user's own store and state directory, and no flag can unset a setting."""
    names = [name for name in os.environ if name.upper().startswith("FAILSOFT_")]
    hidden = {name: os.environ.pop(name) for name in names}
    try:
        yield
    finally:
        os.environ.update(hidden)
