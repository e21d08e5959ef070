"""Every entity's score, as the service would give it: from the online store, under its policy."""

import asyncio
import tempfile
import time
from pathlib import Path

import pandas as pd

from failsoft.core.cells import json_column
from failsoft.errors import RequestError
from failsoft.features.batch import Batch, Request
from failsoft.model.predictor import model_columns
from failsoft.runtime.loader import Loader
from failsoft.runtime.state import claim_state
from failsoft.scoring.scorer import Scorer
from failsoft.workspace.paths import Workspace
from failsoft_offline.adopt.snapshots import OfflineRows
from failsoft_offline.jobs.progress import track

_BATCH_ROWS = 10_000
_PATIENT = {"deadline_ms": 5000, "chaos": False}
_REJECTED = "the policy rejects an empty lookup. Run `failsoft doctor`."
_RENAMED = {name: f"feature:{name}" for name in ("rank", "score", "degraded", "error")}
"""Features that are named like one of the ranking's own columns."""


def score_entities(workspace: Workspace) -> pd.DataFrame:
    """A row for each set of ids that the offline store has. `error` says why one has no score."""
    with tempfile.TemporaryDirectory() as scratch, claim_state(Path(scratch)) as state:
        loader = Loader(workspace, _PATIENT, state)
        schema = loader.scorer.schema
        keys = [key.name for key in schema.keys]
        listing = [view.name for view in schema.views if set(view.keys) == set(keys)]
        if schema.request_inputs or not listing:
            needed = [each.name for each in schema.request_inputs] or keys
            raise RequestError(
                f"Only a request can supply {' with '.join(needed)}, so there is no list of rows "
                "to rank. Send yours to /v1/score/batch."
            )
        frames = OfflineRows.read(workspace, loader.settings, schema).frames
        ids = pd.concat([frames[view][keys] for view in listing]).drop_duplicates()
        if ids.empty:
            raise RequestError("The offline store has no rows to rank. Check the views' sources.")
        return asyncio.run(_score(loader.scorer, ids.sort_values(keys)))


async def _score(scorer: Scorer, ids: pd.DataFrame) -> pd.DataFrame:
    columns, batches = model_columns(scorer.runner.manifest), []
    await scorer.reader.open()
    try:
        for start in track(range(0, len(ids), _BATCH_ROWS), "Scoring"):
            own = {str(key): ids[key].iloc[start : start + _BATCH_ROWS].tolist() for key in ids}
            request = Request(list(own.values()), scorer.plans.default)
            scored = await scorer.score(Batch([request]), time.monotonic())
            answers = {
                "score": scored.scores,
                "degraded": [report.degraded for report in scored.reports],
                "error": [
                    _REJECTED if report.rejected else scored.errors.get(row)
                    for row, report in enumerate(scored.reports)
                ],
            }
            seen = {
                _RENAMED.get(column.name, column.name): json_column(column, cells)
                for column, cells in zip(columns, scored.seen.tolist(), strict=True)
                if column.name not in own
            }
            batches.append(pd.DataFrame(own | answers | seen))
    finally:
        await scorer.reader.close()
    return pd.concat(batches, ignore_index=True)
