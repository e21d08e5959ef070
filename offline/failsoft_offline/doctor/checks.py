"""`doctor`: runs every check that it can, even when others fail. It writes nothing.

Each step yields its findings, and returns what it has read for the later steps.
"""

import re
from collections.abc import Generator, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime

from feast import FeatureView
from feast.repo_config import RepoConfig

from failsoft.core.schema import Schema
from failsoft.errors import FailsoftError, SnapshotError, StoreError
from failsoft.features.snapshot import Snapshot
from failsoft.model.manifest import Manifest
from failsoft.model.repository import current_manifest, load_model
from failsoft.model.runner import Runner
from failsoft.scoring.policies import Policies
from failsoft.store.config import copied_config_file, feast_config_file, load_feast_config
from failsoft.store.reader import Rows
from failsoft.store.sqlite import sqlite_file
from failsoft.workspace.forgotten import Forgotten
from failsoft_offline.adopt.snapshots import check_types
from failsoft_offline.doctor.catalog import check_catalog
from failsoft_offline.doctor.drift import differences
from failsoft_offline.doctor.fallback import FallbackCheck
from failsoft_offline.doctor.findings import Checkable, Finding
from failsoft_offline.doctor.samples import Sample
from failsoft_offline.doctor.snapshot import check_snapshot
from failsoft_offline.doctor.source import check_source
from failsoft_offline.doctor.store import check_view, misplaced
from failsoft_offline.feast_repo.offline_rows import is_pushed, latest_rows
from failsoft_offline.feast_repo.online_store import STORE_ERRORS
from failsoft_offline.feast_repo.store_reading import read_store
from failsoft_offline.feast_repo.time_shifts import TimeShift, find_time_shift

type _Step[Result] = Generator[Finding, None, Result]
type _Views = Mapping[str, FeatureView]
type _Samples = Mapping[str, Sample | None]
"""By view. None if its source has no rows; absent if the source cannot be read."""


def run_checks(app: Checkable) -> Iterator[Finding]:
    """Check the model, the schema, the offline and online stores and the snapshot, in order."""
    workspace = app.workspace
    clock = app.settings.as_of or workspace.facts().as_of or datetime.now(UTC)
    has_model = workspace.facts().kind != "features"
    manifest = yield from (_check_model(app) if has_model else check_catalog(app))
    schema = manifest.schema if manifest else None
    samples: _Samples = {}
    against_store = None
    try:
        config = load_feast_config(workspace, app.settings)
        views, current = yield from _check_schema(app, manifest)
        if schema := schema or current:
            if views:
                samples = yield from _sample_sources(app, config, views, schema, manifest, clock)
            answers = yield from _check_store(app, config, views, schema, samples)
            if manifest:
                fallback = FallbackCheck(app, config, manifest, views, samples, clock.timestamp())
                yield from fallback.missing_limits()
                against_store = fallback.against_store if answers else None
    except FailsoftError as error:
        yield Finding("configuration", "wrong", str(error))
    if schema:
        drawn = [sample for sample in samples.values() if sample]
        yield from check_snapshot(
            workspace.snapshot_file, schema, drawn, clock.timestamp(), against_store
        )


def _check_model(app: Checkable) -> _Step[Manifest | None]:
    directory, settings, manifest = app.workspace.model_dir, app.settings, None
    try:
        manifest = current_manifest(directory)
        runner = Runner.load(load_model(directory), snapshot=_readable_snapshot(app))
        Policies.build(runner, settings.named_policies, settings.policy)
        loads = f"{manifest.id} loads, scores a typical row and takes the policies."
        yield Finding("model", "ok", f"{loads} It is compiled." if runner.is_compiled else loads)
        if runner.obstacle:
            yield Finding(
                "model", "note", f"It is not compiled, so it is slower. {runner.obstacle}"
            )
    except FailsoftError as error:
        yield Finding("model", "wrong", str(error))
    return manifest


def _readable_snapshot(app: Checkable) -> Snapshot | None:
    with suppress(SnapshotError):  # A later check reports it.
        return Snapshot(app.workspace.snapshot_file)
    return None


def _check_schema(app: Checkable, manifest: Manifest | None) -> _Step[tuple[_Views, Schema | None]]:
    """Compare the model's schema with Feast's. Returns Feast's views and schema."""
    config_file = feast_config_file(app.workspace, app.settings)
    if manifest and config_file == copied_config_file(app.workspace):
        unchecked = (
            "The Feast repo is not here, and serving does not need it. To check its "
            "definitions and the stored values, set FAILSOFT_FEAST_REPO to it."
        )
        yield Finding("schema", "note", unchecked)
        return {}, None
    views: _Views = {}
    try:
        views = app.feature_views(manifest)
        current = app.current_schema(manifest)
    except FailsoftError as error:
        yield Finding("schema", "wrong", str(error))
        return views, None
    if manifest and current:
        if changes := "; ".join(differences(manifest.schema, current)):
            text = f"The model does not match Feast's schema: {changes}."
            yield Finding("schema", "wrong", f"{text} Run {app.remedies.publish}.")
        else:
            yield Finding("schema", "ok", "The model matches Feast's definitions.")
    return views, current


def _sample_sources(
    app: Checkable,
    config: RepoConfig,
    views: _Views,
    schema: Schema,
    manifest: Manifest | None,
    clock: datetime,
) -> _Step[_Samples]:
    samples: dict[str, Sample | None] = {}
    try:
        unexpired = dict.fromkeys(views, 0.0)
        frames = latest_rows(config, views, schema, clock, Forgotten.of(app.workspace), unexpired)
        check_types(schema, frames)
        for view in schema.views:
            rows = frames[view.name]
            sample = Sample.of(schema, view, rows, clock.timestamp()) if len(rows) else None
            samples[view.name] = sample
            if not sample:
                empty = "Its offline source has no rows, so the store cannot be checked against it."
                yield Finding(view.name, "note", empty)
            elif schema.has_model:
                yield from check_source(sample, manifest.nullable if manifest else ())
    except FailsoftError as error:
        yield Finding("offline store", "wrong", str(error))
    return samples


def _check_store(
    app: Checkable, config: RepoConfig, views: _Views, schema: Schema, samples: _Samples
) -> _Step[bool]:
    """Returns whether the store can be read."""
    kind, remedies = config.online_store.type, app.remedies
    if kind == "sqlite" and not sqlite_file(config).exists():
        text = f"It was never materialized: it has no file. Run {remedies.materialize}."
        yield Finding("store", "wrong", text)
        return False
    try:
        read_store(config, schema, schema.nobody)
        yield Finding("store", "ok", f"The {kind} store answers.")
    except StoreError as error:
        remedy = "Check that it runs, and its address and password in feature_store.yaml."
        if unset := re.findall(r"\$\{(\w+)\}", config.online_store.model_dump_json()):
            config_file = feast_config_file(app.workspace, app.settings)
            remedy = f"Set {' and '.join(unset)}, which {config_file.name} names."
        elif kind == "sqlite":
            remedy = f"Run {remedies.materialize}."
        yield Finding("store", "wrong", f"The {kind} store cannot be read: {error}. {remedy}")
        if kind != "sqlite":  # In SQLite, one missing table fails the whole read.
            return False
    if problem := _forgotten_rows_problem(app, config):
        yield Finding("forgotten", "wrong", problem)
    for view in schema.views:
        sample = samples.get(view.name)
        if sample and (shift := _time_shift(config, views[view.name], sample)):
            yield Finding(view.name, "wrong", f"{shift.cause} {shift.remedy}")
        elif sample:
            yield from check_view(config, sample, is_pushed(views[view.name]), remedies)
        elif view.name not in samples:
            for cause in misplaced(config, schema, view, remedies):
                yield Finding(view.name, "wrong", cause)
    return True


def _time_shift(config: RepoConfig, view: FeatureView, sample: Sample) -> TimeShift | None:
    source = Rows(sample.values, sample.times.reshape(1, -1))
    with suppress(StoreError):  # `check_view` reports it.
        return find_time_shift(config, view, sample.schema, sample.ids, source)
    return None


def _forgotten_rows_problem(app: Checkable, config: RepoConfig) -> str | None:
    try:
        if restored := app.forgotten_in_store(config):
            return (
                f"The store has rows of forgotten customers again ({len(restored):,}). The "
                "service ignores them. Run `failsoft materialize` to delete them."
            )
    except FailsoftError as error:
        return str(error)
    except STORE_ERRORS as error:
        return (
            f"The store's keys cannot be listed ({type(error).__name__}), so forgotten "
            "customers may be among them. A Redis user needs +scan."
        )
    return None
