"""Matches a pipeline's inputs to what a feature service offers."""

from collections import Counter
from collections.abc import Callable, Sequence

from feast import Field
from feast.repo_config import RepoConfig

from failsoft.core.schema import Feature, FeatureType, Key, OnDemandView, Schema
from failsoft.features.on_demand import portable_definition
from failsoft.model.manifest import Manifest
from failsoft_offline.adopt.errors import AdoptionError
from failsoft_offline.adopt.feature_service import (
    FeatureService,
    Projected,
    feature_for,
    is_scalar,
)
from failsoft_offline.adopt.needed_views import service_for
from failsoft_offline.adopt.on_demand import check_computable, mentions

_FIELDS_OF_THE_API = (
    *("policy", "explain", "features", "faults"),
    *("score", "scores", "degraded", "model", "views", "supplied", "error"),
)
_REQUEST = "the request"

type _Columns = dict[tuple[str, str], Feature]
"""By the name of the view that supplies it, or `_REQUEST`, and by its own name."""


def match(
    service: FeatureService, inputs: Sequence[str], type_of: Callable[[str], FeatureType]
) -> Schema:
    """Build the schema that gives a pipeline its inputs, or raise `AdoptionError`.

    `type_of` gives the type of an input that Feast does not know, which requests must supply.
    """
    keys, on_demand = _keys(service), []
    columns: _Columns = {}
    for name in inputs:
        if name not in keys:
            owner, feature = _find_input(service, name, type_of)
            columns[owner, name] = feature
    requested = [field.name for view in service.views for field in _request_fields(view)]
    for view in service.views:
        if view.is_on_demand and _features_of(view.name, columns):
            computed, columns = _on_demand(service, view, columns, {*inputs, *keys, *requested})
            on_demand.append(computed)
    stored = {view.name: view for view in service.stored_views}
    views = tuple(
        view.as_view(features, service.config)
        for name, view in stored.items()
        if (features := _features_of(name, columns))
    )
    from_request = _features_of(_REQUEST, columns)
    schema = Schema(tuple(keys.values()), views, tuple(inputs), from_request, tuple(on_demand))
    _check_schema(service, schema)
    return schema


def match_again(config: RepoConfig, manifest: Manifest) -> Schema | None:
    """Match a published model to its views as they are now. None if it was not adopted."""
    if "feature_service" not in manifest.training:
        return None
    schema, name = manifest.schema, manifest.training["feature_service"]
    own_views = {view.name for view in schema.views} | {view.name for view in schema.on_demand}
    service = (
        FeatureService.read(config, name) if name else service_for(config, schema.inputs, own_views)
    )
    types = {column.name: column.type for column in schema.model_columns}
    return match(service, schema.inputs, types.__getitem__)


def offered_names(service: FeatureService) -> set[str]:
    """List every name by which a pipeline can take a key, a feature or a field of the request."""
    names = set(_keys(service))
    for view in (*service.views, *service.stored_views):
        names.update(name for field in view.definition.features for name in _names(view, field))
        names.update(field.name for field in _request_fields(view))
    return names


def _find_input(
    service: FeatureService, name: str, type_of: Callable[[str], FeatureType]
) -> tuple[str, Feature]:
    """Return the name of the view that supplies an input, or `_REQUEST`, and its feature."""
    offers = {view.name: field for view in service.views for field in _named(name, view)}
    if len(offers) > 1:
        full_names = " or ".join(f"{view}__{name}" for view in offers)
        raise AdoptionError(
            f"The pipeline's input {name} could be {full_names}. Fit it on those full names, "
            "or give --feature-service one that has only one of them."
        )
    for owner, field in offers.items():
        return owner, feature_for(field, name, owner)
    for field in (each for view in service.views for each in _request_fields(view)):
        if field.name == name:
            return _REQUEST, feature_for(field, name, _REQUEST)
    for view in (*service.views, *service.stored_views):
        if any(name in _names(view, field) for field in view.definition.features):
            raise AdoptionError(
                f"The pipeline takes {name}, which {view.name} has and the feature service "
                f"{service.name} leaves out. Add it there, or use another service."
            )
    return _REQUEST, Feature(name, type_of(name))


def _on_demand(
    service: FeatureService, view: Projected, known: _Columns, reserved: set[str]
) -> tuple[OnDemandView, _Columns]:
    """Return the view, and the `known` columns together with those that its function reads."""
    check_computable(view)
    columns = dict(known)
    reads = {name: name for name in _keys(service) if mentions(view, name)}
    counts = Counter(field.name for source in view.sources for field in source.fields)
    for source in view.sources:
        for field in source.fields:
            # Feast passes every field of a source, even maps and lists that are never used.
            if is_scalar(field) or mentions(view, field.name):
                feature = _source_feature(source, field, columns, reserved)
                columns[source.name, feature.name] = feature
                full_name = f"{source.projection.name}__{field.name}"
                reads[field.name if counts[field.name] == 1 else full_name] = feature.name
    for field in _request_fields(view):
        columns[_REQUEST, field.name] = feature_for(field, field.name, _REQUEST)
        reads[field.name] = field.name
    features, repo = _features_of(view.name, columns), str(service.config.repo_path)
    return OnDemandView(
        view.name, features, reads, portable_definition(view.definition), repo
    ), columns


def _source_feature(view: Projected, field: Field, known: _Columns, reserved: set[str]) -> Feature:
    """Find the column of a view's field, or make one with a name that is not in use."""
    for feature in _features_of(view.name, known):
        if feature.feast_name == field.name:
            return feature
    short, full = _names(view, field)
    is_taken = short in reserved or any(short == name for _, name in known)
    return feature_for(field, full if is_taken else short, view.name)


def _features_of(owner: str, columns: _Columns) -> tuple[Feature, ...]:
    return tuple(feature for (supplier, _), feature in columns.items() if supplier == owner)


def _check_schema(service: FeatureService, schema: Schema) -> None:
    if not schema.views:
        offered = [field.name for view in service.views for field in view.fields]
        raise AdoptionError(
            f"The pipeline takes {_some(schema.inputs)}, and none of that comes from a stored "
            f"view of {service.name}, which has {_some(offered)}. Use another feature service."
        )
    names = Counter(column.name for column in schema.model_columns)
    if twice := [name for name, count in names.items() if count > 1]:
        raise AdoptionError(
            f"{twice[0]} names two different values in {service.name}. Rename one of them."
        )


def _keys(service: FeatureService) -> dict[str, Key]:
    keys: dict[str, Key] = {}
    for view in service.stored_views:
        for key in view.keys.values():
            if keys.setdefault(key.name, key) != key:
                raise AdoptionError(
                    f"The key {key.name} is {key.type} in {view.name} and {keys[key.name].type} in "
                    "another view. Give its entity a value_type, and materialize again."
                )
            if key.name in _FIELDS_OF_THE_API:
                raise AdoptionError(
                    f"The key {key.name} has the name of a field of failsoft's API. Give it "
                    f"another in the feature service, with {view.name}.with_join_key_map()."
                )
    if not keys:
        raise AdoptionError(
            f"No view of {service.name} has an entity, so there is nobody to score. "
            "Use another feature service."
        )
    return keys


def _names(view: Projected, field: Field) -> tuple[str, str]:
    """Return a field's name as Feast gives it without and with `full_feature_names`."""
    return field.name, f"{view.name}__{field.name}"


def _named(name: str, view: Projected) -> list[Field]:
    """Find a view's fields by short name, full name or Feast's reference `view:feature`."""
    return [it for it in view.fields if name in (*_names(view, it), f"{view.name}:{it.name}")]


def _request_fields(view: Projected) -> list[Field]:
    if not view.is_on_demand:
        return []
    sources = sorted(view.definition.source_request_sources.items())
    declared = view.definition.input_schema or ()
    return [*(field for _, source in sources for field in source.schema), *declared]


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if names[8:] else "")
