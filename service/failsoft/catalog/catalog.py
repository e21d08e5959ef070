"""The views and feature services that can be served, in a form that needs no registry."""

from functools import cached_property
from pathlib import Path
from typing import Self

import msgspec

from failsoft.core.schema import Feature, Key, Schema, View
from failsoft.errors import WorkspaceError
from failsoft.files.atomic import replace_bytes
from failsoft.files.formats import decode_versioned

FORMAT = 1
NO_ENTITY = Key("__dummy_id", "string")
"""The key of a schema whose views have no entity. Its ids only count the rows."""


class Projection(msgspec.Struct, frozen=True, omit_defaults=True):
    """Some features of a view, as a request, a feature service or an on-demand view uses them."""

    view: str
    features: tuple[str, ...]
    alias: str | None = None
    join_key_map: dict[str, str] = {}

    @property
    def name(self) -> str:
        return self.alias or self.view


class Transformation(msgspec.Struct, frozen=True):
    """An on-demand view."""

    features: tuple[Feature, ...]
    sources: tuple[Projection, ...]
    request_fields: tuple[str, ...]
    definition: bytes
    """Feast's protocol buffer, with the function in it."""
    repo: str
    """Where the modules are that the function refers to."""


class Catalog(msgspec.Struct, frozen=True, kw_only=True, dict=True):
    format: int = FORMAT
    schema: Schema
    """All stored views. From a registry, a feature is named `view:feature`."""
    transformations: dict[str, Transformation] = {}
    services: dict[str, tuple[Projection, ...]] = {}
    join_keys: dict[str, str] = {}
    """By the name of the entity."""
    versions: dict[str, int] = {}
    """Feast's version number of each view."""
    refused: dict[str, str] = {}
    """By view, why it is not served."""

    @classmethod
    def load(cls, path: Path) -> Self:
        return decode_versioned(path, cls, FORMAT, WorkspaceError)

    @classmethod
    def of_model(cls, schema: Schema, service: str | None) -> Self:
        """A model's own features. Its feature service stands for all of them."""
        transformations = {
            view.name: Transformation(
                view.features,
                _projections(schema, read := set(view.reads.values())),
                tuple(each.name for each in schema.request_inputs if each.name in read),
                view.definition,
                view.repo,
            )
            for view in schema.on_demand
        }
        computed = (Projection(view.name, _names(view.features)) for view in schema.on_demand)
        inputs = (*_projections(schema, set(schema.inputs)), *computed)
        return cls(
            schema=schema,
            transformations=transformations,
            services={service: inputs} if service else {},
            join_keys={key.name: key.name for key in schema.keys},
            versions={view.name: view.version for view in schema.views},
        )

    def save(self, path: Path) -> None:
        replace_bytes(path, msgspec.json.format(msgspec.json.encode(self)))

    @cached_property
    def views(self) -> dict[str, View]:
        """By every name that a request may use. A model may know a view by an alias."""
        by_feast_name = {it.feast_name: it for it in self.schema.views if "@" not in it.name}
        return by_feast_name | {view.name: view for view in self.schema.views}


def _projections(schema: Schema, columns: set[str]) -> tuple[Projection, ...]:
    return tuple(
        Projection(view.name, names, None, dict(zip(view.join_keys, view.keys, strict=True)))
        for view in schema.views
        if (names := _names(tuple(each for each in view.features if each.name in columns)))
    )


def _names(features: tuple[Feature, ...]) -> tuple[str, ...]:
    return tuple(feature.feast_name for feature in features)
