"""Reads rows from the offline store of any Feast repo."""

import math
from collections.abc import Mapping
from contextlib import chdir
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import pandas as pd
from feast import FeatureView
from feast.infra.offline_stores.offline_utils import get_offline_store_from_config
from feast.repo_config import RepoConfig
from feast.stream_feature_view import StreamFeatureView

from failsoft.core.cells import seconds_of
from failsoft.core.schema import Key, Schema, View
from failsoft.errors import FailsoftError, SnapshotError
from failsoft.features.snapshot import EVENT_TIME, Snapshot
from failsoft.workspace.forgotten import Forgotten
from failsoft.workspace.paths import Workspace
from failsoft_offline.jobs.progress import track

Frames = Mapping[str, pd.DataFrame]
"""By view, as `write_snapshot` takes them."""

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class OfflineSource:
    """One view's batch source. It gives no forgotten ids, and raises `SnapshotError`."""

    config: RepoConfig
    definition: FeatureView
    view: View
    keys: tuple[Key, ...]
    forgotten: Forgotten

    @property
    def is_pushed(self) -> bool:
        return is_pushed(self.definition)

    def latest(self, until: datetime, past_ttl: float = math.inf) -> pd.DataFrame:
        """Each entity's latest row, unless it expired over `past_ttl` seconds before `until`."""
        return self._read(earliest_needed(self.view, until, past_ttl), until, only_latest=True)

    def between(self, start: datetime, end: datetime) -> pd.DataFrame:
        """Every row from `start` to `end`. Of two with the same time, the valid one comes last."""
        return self._read(start, end, only_latest=False)

    def _read(self, start: datetime, end: datetime, *, only_latest: bool) -> pd.DataFrame:
        view, keys = self.view, {key.name: key for key in self.keys}
        try:
            rows = _pull(self.config, self.definition, view, start, end, only_latest)
            rows = rows.dropna(subset=list(view.keys))
            for name, join_key in zip(view.keys, view.join_keys, strict=True):
                rows[name] = canonical_ids(keys[name], rows[name])
                rows = rows[~self.forgotten.among(join_key, rows[name])].copy()
        except FailsoftError:
            raise
        except Exception as cause:  # Each offline store has its own error types.
            raise SnapshotError(
                f"Feast's offline store cannot give the rows of {view.name}: {cause!r}. "
                f"Check that view's source in {self.config.repo_path}."
            ) from cause
        return rows


def is_pushed(definition: FeatureView | None) -> bool:
    """Whether pushes or a stream give the online store rows that the batch source may never get."""
    return getattr(definition, "stream_source", None) is not None


def offline_sources(
    config: RepoConfig, definitions: Mapping[str, FeatureView], schema: Schema, forgotten: Forgotten
) -> dict[str, OfflineSource]:
    return {
        view.name: OfflineSource(config, definitions[view.name], view, schema.keys, forgotten)
        for view in schema.views
    }


def latest_rows(
    config: RepoConfig,
    definitions: Mapping[str, FeatureView],
    schema: Schema,
    clock: datetime,
    forgotten: Forgotten,
    past_ttl: Mapping[str, float] = {},
) -> Frames:
    """Read each entity's latest row that is not after `clock`.

    A view in `past_ttl` is read back only to that many seconds before its ttl, so that a warehouse
    can skip its older partitions. If that gives no row, the data is historical, and all is read.
    """
    frames = {}
    sources = offline_sources(config, definitions, schema, forgotten)
    for name, source in track(sources.items(), "Reading the offline store"):
        # A model's views all have sources. An earlier version's may have changed since.
        if not schema.has_model and ("@" in name or not has_finished_rows(source.definition)):
            frames[name] = _no_rows(source.view)
            continue
        seconds = past_ttl.get(name, math.inf)
        frames[name] = source.latest(clock, seconds)
        if frames[name].empty and earliest_needed(source.view, clock, seconds) > EPOCH:
            frames[name] = source.latest(clock)
    return frames


def has_finished_rows(definition: Any) -> bool:
    """Whether a view has a batch source that holds the values which are materialized."""
    if not isinstance(definition, FeatureView) or definition.batch_source is None:
        return False
    # A stream's function leaves the rows of its batch source as they are.
    is_stream = isinstance(definition, StreamFeatureView)
    transforms = not is_stream and getattr(definition, "feature_transformation", None)
    return not (transforms or getattr(definition, "aggregations", None))


def _no_rows(view: View) -> pd.DataFrame:
    names = [*view.keys, *(feature.name for feature in view.features), EVENT_TIME.name]
    return pd.DataFrame(columns=names).astype({EVENT_TIME.name: "datetime64[ns, UTC]"})


def earliest_needed(view: View, clock: datetime, past_ttl: float) -> datetime:
    """The event time of a row that expired `past_ttl` seconds before `clock`."""
    age = (view.ttl_seconds or math.inf) + past_ttl
    return clock - timedelta(seconds=age) if age < clock.timestamp() else EPOCH


def check_losses(
    workspace: Workspace, frames: Frames, *, leaving: int = 0, since: Mapping[str, datetime] = {}
) -> None:
    """Raise `SnapshotError` if a view loses over half of its rows, apart from `leaving` rows.

    A view's rows from before its time in `since` were not asked for, so they are no loss.
    """
    try:
        snapshot = Snapshot(workspace.snapshot_file)
    except SnapshotError:
        return
    for view, frame in frames.items():
        start = since.get(view, EPOCH).timestamp()
        is_historical = not (seconds_of(frame[EVENT_TIME.name]) >= start).any()
        held = snapshot.rows_since(view, -math.inf if is_historical else start)
        if len(frame) < (held - leaving) / 2:
            raise SnapshotError(
                f"The offline store gives {len(frame):,} rows of {view}, and the snapshot has "
                f"{held:,}, so it stays as it is. Check the source, or pass --force."
            )


def pull_latest(
    config: RepoConfig, definition: FeatureView, view: View, clock: datetime
) -> pd.DataFrame:
    """Read one view's latest rows, with their ids as the source has them."""
    return _pull(config, definition, view, EPOCH, clock, only_latest=True)


def canonical_ids(key: Key, ids: pd.Series[Any]) -> pd.Series[Any]:
    return ids.astype(str if key.type == "string" else "int64")


def _pull(
    config: RepoConfig,
    definition: FeatureView,
    view: View,
    start: datetime,
    end: datetime,
    only_latest: bool,
) -> pd.DataFrame:
    """Read one view's rows, and rename the source's columns to the schema's names."""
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
    pull = (
        store.pull_latest_from_table_or_query if only_latest else store.pull_all_from_table_or_query
    )
    with chdir(config.repo_path or "."):  # DuckDB looks for a relative source from here.
        job = pull(
            config=config,
            data_source=source,
            join_key_columns=list(keys.values()),
            feature_name_columns=[column for column in features.values() if column not in others],
            timestamp_field=time,
            created_timestamp_column=created or None,
            start_date=start,
            end_date=end,
        )
        # As objects, whole numbers with nulls among them stay exact.
        pulled = job.to_arrow().to_pandas(integer_object_nulls=True, ignore_metadata=True)
    if created in pulled and not only_latest:
        pulled = pulled.sort_values(created, kind="stable", ignore_index=True)
    columns = keys | features | {EVENT_TIME.name: time}
    return pd.DataFrame({name: pulled[column] for name, column in columns.items()})
