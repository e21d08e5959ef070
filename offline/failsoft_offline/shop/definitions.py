"""What a shop's Feast definitions say, and putting them in the registry."""

import runpy
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from feast import Entity, FeatureService, FeatureStore, FeatureView
from feast.protos.feast.core.Registry_pb2 import Registry
from feast.repo_config import RepoConfig
from google.protobuf.message import DecodeError

from failsoft.atomic import replacing
from failsoft.errors import WorkspaceError
from failsoft.schema import Feature, Key, Schema, View
from failsoft_offline.shop.features import FEATURES, KEY
from failsoft_offline.shop.layout import DEFINITIONS, SHIPPED_REPO, Shop
from failsoft_offline.shop.orders import Orders
from failsoft_offline.snapshots import registry_file


@dataclass(frozen=True)
class Definitions:
    entity: Entity
    views: dict[str, FeatureView]
    service: FeatureService
    schema: Schema


def load_definitions(shop: Shop | None = None) -> Definitions:
    """Those of a shop, whose owner may have changed a ttl, or else those that ship."""
    path = (shop.repo if shop else SHIPPED_REPO) / DEFINITIONS
    email_ids = bool(shop and Orders(shop.orders_file).summary.reading.email_ids)
    try:
        defined = runpy.run_path(str(path))
        entity, service = defined["customer"], defined["repurchase"]
        views = {each.name: defined[each.name] for each in service.feature_view_projections}
        keys = (Key(KEY, "string", case_folded=email_ids),)
        schema = Schema(keys, tuple(map(_view, views.values())), FEATURES)
        if set(schema.column_index) != set(FEATURES):
            raise ValueError(f"the service must have exactly {', '.join(FEATURES)}")
        if len({view.batch_source.path for view in views.values()}) > 1:
            raise ValueError("its views must share the source that ingest writes")
    except Exception as cause:  # The file is the user's to edit, and may raise anything.
        raise WorkspaceError(
            f"{path} cannot be used: {cause!r}. Correct it, or delete it and run "
            "`failsoft ingest` to get the original back."
        ) from cause
    return Definitions(entity, views, service, schema)


@contextmanager
def registering(config: RepoConfig, definitions: Definitions) -> Iterator[FeatureStore]:
    """`feast apply`, and yield the store. A damaged registry is built again.

    Feast rewrites a registry file in place, so it is given a copy, which replaces the registry
    when the block ends well. Readers never meet a torn file, or a view in mid-materialization.
    """
    with _registry_copy(config):
        store = FeatureStore(repo_path=str(config.repo_path), config=config)
        store.apply([definitions.entity, *definitions.views.values(), definitions.service])
        yield store


@contextmanager
def _registry_copy(config: RepoConfig) -> Iterator[None]:
    registry, original = config.registry, config.registry.path
    if (path := registry_file(config)) is None:
        yield
        return
    with replacing(path) as draft:
        with suppress(FileNotFoundError, DecodeError):
            content = Registry.FromString(path.read_bytes())
            # The feast command notes SQLite's absolute path there, and trips on it after a move.
            content.ClearField("infra")
            if content.feature_views:
                draft.write_bytes(content.SerializeToString())
        registry.path = str(draft)
        try:
            yield
        finally:
            registry.path = original


def _view(view: FeatureView) -> View:
    features = tuple(Feature(each.name) for each in view.features if each.name != KEY)
    ttl = view.ttl.total_seconds() if view.ttl else None
    return View(view.name, (KEY,), features, ttl_seconds=ttl)
