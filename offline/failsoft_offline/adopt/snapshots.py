"""Writes an adopted workspace's snapshot, for the current model and the one before it."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Self

from msgspec.structs import replace

from failsoft.catalog.catalog import Catalog
from failsoft.catalog.reading import read_catalog
from failsoft.catalog.registry import registered_views
from failsoft.core.cells import cells_of
from failsoft.core.outcomes import OUTCOMES
from failsoft.core.schema import Schema, View
from failsoft.errors import FailsoftError, SnapshotError
from failsoft.features.snapshot import Header, write_snapshot
from failsoft.model.manifest import Manifest
from failsoft.model.repository import current_manifest, previous_manifest
from failsoft.scoring.feature_policies import NoModel
from failsoft.workspace.forgotten import Forgotten
from failsoft.workspace.paths import Workspace
from failsoft.workspace.settings import Settings
from failsoft_offline.adopt.workspace import load_repo_config
from failsoft_offline.feast_repo.offline_rows import (
    Frames,
    OfflineSource,
    check_losses,
    earliest_needed,
    latest_rows,
    offline_sources,
)
from failsoft_offline.feast_repo.online_rows import with_online_rows
from failsoft_offline.jobs import forgetting
from failsoft_offline.jobs.locking import locked


@dataclass(frozen=True)
class OfflineRows:
    """Each entity's latest row in the offline store."""

    schema: Schema
    frames: Frames
    sources: Mapping[str, OfflineSource]
    since: Mapping[str, datetime]
    """By view, the earliest event time that was asked for."""

    @classmethod
    def read(
        cls,
        workspace: Workspace,
        settings: Settings,
        schema: Schema,
        older: Schema | None = None,
        past_ttl: Mapping[str, float] = {},
    ) -> Self:
        """Read the rows, with the features of an `older` schema if the repo still has them.

        `past_ttl` is as for `latest_rows`.
        """
        if older and (both := _merged_schema(schema, older)) != schema:
            with suppress(FailsoftError):
                return cls.read(workspace, settings, both, past_ttl=past_ttl)
        config = load_repo_config(workspace, settings)
        clock = settings.as_of or datetime.now(UTC)
        views, forgotten = registered_views(config, schema), Forgotten.of(workspace)
        frames = latest_rows(config, views, schema, clock, forgotten, past_ttl)
        check_types(schema, frames)
        since = {
            view.name: earliest_needed(view, clock, past_ttl.get(view.name, math.inf))
            for view in schema.views
        }
        return cls(schema, frames, offline_sources(config, views, schema, forgotten), since)

    def with_online_rows(self, workspace: Workspace, settings: Settings) -> Self:
        config, forgotten = load_repo_config(workspace, settings), Forgotten.of(workspace)
        frames = with_online_rows(config, self.schema, self.frames, forgotten)
        return type(self)(self.schema, frames, self.sources, self.since)


def stale_reach(settings: Settings, *manifests: Manifest | None) -> dict[str, float]:
    """By view, how many seconds past the ttl `stale` may reach, in any of these models."""
    reach: dict[str, float] = {}
    for manifest in filter(None, manifests):
        for name in (view.name for view in manifest.schema.views):
            limits = [reach.get(name, 0), manifest.max_lags.get(name, math.inf)]
            for policy in settings.named_policies.values():
                rules = [policy.steps_of(name, outcome) or () for outcome in OUTCOMES[1:]]
                is_unlimited = any("stale" in steps and "reject" in steps for steps in rules)
                limits.append(policy.max_lag_of(name) or (math.inf if is_unlimited else 0))
            reach[name] = max(limits)
    return reach


def check_types(schema: Schema, frames: Frames) -> None:
    """Check that each source has the types that its view declares. Feast does not check this."""
    for view in schema.views:
        for feature in (each for each in view.features if each.type != "string"):
            try:
                cells_of(feature, frames[view.name][feature.name])
            except (TypeError, ValueError, OverflowError) as cause:
                raise SnapshotError(
                    f"The source of {view.name} does not have {feature.type} values in "
                    f"{feature.feast_name}. Correct the source, or that feature's dtype in Feast."
                ) from cause


def refresh_snapshot(
    workspace: Workspace, settings: Settings, *, force: bool = False, leaving: int = 0
) -> Header:
    """Write the snapshot from both stores. `leaving` is how many ids were just forgotten.

    `force` skips `check_losses`. Unless ids are being forgotten, it also tells running services
    to accept what the online store has lost.
    """
    with locked(workspace):
        catalog = previous = None
        if workspace.facts().kind == "features":
            catalog = read_catalog(load_repo_config(workspace, settings))
            manifest = NoModel.of(catalog).manifest
        else:
            manifest = current_manifest(workspace.model_dir)
            previous = previous_manifest(workspace.model_dir, manifest)
        older = previous.schema if previous else None
        reach = stale_reach(settings, manifest, previous)
        rows = OfflineRows.read(workspace, settings, manifest.schema, older, reach)
        rows = rows.with_online_rows(workspace, settings)
        if not force:
            check_losses(workspace, rows.frames, leaving=leaving, since=rows.since)
        if catalog:
            catalog.save(workspace.catalog_file)
        file, accepts = workspace.snapshot_file, force and not leaving
        return write_snapshot(file, rows.schema, rows.frames, accepts_losses=accepts)


def forget_entities(
    workspace: Workspace, settings: Settings, given: Sequence[str], *, force: bool = False
) -> forgetting.Erased:
    """Erase entities from the snapshot and the services' state. The user's stores keep them."""
    with locked(workspace):
        ids = forgetting.ids_by_join_key(_served_schemas(workspace, settings), given)
        count = sum(map(len, ids.values()))
        forgetting.remember(workspace, ids)
        forgetting.clear_faults(workspace, settings, set().union(*ids.values()))
        rewrite = partial(refresh_snapshot, workspace, settings, force=force, leaving=count)
        forgetting.replace_snapshots(workspace, settings, rewrite)
    return forgetting.Erased(count)


def _served_schemas(workspace: Workspace, settings: Settings) -> list[Schema]:
    if workspace.facts().kind != "features":
        return [current_manifest(workspace.model_dir).schema]
    catalogs = [Catalog.load(workspace.catalog_file)]
    with suppress(FailsoftError):  # A service also copies the views that were applied since.
        catalogs.append(read_catalog(load_repo_config(workspace, settings)))
    return [catalog.schema for catalog in catalogs]


def _merged_schema(schema: Schema, older: Schema) -> Schema:
    """Add the older schema's keys, views and features to `schema`, unless they conflict."""
    keys = {key.name: key for key in (*older.keys, *schema.keys)}
    if not set(older.keys) <= set(keys.values()):
        return schema
    views = {view.name: view for view in schema.views}
    for view in older.views:
        views[view.name] = _merged_view(views.get(view.name, view), view)
    every_key = tuple(dict.fromkeys((*schema.keys, *older.keys)))
    return replace(schema, keys=every_key, views=tuple(views.values()))


def _merged_view(view: View, older: View) -> View:
    if (view.table, view.keys) != (older.table, older.keys):
        return view
    taken = {name for each in view.features for name in (each.name, each.feast_name)}
    extra = [each for each in older.features if taken.isdisjoint((each.name, each.feast_name))]
    return replace(view, features=(*view.features, *extra))
