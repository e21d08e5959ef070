"""Reads a Feast feature service, and converts its views and fields to a schema's types."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, cast, get_args

from feast import FeatureView, Field, OnDemandFeatureView, ValueType
from feast.feature_view import DUMMY_ENTITY_ID
from feast.feature_view_projection import FeatureViewProjection
from feast.infra.registry.base_registry import BaseRegistry
from feast.repo_config import RepoConfig
from msgspec import UNSET

from failsoft.catalog.registry import reading_registry, registered_view
from failsoft.core.packed import feature_type
from failsoft.core.schema import Feature, FeatureType, Key, KeyType, ScalarType, View
from failsoft.store.factory import needs_definitions
from failsoft.store.feast_views import serialize_view
from failsoft_offline.adopt.errors import AdoptionError
from failsoft_offline.feast_repo.offline_rows import has_finished_rows

_KEY_TYPES = (ValueType.STRING, ValueType.INT32, ValueType.INT64)
_TYPES: dict[ValueType, FeatureType] = {
    ValueType.DECIMAL: "decimal",
    ValueType.UUID: "string",
    ValueType.TIME_UUID: "string",
}
"""Where a model takes a number or a text, and not Feast's exact value."""


@dataclass(frozen=True, eq=False)
class Projected:
    """A view as a feature service, or an on-demand view, uses it."""

    projection: FeatureViewProjection
    definition: Any
    sources: tuple[Projected, ...] = ()
    """The views that an on-demand view reads."""

    @property
    def name(self) -> str:
        return str(self.projection.name_to_use())

    @property
    def is_on_demand(self) -> bool:
        return isinstance(self.definition, OnDemandFeatureView)

    @property
    def fields(self) -> list[Field]:
        """The projected fields, with the view's current types. A projection's may be outdated."""
        current = {field.name: field for field in self.definition.features}
        return [current[each.name] for each in self.projection.features if each.name in current]

    @property
    def keys(self) -> dict[str, Key]:
        """The id fields that select a row, by the entities' own join keys."""
        keys = {}
        for column in () if self.is_on_demand else self.definition.entity_columns:
            if column.dtype.to_value_type() not in _KEY_TYPES:
                raise AdoptionError(
                    f"The key {column.name} of {self.name} is a {column.dtype}, and failsoft "
                    "takes String, Int32 and Int64 keys. Use a feature service without that view."
                )
            name = self.projection.join_key_map.get(column.name, column.name)
            keys[column.name] = Key(name, cast(KeyType, feature_type(column.dtype.to_value_type())))
        keys.pop(DUMMY_ENTITY_ID, None)
        return keys

    def as_view(self, features: tuple[Feature, ...], config: RepoConfig) -> View:
        definition, keys = self.definition, self.keys
        if flaw := _flaw(definition):
            raise AdoptionError(f"The feature view {self.name} {flaw}")
        names = tuple(key.name for key in keys.values())
        version = self.projection.version_tag
        if version is None and config.registry.enable_online_feature_view_versioning:
            version = definition.current_version_number
        return View(
            self.name,
            names,
            features,
            ttl_seconds=definition.ttl.total_seconds() if definition.ttl else None,
            stored_as=None if self.name == definition.name else definition.name,
            stored_keys=None if names == tuple(keys) else tuple(keys),
            version=version or 0,
            definition=serialize_view(definition) if needs_definitions(config) else UNSET,
        )


@dataclass(frozen=True)
class FeatureService:
    name: str
    views: tuple[Projected, ...]
    config: RepoConfig

    @classmethod
    def read(cls, config: RepoConfig, name: str) -> Self:
        with reading_registry(config) as registry:
            services = {each.name: each for each in registry.list_feature_services(config.project)}
            if name not in services:
                remedy = f"Use one of: {', '.join(sorted(services))}."
                raise AdoptionError(
                    f"The project {config.project} has no feature service {name}. "
                    + (remedy if services else "Define one, and run `feast apply`.")
                )
            projections = services[name].feature_view_projections
            return cls(name, tuple(_resolve(registry, config, it) for it in projections), config)

    @classmethod
    def of_views(cls, config: RepoConfig, names: Sequence[str]) -> Self:
        """As if a feature service had these views whole. It has the project's name."""
        with reading_registry(config) as registry:
            views = (registered_view(registry, config, name, None) for name in names)
            projected = tuple(_resolve(registry, config, view.projection) for view in views)
            return cls(config.project, projected, config)

    @property
    def stored_views(self) -> list[Projected]:
        """The stored views that the service names, and those that its on-demand views read."""
        every = [each for view in self.views for each in (view, *view.sources)]
        return [view for view in every if not view.is_on_demand]


def registered_objects(config: RepoConfig) -> tuple[list[Any], list[Any]]:
    """List the project's views, without loading their functions, and its feature services."""
    with reading_registry(config) as registry:
        views = registry.list_all_feature_views(config.project, skip_udf=True)
        return views, registry.list_feature_services(config.project)


def is_scalar(field: Field) -> bool:
    value_type = field.dtype.to_value_type()
    return value_type in _TYPES or feature_type(value_type) in get_args(ScalarType)


def feature_for(field: Field, name: str, owner: str) -> Feature:
    """Convert a field of the view `owner` to a feature that the model calls `name`."""
    value_type = field.dtype.to_value_type()
    if not (kind := _TYPES.get(value_type) or feature_type(value_type)):
        raise AdoptionError(f"{field.name} of {owner} has no type in Feast. Give it a dtype.")
    return Feature(name, kind, None if name == field.name else field.name)


def _resolve(
    registry: BaseRegistry, config: RepoConfig, projection: FeatureViewProjection
) -> Projected:
    version = projection.version_tag
    if version is not None and not config.registry.enable_online_feature_view_versioning:
        raise AdoptionError(
            f"The feature service names {projection.name_to_use()}, and the store keeps no "
            "versions apart. Set enable_online_feature_view_versioning under `registry`."
        )
    definition = registered_view(registry, config, projection.name, version)
    named = getattr(definition, "source_feature_view_projections", {})
    sources = tuple(_resolve(registry, config, named[name]) for name in sorted(named))
    return Projected(projection, definition, sources)


def _flaw(definition: Any) -> str | None:
    """Explain why the store or the snapshot cannot hold the view's rows. None if both can."""
    if not isinstance(definition, FeatureView):
        return f"is a {type(definition).__name__}. Put its features in an ordinary feature view."
    if not definition.online or not definition.enabled:
        return "is not served online. Set online=True, enable it, and materialize it."
    if definition.online_config and definition.online_config.mode == "sequence":
        return (
            "is in sequence mode, and Feast stores its rows where no lookup reads them. "
            "Put its features in a view that keeps the latest row."
        )
    if definition.batch_source is None:
        return "has no batch source to build a snapshot from. Give it one."
    if not has_finished_rows(definition):
        return (
            "transforms its source's rows as it is materialized, so a snapshot of that source "
            "would hold other values. Give it a source with the finished features."
        )
    return None
