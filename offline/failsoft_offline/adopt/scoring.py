"""Scores every entity as the service would: from the online store, under its policy."""

import pandas as pd

import failsoft
from failsoft.errors import RequestError
from failsoft.model.repository import current_manifest
from failsoft.workspace.paths import Workspace
from failsoft.workspace.settings import load_settings
from failsoft_offline.adopt.snapshots import OfflineRows
from failsoft_offline.jobs.progress import progress

_DEADLINE_MS = 5000
_REJECTED = "the policy rejects an empty lookup. Run `failsoft doctor`."


def score_entities(workspace: Workspace) -> pd.DataFrame:
    """A row for each set of ids that the offline store has. `error` says why one has no score."""
    schema = current_manifest(workspace.model_dir).schema
    keys = [key.name for key in schema.keys]
    listing = [view.name for view in schema.views if set(view.keys) == set(keys)]
    if schema.request_inputs or not listing:
        needed = [each.name for each in schema.request_inputs] or keys
        raise RequestError(
            f"Only a request can supply {' with '.join(needed)}, so there is no list of rows "
            "to rank. Send yours to /v1/score/batch."
        )
    frames = OfflineRows.read(workspace, load_settings(workspace), schema).frames
    ids = pd.concat([frames[view][keys] for view in listing]).drop_duplicates().sort_values(keys)
    if ids.empty:
        raise RequestError("The offline store has no rows to rank. Check the views' sources.")
    with failsoft.open(workspace.root, deadline_ms=_DEADLINE_MS) as client, progress("Scoring"):
        scored = client.score_batch({key: ids[key] for key in keys} | {"explain": True})
    scored.loc[scored["score"].isna() & scored["error"].isna(), "error"] = _REJECTED
    class_scores = [name for name in scored.columns if name.startswith("score:")]
    return scored.drop(columns=class_scores).rename(columns={"rank": "feature:rank"})
