"""Matching a pipeline's inputs to what a feature service offers."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from feast import Field
from feast.repo_config import RepoConfig

from failsoft.core.schema import Feature, FeatureType, Key, OnDemandView, Schema
from failsoft.model.manifest import Manifest
from failsoft_offline.adopt.errors import AdoptionError
from failsoft_offline.adopt.feature_service import (
    FeatureService,
    Projected,
    feature_for,
    is_scalar,
)
from failsoft_offline.adopt.on_demand import check_computable, mentions, portable_definition

_FIELDS_OF_THE_API = (
    *("policy", "explain", "features", "faults"),
    *("score", "scores", "degraded", "model", "views", "supplied", "error"),
)


def match(
    service: FeatureService, inputs: Sequence[str], type_of: Callable[[str], FeatureType]
) -> Schema:
    """`type_of` is asked about the inputs that Feast knows nothing of, which requests supply."""
    return _Matcher(service, inputs, type_of).schema


def match_again(config: RepoConfig, manifest: Manifest) -> Schema | None:
    """Match a published model to its feature service as it is now. None if it names none."""
    if not (name := manifest.training.get("feature_service")):
        return None
    types = {column.name: column.type for column in manifest.schema.model_columns}
    return match(FeatureService.read(config, name), manifest.schema.inputs, types.__getitem__)


def offered_names(service: FeatureService) -> set[str]:
    """Every name by which a pipeline can take a key, a feature or a field of the request."""
    names = set(_keys(service))
    for view in (*service.views, *service.stored_views):
        names.update(name for field in view.definition.features for name in _names(view, field))
        names.update(field.name for field in _request_fields(view))
    return names


class _Matcher:
    def __init__(
        self, service: FeatureService, inputs: Sequence[str], type_of: Callable[[str], FeatureType]
    ) -> None:
        self._service, self._inputs, self._type_of = service, inputs, type_of
        self._keys = _keys(service)
        self._features: dict[str, list[Feature]] = defaultdict(list)
        """By view."""
        self._requested: dict[str, Feature] = {}
        for name in inputs:
            if name not in self._keys:
                self._place(name)
        on_demand = [view for view in service.views if view.is_on_demand]
        on_demand_views = [self._on_demand(each) for each in on_demand if self._features[each.name]]
        stored = {view.name: view for view in service.stored_views if self._features[view.name]}
        self.schema = Schema(
            tuple(self._keys.values()),
            tuple(
                it.as_view(tuple(self._features[it.name]), service.config) for it in stored.values()
            ),
            tuple(inputs),
            tuple(self._requested.values()),
            tuple(on_demand_views),
        )
        self._check()

    def _place(self, name: str) -> None:
        offers = {view.name: field for view in self._service.views for field in _named(name, view)}
        if len(offers) > 1:
            full_names = " or ".join(f"{view}__{name}" for view in offers)
            raise AdoptionError(
                f"The pipeline's input {name} could be {full_names}. Fit it on those full names, "
                "or use a feature service that has only one of them."
            )
        for view, field in offers.items():
            self._features[view].append(feature_for(field, name, view))
        if not offers:
            self._requested[name] = self._request_input(name)

    def _request_input(self, name: str) -> Feature:
        for view in self._service.views:
            for field in _request_fields(view):
                if field.name == name:
                    return feature_for(field, name, "the request")
        for view in (*self._service.views, *self._service.stored_views):
            if any(name in _names(view, field) for field in view.definition.features):
                raise AdoptionError(
                    f"The pipeline takes {name}, which {view.name} has and the feature service "
                    f"{self._service.name} leaves out. Add it there, or use another service."
                )
        return Feature(name, self._type_of(name))

    def _on_demand(self, view: Projected) -> OnDemandView:
        check_computable(view)
        reads = {name: name for name in self._keys if mentions(view, name)}
        counts = Counter(field.name for source in view.sources for field in source.fields)
        for source in view.sources:
            for field in source.fields:
                # A source comes whole, with maps and lists that the function may never touch.
                if is_scalar(field) or mentions(view, field.name):
                    full_name = f"{source.projection.name}__{field.name}"
                    known_as = field.name if counts[field.name] == 1 else full_name
                    reads[known_as] = self._column_for(source, field)
        for field in _request_fields(view):
            self._requested[field.name] = feature_for(field, field.name, "the request")
            reads[field.name] = field.name
        features, repo = tuple(self._features[view.name]), str(self._service.config.repo_path)
        return OnDemandView(view.name, features, reads, portable_definition(view), repo)

    def _column_for(self, view: Projected, field: Field) -> str:
        for feature in self._features[view.name]:
            if feature.feast_name == field.name:
                return feature.name
        taken = {*self._inputs, *self._keys}
        taken |= {each.name for features in self._features.values() for each in features}
        taken |= {each.name for other in self._service.views for each in _request_fields(other)}
        short, full = _names(view, field)
        name = full if short in taken else short
        self._features[view.name].append(feature_for(field, name, view.name))
        return name

    def _check(self) -> None:
        service, schema = self._service, self.schema
        if not schema.views:
            offered = [field.name for view in service.views for field in view.fields]
            raise AdoptionError(
                f"The pipeline takes {_some(self._inputs)}, and none of that comes from a stored "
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
    """As Feast gives it without and with `full_feature_names`."""
    return field.name, f"{view.name}__{field.name}"


def _named(name: str, view: Projected) -> list[Field]:
    """By either name, or by Feast's reference, `view:feature`."""
    return [it for it in view.fields if name in (*_names(view, it), f"{view.name}:{it.name}")]


def _request_fields(view: Projected) -> list[Field]:
    if not view.is_on_demand:
        return []
    sources = sorted(view.definition.source_request_sources.items())
    declared = view.definition.input_schema or ()
    return [*(field for _, source in sources for field in source.schema), *declared]


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if names[8:] else "")
