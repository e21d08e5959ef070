"""`materialize`: write the shop's features to the registry, the online store and the snapshot."""

import time
from contextlib import suppress
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from failsoft.core.cells import seconds_of
from failsoft.core.schema import Schema
from failsoft.errors import ModelError, SnapshotError
from failsoft.features.snapshot import EVENT_TIME, SEEN, Header, Snapshot, write_snapshot
from failsoft.files.atomic import replacing
from failsoft.model import repository
from failsoft.store.config import load_feast_config, record_sqlite_timezone, store_type
from failsoft.workspace.forgotten import Forgotten
from failsoft_offline.feast_repo.offline_rows import Frames, check_losses, latest_rows
from failsoft_offline.shop.added_views import materialize_added
from failsoft_offline.shop.definitions import load_definitions, registering, repo_contents
from failsoft_offline.shop.forgotten_rows import forgotten_in_store
from failsoft_offline.shop.layout import Shop
from failsoft_offline.shop.offline_store import departed
from failsoft_offline.shop.online_store import delete_customers, writable_store, write_rows


@dataclass(frozen=True)
class Materialized:
    store: str
    """Feast's name for its type."""
    customers: int
    removed: int
    added_views: list[str]
    """The views that the user added. They are written to the store and not to the snapshot."""
    forgotten_again: int
    """How many forgotten customers had come back into the store, and were deleted."""


def materialize(shop: Shop, *, force: bool = False) -> Materialized:
    """Overwrite the rows in place, so that a running service never misses one."""
    with shop.changing():
        as_of, leaving = shop.as_of, departed(shop)
        own, contents = load_definitions(shop).views, repo_contents(shop)
        if not shop.workspace.forgotten_file.exists():  # The live copy hashes ids with its key.
            Forgotten().save(shop.workspace)
        # Files are written first and renamed last, so that a full disk leaves the store unchanged.
        with writable_store(shop) as config, replacing(shop.workspace.snapshot_file) as draft:
            schema, frames = _rows(shop, force)
            now = time.time()
            seen = {name: rows.assign(**{SEEN: now}) for name, rows in frames.items()}
            header = write_snapshot(draft, schema, seen)
            with registering(config, contents) as store:
                for view in own.values():
                    store.registry.apply_materialization(view, store.project, as_of, as_of)
                write_rows(store, schema, frames)
            if store_type(config) == "sqlite":
                record_sqlite_timezone(shop.workspace)
            delete_customers(config, leaving)
            restored = forgotten_in_store(config, Forgotten.of(shop.workspace))
            delete_customers(config, restored, scrub=True)
        shop.departed_file.unlink(missing_ok=True)
        _update_model_key(shop, schema)
        added = {
            view.name: view
            for view in contents.feature_views
            if view.name not in own and view.online and view.enabled and view.batch_source
        }
        if added:
            with writable_store(shop) as config, registering(config, contents) as store:
                materialize_added(shop, store, added.values())
    customers = max(header.rows.values())
    return Materialized(
        config.online_store.type, customers, len(leaving), list(added), len(restored)
    )


def snapshot_shop(shop: Shop, *, force: bool = False, accepts_losses: bool = False) -> Header:
    """Write the snapshot alone, at the shop's as-of date. It needs no registry and no model."""
    file = shop.workspace.snapshot_file
    with shop.changing():
        schema, frames = _rows(shop, force)
        if not accepts_losses:
            with suppress(SnapshotError):
                frames = _with_materialized_times(Snapshot(file), schema, frames)
        return write_snapshot(file, schema, frames, accepts_losses=accepts_losses)


def _with_materialized_times(old: Snapshot, schema: Schema, frames: Frames) -> Frames:
    """The rows that have not changed are still the ones that `materialize` wrote to the store."""
    dated = {}
    for position, view in enumerate(schema.views):
        rows = frames[view.name]
        held = old.read(schema, [rows[key.name].tolist() for key in schema.keys])
        is_same = held.times[position] == seconds_of(rows[EVENT_TIME.name])
        dated[view.name] = rows.assign(**{SEEN: np.where(is_same, held.seen[position], np.nan)})
    return dated


def _rows(shop: Shop, force: bool) -> tuple[Schema, Frames]:
    config, as_of = load_feast_config(shop.workspace, shop.settings), shop.as_of
    definitions = load_definitions(shop)
    forgotten = Forgotten.of(shop.workspace)
    frames = latest_rows(config, definitions.views, definitions.schema, as_of, forgotten)
    if not force:
        check_losses(shop.workspace, frames, leaving=len(departed(shop)))
    return definitions.schema, frames


def _update_model_key(shop: Shop, schema: Schema) -> None:
    """Publish the model again if `ingest --replace` changed whether ids are e-mail addresses."""
    directory = shop.workspace.model_dir
    try:
        if repository.current_manifest(directory).schema.keys == schema.keys:
            return
        model = repository.load_model(directory)
    except ModelError:
        return
    manifest = msgspec.structs.replace(model.manifest, schema=schema)
    repository.publish(directory, replace(model, manifest=manifest))
