"""Builds the catalog from a Feast registry. A view that cannot be served is listed with why."""

from collections.abc import Iterator
from typing import Any, cast, get_args

from feast import Field, OnDemandFeatureView
from feast.feature_view import DUMMY_ENTITY_ID
from feast.feature_view_projection import FeatureViewProjection
from feast.infra.registry.base_registry import BaseRegistry
from feast.repo_config import RepoConfig
from msgspec import UNSET

from failsoft.catalog.catalog import NO_ENTITY, Catalog, Projection, Transformation
from failsoft.catalog.registry import RegistryError, reading_registry
from failsoft.core.packed import feature_type
from failsoft.core.schema import Feature, Key, KeyType, Schema, View
from failsoft.errors import FailsoftError, SettingsError, in_brief
from failsoft.features.on_demand import portable_definition
from failsoft.store.config import store_type
from failsoft.store.factory import needs_definitions
from failsoft.store.feast_views import serialize_view
from failsoft.store.hybrid import store_of


class _NotServedError(FailsoftError):
    """Its message completes "The view ..."."""


def read_catalog(config: RepoConfig) -> Catalog:
    """Raises `RegistryError` if the registry cannot be read, or has no view to serve."""
    with reading_registry(config) as registry:
        definitions = dict(_definitions(registry, config))
        keys: dict[Key, str] = {}
        views, transformations, refused = {}, {}, {}
        for name, definition in definitions.items():
            try:
                if not getattr(definition, "enabled", True):
                    raise _NotServedError("is disabled. Enable it in Feast.")
                if _is_computed(definition):
                    transformations[name] = _transformation(registry, config, name, definitions)
                else:
                    views[name], keys = _view(config, name, definition, keys)
            except _NotServedError as error:
                refused[name] = f"The view {name} {error}"
        services = {
            service.name: tuple(map(_projection, service.feature_view_projections))
            for service in registry.list_feature_services(config.project)
        }
        entities = {it.name: it.join_key for it in registry.list_entities(config.project)}
    if not views:
        raise RegistryError(
            f"The project {config.project} has no feature view that can be served. "
            f"{' '.join(refused.values()) or 'Define one, and run `feast apply`.'}"
        )
    named_keys = tuple(Key(name, key.type) for key, name in keys.items())
    return Catalog(
        schema=Schema(named_keys or (NO_ENTITY,), tuple(views.values()), ()),
        transformations=transformations,
        services=services,
        join_keys=entities,
        versions={name: definitions[name].current_version_number or 0 for name in views},
        refused=refused,
    )


def _definitions(registry: BaseRegistry, config: RepoConfig) -> Iterator[tuple[str, Any]]:
    """Each view by name, and each of its versions where the store keeps them apart."""
    project = config.project
    listed = registry.list_all_feature_views(project, skip_udf=True)
    for view in sorted(listed, key=lambda each: each.name):
        yield view.name, view
        if config.registry.enable_online_feature_view_versioning:
            for version in registry.list_feature_view_versions(view.name, project):
                number = version["version_number"]
                old = registry.get_feature_view_by_version(view.name, project, number)
                yield f"{view.name}@v{number}", old


def _is_computed(definition: Any) -> bool:
    return isinstance(definition, OnDemandFeatureView) and not definition.write_to_online_store


def _view(
    config: RepoConfig, name: str, definition: Any, known: dict[Key, str]
) -> tuple[View, dict[Key, str]]:
    """Return the view, and the `known` keys with its own. Each key has its name in the schema."""
    if not getattr(definition, "online", True):
        raise _NotServedError("is not online. Set online=True, and materialize it.")
    if getattr(getattr(definition, "online_config", None), "mode", None) == "sequence":
        raise _NotServedError("is in sequence mode. Use a view that keeps the latest row.")
    if not definition.features:
        raise _NotServedError("has no features. Give it some.")
    if store_type(config) == "hybrid":
        try:
            store_of(config, name, definition.tags)
        except SettingsError as error:
            raise _NotServedError(f"is in no store. {error}") from None
    own = [_key(it) for it in definition.entity_columns if it.name != DUMMY_ENTITY_ID]
    keys = dict(known)
    for key in (each for each in own if each not in known):
        # Views may give one join key different types, and a schema's keys need their own names.
        keys[key] = f"{key.name} ({key.type})" if key.name in known.values() else key.name
    names, join_keys = tuple(keys[key] for key in own), tuple(key.name for key in own)
    is_versioned = config.registry.enable_online_feature_view_versioning
    ttl = getattr(definition, "ttl", None)
    view = View(
        name,
        names,
        tuple(_feature(name, field) for field in definition.features),
        ttl_seconds=ttl.total_seconds() if ttl else None,
        stored_as=None if name == definition.name else definition.name,
        stored_keys=None if names == join_keys else join_keys,
        version=(definition.current_version_number or 0) if is_versioned else 0,
        definition=serialize_view(definition) if needs_definitions(config) else UNSET,
    )
    return view, keys


def _key(field: Field) -> Key:
    if (kind := feature_type(field.dtype.to_value_type())) not in get_args(KeyType):
        raise _NotServedError(
            f"has the key {field.name} of type {field.dtype}. failsoft takes String, Int32 and "
            "Int64 keys, so give the entity one of those."
        )
    return Key(field.name, cast(KeyType, kind))


def _feature(view: str, field: Field) -> Feature:
    if not (kind := feature_type(field.dtype.to_value_type())):
        raise _NotServedError(f"has no type for {field.name}. Give that field a dtype.")
    return Feature(f"{view}:{field.name}", kind, field.name)


def _transformation(
    registry: BaseRegistry, config: RepoConfig, name: str, definitions: dict[str, Any]
) -> Transformation:
    view: Any = definitions[name]
    try:
        view = view if "@" in name else registry.get_any_feature_view(name, config.project)
    except (ImportError, AttributeError, FailsoftError) as error:
        raise _NotServedError(f"has a function that does not load ({in_brief(error)}).") from None
    sources = tuple(map(_projection, view.source_feature_view_projections.values()))
    if view.aggregations:
        raise _NotServedError("aggregates the rows of a request. Do that in the caller.")
    if any(_is_computed(definitions.get(source.view)) for source in sources):
        raise _NotServedError("reads another on-demand view. Give it stored views as sources.")
    return Transformation(
        tuple(_feature(name, field) for field in view.features),
        tuple(sorted(sources, key=lambda source: source.name)),
        tuple(sorted(view.get_request_data_schema())),
        portable_definition(view),
        str(config.repo_path),
    )


def _projection(projection: FeatureViewProjection) -> Projection:
    version = "" if projection.version_tag is None else f"@v{projection.version_tag}"
    return Projection(
        projection.name + version,
        tuple(field.name for field in projection.features),
        projection.name_to_use() if projection.name_alias else None,
        dict(projection.join_key_map),
    )
