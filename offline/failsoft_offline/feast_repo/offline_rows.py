"""Reads the snapshot's rows from the offline store of any Feast repo."""

from collections.abc import Mapping
from contextlib import chdir
from datetime import UTC, datetime
from typing import Any

import pandas as pd
from feast import FeatureView
from feast.infra.offline_stores.offline_utils import get_offline_store_from_config
from feast.repo_config import RepoConfig

from failsoft.core.schema import Key, Schema, View
from failsoft.errors import FailsoftError, SnapshotError
from failsoft.features.snapshot import EVENT_TIME, Snapshot
from failsoft.workspace.forgotten import Forgotten
from failsoft.workspace.paths import Workspace
from failsoft_offline.jobs.progress import track

Frames = Mapping[str, pd.DataFrame]
"""By view, as `write_snapshot` takes them."""

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def latest_rows(
    config: RepoConfig,
    definitions: Mapping[str, FeatureView],
    schema: Schema,
    clock: datetime,
    forgotten: Forgotten,
) -> Frames:
    """Read each entity's latest row that is not after `clock`. Expired rows stay, for `stale`."""
    keys = {key.name: key for key in schema.keys}
    frames = {}
    for view in track(schema.views, "Reading the offline store"):
        try:
            rows = pull_latest(config, definitions[view.name], view, clock)
            rows = rows.dropna(subset=list(view.keys))
            for name, join_key in zip(view.keys, view.join_keys, strict=True):
                rows[name] = _canonical(keys[name], rows[name])
                rows = rows[~forgotten.among(join_key, rows[name])].copy()
        except FailsoftError:
            raise
        except Exception as cause:  # Each offline store has its own error types.
            raise SnapshotError(
                f"Feast's offline store cannot give the rows of {view.name}: {cause!r}. "
                f"Check that view's source in {config.repo_path}."
            ) from cause
        frames[view.name] = rows
    return frames


def check_losses(workspace: Workspace, frames: Frames, *, leaving: int = 0) -> None:
    """Raise `SnapshotError` if a view loses over half of its rows, apart from `leaving` rows."""
    try:
        held = Snapshot(workspace.snapshot_file).header.rows
    except SnapshotError:
        return
    for view, frame in frames.items():
        if len(frame) < (held.get(view, 0) - leaving) / 2:
            raise SnapshotError(
                f"The offline store gives {len(frame):,} rows of {view}, and the snapshot has "
                f"{held[view]:,}, so it stays as it is. Check the source, or pass --force."
            )


def pull_latest(
    config: RepoConfig, definition: FeatureView, view: View, clock: datetime
) -> pd.DataFrame:
    """Read one view's latest rows, and rename the source's columns to the schema's names."""
    source = definition.batch_source
    if source is None:
        raise SnapshotError(
            f"{view.name} has no batch source to build a snapshot from. Give it one in Feast."
        )
    sourced_as = {name: column for column, name in (source.field_mapping or {}).items()}

    def in_source(name: str) -> str:
        return sourced_as.get(name, name)

    keys = dict(zip(view.keys, map(in_source, view.join_keys), strict=True))
    features = {feature.name: in_source(feature.feast_name) for feature in view.features}
    time = in_source(source.timestamp_field)
    created = in_source(source.created_timestamp_column)
    others = {*keys.values(), time, created}
    store = get_offline_store_from_config(config.offline_store)
    with chdir(config.repo_path or "."):  # DuckDB looks for a relative source from here.
        job = store.pull_latest_from_table_or_query(
            config=config,
            data_source=source,
            join_key_columns=list(keys.values()),
            feature_name_columns=[column for column in features.values() if column not in others],
            timestamp_field=time,
            created_timestamp_column=created or None,
            start_date=EPOCH,
            end_date=clock,
        )
        # As objects, whole numbers with nulls among them stay exact.
        pulled = job.to_arrow().to_pandas(integer_object_nulls=True, ignore_metadata=True)
    columns = keys | features | {EVENT_TIME.name: time}
    return pd.DataFrame({name: pulled[column] for name, column in columns.items()})


def _canonical(key: Key, ids: pd.Series[Any]) -> pd.Series[Any]:
    return ids.astype(str if key.type == "string" else "int64")
