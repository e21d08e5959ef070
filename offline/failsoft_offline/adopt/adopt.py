"""`adopt`: reads and checks everything before it writes, so that a refusal changes nothing."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import msgspec

from failsoft.core.schema import FeatureType, Schema
from failsoft.errors import ModelError
from failsoft.features.snapshot import Header, write_snapshot
from failsoft.model import repository
from failsoft.model.manifest import Manifest
from failsoft.scoring.policies import Policies
from failsoft.workspace.paths import Workspace
from failsoft.workspace.settings import Settings, load_settings
from failsoft_offline.adopt import pipelines
from failsoft_offline.adopt.build import build_model
from failsoft_offline.adopt.feature_service import FeatureService
from failsoft_offline.adopt.labelled import Labelled, headers_for, labelled_from
from failsoft_offline.adopt.lags import LagLimit, lag_limits
from failsoft_offline.adopt.matching import match, offered_names
from failsoft_offline.adopt.model_files import signature_columns
from failsoft_offline.adopt.needed_views import service_for
from failsoft_offline.adopt.positive_class import choose_positive_class
from failsoft_offline.adopt.profiling import Profile
from failsoft_offline.adopt.snapshots import OfflineRows, stale_reach
from failsoft_offline.adopt.store_checks import check_store
from failsoft_offline.adopt.thresholds import choose_threshold
from failsoft_offline.adopt.workspace import (
    check_folder,
    check_key_version,
    find_repo,
    load_repo_config,
    set_up_workspace,
)
from failsoft_offline.feast_repo.offline_rows import check_losses
from failsoft_offline.jobs.locking import locked
from failsoft_offline.jobs.progress import progress
from failsoft_offline.tabular.named_columns import read_cells
from failsoft_offline.tabular.options import TableOptions
from failsoft_offline.tabular.parsing import likely_type


@dataclass(frozen=True)
class TrainingData:
    file: Path
    label: str | None = None
    options: TableOptions = field(default_factory=TableOptions)


@dataclass(frozen=True)
class Adopted:
    manifest: Manifest
    classes: list[Any] | None
    """None for a regressor."""
    reduced_models: int
    store: str
    """Feast's name for its type."""
    snapshot: Header
    notes: list[str]
    limits: dict[str, LagLimit]
    """Each view's limit on lag."""
    obstacle: str | None
    """What keeps the model from being compiled."""


def adopt(
    workspace: Workspace,
    feast_repo: Path,
    feature_service: str | None,
    model_file: Path,
    training_data: TrainingData | None = None,
    *,
    features: Sequence[str] | None = None,
    positive_class: str | None = None,
    threshold: float | None = None,
    force: bool = False,
) -> Adopted:
    """Publish a user's pipeline in a workspace that serves their Feast repo.

    Args:
        feature_service: If None, the views are found by the model's column names.
        features: The input columns in order, for a pipeline that was fitted without names.
        force: Replace the snapshot even if it loses most of its rows.

    Raises:
        FailsoftError: The repo, the pipeline or the folder cannot be used.
    """
    repo = find_repo(feast_repo)
    check_folder(workspace, repo)
    settings = load_settings(workspace, feast_repo=repo)
    config = load_repo_config(workspace, settings)
    check_key_version(config)
    # Load it first: reading the registry makes the repo's modules importable, unlike in `serve`.
    pipeline = pipelines.load_pipeline(model_file)
    positive = choose_positive_class(pipeline, positive_class, workspace.model_dir)
    decision = choose_threshold(pipeline, threshold, positive, workspace.model_dir)
    signature = None if features or pipelines.has_names(pipeline) else signature_columns(model_file)
    features = features or signature
    if feature_service:
        service = FeatureService.read(config, feature_service)
    else:
        service = service_for(config, pipelines.input_names(pipeline, features, set()))
    inputs = pipelines.input_names(pipeline, features, offered_names(service))
    schema, training = _match_and_read(service, pipeline, inputs, training_data)
    with ExitStack() as stack:
        if workspace.exists():  # So that no `forget` runs between reading and writing the rows.
            stack.enter_context(locked(workspace))
        unexpired = {view.name: 0.0 for view in schema.views}
        offline = OfflineRows.read(workspace, settings, schema, past_ttl=unexpired)
        if training:
            training = training.spelled_like(_texts(schema, offline))
        profile = Profile.of(schema, offline.frames, training.rows if training else None)
        provenance = _provenance(feature_service, model_file, training_data, training)
        built = build_model(pipeline, profile, training, provenance, positive, decision.value)
        Policies.build(built.runner, settings.named_policies, settings.policy)
        limits = lag_limits(
            built.runner, offline.sources, offline.frames, training.rows if training else None
        )
        max_lags = {view: limit.seconds for view, limit in limits.items() if limit.seconds}
        manifest = msgspec.structs.replace(built.model.manifest, max_lags=max_lags)
        offline = _snapshot_rows(workspace, settings, manifest, offline)
        store = check_store(workspace, settings, config, schema, offline.frames)
        offline = offline.with_online_rows(workspace, store.applied_to(settings))
        if not force:
            check_losses(workspace, offline.frames, since=offline.since)
        with locked(workspace):
            set_up_workspace(workspace, repo)
            store.save(workspace)
            header = write_snapshot(workspace.snapshot_file, offline.schema, offline.frames)
            manifest = repository.publish(
                workspace.model_dir, replace(built.model, manifest=manifest)
            )
    notes = [*positive.notes, *decision.notes, *_similar_name_notes(service, schema), *built.notes]
    if not signature and not pipelines.confirms_order(pipeline, schema):
        notes.append(
            "The order of --features could not be checked against the model, and a wrong order "
            f"gives wrong scores. Make sure that it was fitted on {', '.join(inputs)}, in that "
            "order."
        )
    notes += [*store.notes, *_snapshot_notes(schema, header, settings)]
    classes, reduced = pipelines.classes_of(pipeline), len(built.model.reduced)
    store, obstacle = config.online_store.type, built.runner.obstacle
    return Adopted(manifest, classes, reduced, store, header, notes, limits, obstacle)


def _match_and_read(
    service: FeatureService, pipeline: Any, inputs: list[str], data: TrainingData | None
) -> tuple[Schema, Labelled | None]:
    """Build the schema and read the training data, which types the inputs unknown to Feast."""
    categories = pipelines.known_categories(pipeline, inputs)

    def type_of(name: str) -> FeatureType:
        if any(isinstance(category, str) for category in categories.get(name, ())):
            return "string"
        return likely_type(cells.columns[name]) if cells and name in cells.columns else "float64"

    cells = None
    schema = match(service, inputs, type_of)
    if data is None:
        return schema, None
    with progress(f"Reading {data.file.name}"):
        cells = read_cells(data.file, headers_for(schema, data.label), data.options.encoding)
        schema = match(service, inputs, type_of)
        classes = pipelines.classes_of(pipeline)
        return schema, labelled_from(cells, schema, data.label, classes, data.options)


def _texts(schema: Schema, offline: OfflineRows) -> dict[str, Any]:
    return {
        feature.name: offline.frames[view.name][feature.name].unique()
        for view in schema.views
        for feature in view.features
        if feature.type == "string"
    }


def _snapshot_rows(
    workspace: Workspace, settings: Settings, manifest: Manifest, unexpired: OfflineRows
) -> OfflineRows:
    """Add the rows that `stale` can reach, and those of the model in use, for `rollback`."""
    in_use = None
    with suppress(ModelError):
        in_use = repository.current_manifest(workspace.model_dir)
    if not in_use and not any(view.ttl_seconds for view in manifest.schema.views):
        return unexpired
    older, reach = in_use.schema if in_use else None, stale_reach(settings, manifest, in_use)
    return OfflineRows.read(workspace, settings, unexpired.schema, older, reach)


def _provenance(
    service: str | None, model_file: Path, data: TrainingData | None, read: Labelled | None
) -> dict[str, Any]:
    provenance: dict[str, Any] = {"feature_service": service, "model": model_file.name}
    if data and read:
        provenance |= {
            "file": data.file.name,
            "label": data.label,
            "rows": len(read.rows),
            "fingerprint": read.fingerprint,
            "read_as": msgspec.to_builtins(data.options),
        }
    return provenance


def _similar_name_notes(service: FeatureService, schema: Schema) -> list[str]:
    used = {column.feast_name for column in schema.model_columns}
    unused = {each.name.casefold(): each.name for view in service.views for each in view.fields}
    unused = {folded: name for folded, name in unused.items() if name not in used}
    return [
        f"No view holds {column.name}, so requests must supply it. If it is the feature "
        f"{unused[alike]}, fit the pipeline with that name."
        for column in schema.request_inputs
        for alike in get_close_matches(column.name.casefold(), unused, n=1, cutoff=0.8)
    ]


def _snapshot_notes(schema: Schema, snapshot: Header, settings: Settings) -> list[str]:
    now = (settings.as_of or datetime.now(UTC)).timestamp()
    notes = []
    for view in schema.views:
        if (newest := snapshot.newest.get(view.name)) is None:
            notes.append(f"The source of {view.name} has no rows, so the snapshot has none.")
        elif view.ttl_seconds and now - newest > view.ttl_seconds:
            date = datetime.fromtimestamp(newest, UTC).isoformat(timespec="seconds")
            notes.append(
                f"Every row of {view.name} is older than its ttl. For historical data, serve with "
                f"--as-of {date}."
            )
    return notes
