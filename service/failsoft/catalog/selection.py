"""Works out which views, keys and columns a request's features need, as Feast does."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from failsoft.catalog.catalog import NO_ENTITY, Catalog, Projection, Transformation
from failsoft.core.schema import Feature, Key, Schema, View
from failsoft.errors import NotFoundError, RequestError

_REFERENCE = re.compile(r"([^:@]*)(?:@(?:latest|v0*(\d+))?)?:(.*)", re.IGNORECASE | re.DOTALL)
_MOST_NAMES_SHOWN = 20


class Computed(NamedTuple):
    """An on-demand view, as one request uses it."""

    name: str
    transformation: Transformation
    reads: dict[str, int]
    """From the name that its function knows a stored feature by to that feature's column."""
    outputs: list[Feature]


class Selection(msgspec.Struct, frozen=True):
    schema: Schema
    """The stored features to read. It has no views if the request needs none."""
    origins: list[View]
    """For each view of `schema`, the catalog's."""
    columns: list[int]
    """The stored features to answer with."""
    computed: list[Computed]
    names: list[str]
    """What the answer calls `columns`, and then the outputs of `computed`."""


def projections_for(catalog: Catalog, service: str | None, refs: Sequence[str]) -> list[Projection]:
    """A feature service's projections, or else those for references such as `view:feature`."""
    if service:
        if service not in catalog.services:
            raise _unknown("feature service", service, catalog.services)
        if not any(each.features for each in catalog.services[service]):
            raise RequestError(f"The feature service {service} has no features. Give it some.")
        return list(catalog.services[service])
    if not refs:
        raise RequestError('Give `features`, such as ["view:feature"], or a `feature_service`.')
    features: dict[str, list[str]] = {}
    for ref in refs:
        if not (parts := _REFERENCE.fullmatch(ref)):
            raise RequestError(f"{ref[:80]!r} must be view:feature, or view@v2:feature.")
        view, version, feature = parts.groups()
        features.setdefault(f"{view}@v{version}" if version else view, []).append(feature)
    return [Projection(view, tuple(names)) for view, names in features.items()]


def select(catalog: Catalog, asked: Sequence[Projection], full_names: bool) -> Selection:
    """Raises `NotFoundError` for an unknown view or feature, and else `RequestError`."""
    transformations = catalog.transformations
    needed: list[Projection] = []
    for each in asked:
        needed += transformations[each.view].sources if each.view in transformations else [each]
    schema, origins = _schema(catalog, needed)
    column_of = {
        (view.name, feature.feast_name): schema.column_index[feature.name]
        for view in schema.views
        for feature in view.features
    }
    stored = [
        (it.name, name) for it in asked if it.view not in transformations for name in it.features
    ]
    stored.sort(key=column_of.__getitem__)
    on_demand = [each for each in asked if each.view in transformations]
    answered = stored + [(each.name, name) for each in on_demand for name in each.features]
    names = [f"{view}__{name}" if full_names else name for view, name in answered]
    for name, count in Counter(names).items():
        if count > 1:
            remedy = "" if full_names else ", or set full_feature_names"
            raise RequestError(f"The answer would have {name} twice. Ask for it once{remedy}.")
    computed = [_computed(each, transformations[each.view], column_of) for each in on_demand]
    return Selection(schema, origins, list(map(column_of.__getitem__, stored)), computed, names)


def _schema(catalog: Catalog, projections: list[Projection]) -> tuple[Schema, list[View]]:
    merged: dict[str, Projection] = {}
    for each in projections:
        first = merged.setdefault(each.name, each)
        names = dict.fromkeys((*first.features, *each.features))
        merged[each.name] = replace(first, features=tuple(names))
    known = {key.name: key for key in catalog.schema.keys}
    keys: dict[str, Key] = {}
    views, origins = [], []
    for name, projection in merged.items():
        origin = _stored_view(catalog, projection.view)
        own = tuple(projection.join_key_map.get(each, each) for each in origin.join_keys)
        for key in (
            replace(known[old], name=new) for old, new in zip(origin.keys, own, strict=True)
        ):
            if keys.setdefault(key.name, key) != key:
                raise RequestError(
                    f"The key {key.name} is {key.type} in {name}, and {keys[key.name].type} in "
                    "another view. Ask for the two in separate requests."
                )
        features = _features(projection, origin.features)
        if name != origin.name:
            features = [
                replace(it, name=f"{name}:{it.feast_name}", stored_as=it.feast_name)
                for it in features
            ]
        if features:
            origins.append(origin)
            stored = {"stored_as": origin.feast_name, "stored_keys": origin.join_keys}
            views.append(replace(origin, name=name, keys=own, features=tuple(features), **stored))
    return Schema(tuple(keys.values()) or (NO_ENTITY,), tuple(views), ()), origins


def _stored_view(catalog: Catalog, name: str) -> View:
    if name in catalog.refused:
        raise RequestError(catalog.refused[name])
    if name not in catalog.views:
        raise _unknown("feature view", name, [*catalog.views, *catalog.transformations])
    return catalog.views[name]


def _features(projection: Projection, offered: Iterable[Feature]) -> list[Feature]:
    known = {feature.feast_name: feature for feature in offered}
    for name in projection.features:
        if name not in known:
            raise _unknown(f"feature of {projection.view} named", name, known)
    return [known[name] for name in projection.features]


def _computed(
    projection: Projection, transformation: Transformation, column_of: dict[tuple[str, str], int]
) -> Computed:
    """Feast gives the function each source under the other of its two names too."""
    read = [(source, name) for source in transformation.sources for name in source.features]
    counts = Counter([*(name for _, name in read), *transformation.request_fields])
    reads = {
        name if counts[name] == 1 else f"{source.view}__{name}": column_of[source.name, name]
        for source, name in read
    }
    outputs = _features(projection, transformation.features)
    return Computed(projection.view, transformation, reads, outputs)


def _unknown(what: str, name: str, known: Iterable[str]) -> NotFoundError:
    names = sorted(known)
    shown = ", ".join(names[:_MOST_NAMES_SHOWN]) + (", ..." if names[_MOST_NAMES_SHOWN:] else "")
    remedy = f"Use one of: {shown}." if names else "Ask for a list of `features`."
    return NotFoundError(f"This service has no {what} {name[:80]!r}. {remedy}")
