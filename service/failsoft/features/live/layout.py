"""Which views the live copy holds, and the hashed key of each row.

A row's hash is the keyed hash that `forget` records for its id. So a service can erase a forgotten
id's rows without being told the id.
"""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from failsoft.core.schema import Feature, Ids, Key, KeyGroup, Schema, View
from failsoft.workspace.forgotten import Forgotten

VIEW_BITS = 10
"""A row's key is the start of its hash, then its view's number. An entity's rows share a page."""
MAX_VIEWS = 2**VIEW_BITS
PART_BYTES = 6

_NO_KEY = Key("", "int64")
"""A reader counts rows by their ids, so views without an entity get a key that they do not use."""


@dataclass(frozen=True)
class RowHashes:
    """The hashes of some entities. Arrays have shape (n_rows,)."""

    prefixes: NDArray[np.int64]
    """Keys in which the view's number is 0."""
    checks: NDArray[np.uint32]
    """More of the hash, which is kept in the row and tells two ids with one prefix apart."""
    parts: list[bytes] | None
    """For several join keys, the start of each id's own hash, by which `forget` finds the row."""

    @classmethod
    def of(cls, forgotten: Forgotten, schema: Schema, group: KeyGroup, ids: Ids) -> Self:
        """The hashes of a batch's entities in one of the schema's key groups."""
        keys = sorted(zip(schema.views[group.views[0]].join_keys, group.keys, strict=True))
        by_key = [forgotten.hashes_of(name, ids[key]) for name, key in keys]
        if len(by_key) == 1:
            return cls.from_digests(by_key[0])
        rows = list(zip(*by_key, strict=True)) or [()] * len(ids[0])
        digests = [hashlib.blake2b(b"".join(row), digest_size=16).digest() for row in rows]
        parts = [b"".join(each[:PART_BYTES] for each in row) for row in rows]
        return cls.from_digests(digests, parts)

    @classmethod
    def from_digests(cls, digests: Iterable[bytes], parts: list[bytes] | None = None) -> Self:
        joined = b"".join(digests)
        prefixes = np.frombuffer(joined, "<i8")[::2] & -MAX_VIEWS
        return cls(prefixes, np.frombuffer(joined, "<u4")[2::4], parts)


@dataclass(frozen=True)
class Layout:
    """The served views, under their names in the store. Aliases of one view are one view here."""

    groups: tuple[Schema, ...]
    """One for each set of join keys. Its keys are those join keys, in sorted order."""

    @classmethod
    def of(cls, schema: Schema) -> Self:
        types = {key.name: key.type for key in schema.keys}
        groups: dict[tuple[Key, ...], dict[str, View]] = {}
        for view in schema.views:
            pairs = sorted(zip(view.join_keys, view.keys, strict=True))
            views = groups.setdefault(tuple(Key(own, types[name]) for own, name in pairs), {})
            views[view.table] = _stored_view(view, views.get(view.table))
        return cls(
            tuple(  # An input is kept only for `Schema.has_model`.
                Schema(keys or (_NO_KEY,), tuple(views.values()), schema.inputs[:1])
                for keys, views in groups.items()
            )
        )

    @cached_property
    def views(self) -> dict[str, View]:
        """By their tables' names."""
        return {view.name: view for group in self.groups for view in group.views}

    @cached_property
    def fingerprints(self) -> dict[str, int]:
        """For each view, 32 bits that change with its keys and features."""
        return {
            view.name: fingerprint(
                view.name, group.keys, [(each.feast_name, each.type) for each in view.features]
            )
            for group in self.groups
            for view in group.views
        }

    def columns_of(self, view: View) -> list[int]:
        """Where each feature of a served view is among the cells of its copied row."""
        places = self._places[view.table]
        return [places[feature.feast_name] for feature in view.features]

    def with_whole_views(self, schema: Schema) -> Schema:
        """The schema with all copied features of its views: the same object, if it has them."""
        views = []
        for view in schema.views:
            own = {feature.feast_name for feature in view.features}
            stored = (it for it in self.views[view.table].features if it.feast_name not in own)
            others = (replace(each, name=f"{view.name}/{each.name}") for each in stored)
            views.append(replace(view, features=(*view.features, *others)))
        return schema if tuple(views) == schema.views else replace(schema, views=tuple(views))

    @cached_property
    def _places(self) -> dict[str, dict[str, int]]:
        return {
            name: {feature.feast_name: place for place, feature in enumerate(view.features)}
            for name, view in self.views.items()
        }


def fingerprint(*values: object) -> int:
    return int.from_bytes(hashlib.blake2b(msgspec.json.encode(values), digest_size=4).digest())


def _stored_view(view: View, other_alias: View | None) -> View:
    features = {
        each.feast_name: Feature(f"{view.table}:{each.feast_name}", each.type, each.feast_name)
        for each in (*view.features, *(other_alias.features if other_alias else ()))
    }
    return replace(
        view,
        name=view.table,
        stored_as=view.feast_name,
        keys=tuple(sorted(view.join_keys)),
        stored_keys=None,
        features=tuple(features[name] for name in sorted(features)),
    )
