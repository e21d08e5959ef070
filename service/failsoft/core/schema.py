"""What a model needs from Feast: entity keys, feature views and the order of its inputs."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NamedTuple, get_args

import msgspec
import numpy as np
from numpy.typing import NDArray

KeyType = Literal["string", "int32", "int64"]
PackedType = Literal[
    "bytes_list", "string_list", "int32_list", "int64_list", "double_list", "float_list",
    "bool_list", "unix_timestamp_list", "uuid_list", "time_uuid_list", "decimal_list",
    "bytes_set", "string_set", "int32_set", "int64_set", "double_set", "float_set",
    "bool_set", "unix_timestamp_set", "uuid_set", "time_uuid_set", "decimal_set",
    "value_list", "value_set", "map", "map_list", "scalar_map", "struct", "struct_list",
    "json", "json_list", "uuid", "time_uuid", "zoned_timestamp", "exact_decimal",
]  # fmt: skip
"""The types whose cells stay in Feast's own encoding. See `core/packed.py`."""
ScalarType = Literal[
    "float64", "float32", "decimal", "int64", "int32", "bool", "timestamp", "string", "bytes"
]
FeatureType = Literal[ScalarType, PackedType]
PACKED_TYPES: frozenset[FeatureType] = frozenset(get_args(PackedType))

Id = str | int
Ids = Sequence[Sequence[Id]]
"""One sequence per key of the schema, each with one id per row."""


class Key(msgspec.Struct, frozen=True):
    """An id field of a request."""

    name: str
    type: KeyType
    case_folded: bool = False


class Feature(msgspec.Struct, frozen=True):
    name: str
    """What the model and requests call it."""
    type: FeatureType = "float64"
    stored_as: str | None = None
    """What its feature view calls it, where that differs."""
    has_nulls: bool = False
    """In the data it was adopted with, where pandas therefore had no int or bool dtype for it."""
    given_as: Literal["category", "text_with_nan"] | None = None
    """Where the pipeline takes it only in a dtype that Feast's SDK does not give."""

    @property
    def feast_name(self) -> str:
        return self.stored_as or self.name

    @property
    def is_number(self) -> bool:
        return self.type in ("float64", "float32", "decimal", "int64", "int32")

    @property
    def is_text(self) -> bool:
        """Bytes and packed values are held as Base64 text."""
        return self.type in ("string", "bytes") or self.type in PACKED_TYPES

    @property
    def is_packed(self) -> bool:
        return self.type in PACKED_TYPES

    @property
    def is_whole(self) -> bool:
        """Whether the pipeline knows it as a column of ints or of bools."""
        return self.type in ("int64", "int32", "bool") and not self.has_nulls


class View(msgspec.Struct, frozen=True):
    name: str
    """What responses, policies and faults call it."""
    keys: tuple[str, ...]
    """The schema's keys that pick a row."""
    features: tuple[Feature, ...]
    ttl_seconds: float | None = None
    stored_as: str | None = None
    """Its name in the registry, where a projection gave it another."""
    stored_keys: tuple[str, ...] | None = None
    """Its entities' own join keys, in the order of `keys`, where a projection mapped them."""
    version: int = 0
    """Above 0 only where the store keeps the view's versions apart."""
    definition: bytes | msgspec.UnsetType = msgspec.UNSET
    """Its entities, tags and fields, for a store that needs them. Unset, it is in no model's id."""

    @property
    def feast_name(self) -> str:
        return self.stored_as or self.name

    @property
    def table(self) -> str:
        """Its name in the online store."""
        return f"{self.feast_name}_v{self.version}" if self.version else self.feast_name

    @property
    def join_keys(self) -> tuple[str, ...]:
        return self.stored_keys or self.keys


class OnDemandView(msgspec.Struct, frozen=True):
    name: str
    features: tuple[Feature, ...]
    reads: dict[str, str]
    """From the name that its function knows a value by to that value's column."""
    definition: bytes
    """Feast's protocol buffer, with the function in it."""
    repo: str
    """Where the modules are that the function refers to."""


class KeyGroup(NamedTuple):
    """Views that share a row in the store, and the keys that pick it, by position in a schema."""

    keys: tuple[int, ...]
    views: list[int]


class Schema(msgspec.Struct, frozen=True, dict=True):
    keys: tuple[Key, ...]
    views: tuple[View, ...]
    inputs: tuple[str, ...]
    """The model's columns, in its order."""
    request_inputs: tuple[Feature, ...] = ()
    """What no view holds, so that every request must supply it."""
    on_demand: tuple[OnDemandView, ...] = ()

    @property
    def has_model(self) -> bool:
        """False where features are served as they are, infinities included."""
        return bool(self.inputs)

    @cached_property
    def stored_columns(self) -> tuple[Feature, ...]:
        """Each view's features in turn."""
        return tuple(feature for view in self.views for feature in view.features)

    @cached_property
    def columns(self) -> tuple[Feature, ...]:
        """The stored features, then the request's inputs."""
        return (*self.stored_columns, *self.request_inputs)

    @cached_property
    def key_inputs(self) -> dict[int, Feature]:
        """The keys that the model or an on-demand view takes as values, by position."""
        taken = {*self.inputs, *(name for view in self.on_demand for name in view.reads.values())}
        keys = enumerate(self.keys)
        return {place: Feature(key.name, key.type) for place, key in keys if key.name in taken}

    @cached_property
    def computed(self) -> tuple[Feature, ...]:
        """What is added after the fallback: `key_inputs`, then on-demand features."""
        on_demand = (each for view in self.on_demand for each in view.features)
        return (*self.key_inputs.values(), *on_demand)

    @cached_property
    def model_columns(self) -> tuple[Feature, ...]:
        return (*self.columns, *self.computed)

    @cached_property
    def column_index(self) -> dict[str, int]:
        return {column.name: index for index, column in enumerate(self.columns)}

    @cached_property
    def columns_by_type(self) -> dict[FeatureType, list[int]]:
        """The positions of the stored features."""
        positions: dict[FeatureType, list[int]] = {}
        for position, feature in enumerate(self.stored_columns):
            positions.setdefault(feature.type, []).append(position)
        return positions

    @cached_property
    def view_of_column(self) -> NDArray[np.intp]:
        """The position of the view that holds each column, for the columns that views hold."""
        return np.repeat(np.arange(len(self.views)), [len(view.features) for view in self.views])

    @cached_property
    def _first_columns(self) -> NDArray[np.intp]:
        return np.searchsorted(self.view_of_column, range(len(self.views)))

    @cached_property
    def view_positions(self) -> NDArray[np.intp]:
        """0, 1, 2 and so on. Shape (n_views, 1)."""
        return np.arange(len(self.views))[:, np.newaxis]

    def any_by_view(self, cells: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """From a mask of shape (n_stored_features, n_rows) to one of shape (n_views, n_rows)."""
        return np.logical_or.reduceat(cells, self._first_columns)

    @cached_property
    def key_groups(self) -> tuple[KeyGroup, ...]:
        names = [key.name for key in self.keys]
        groups: dict[tuple[tuple[str, ...], ...], list[int]] = {}
        for position, view in enumerate(self.views):
            groups.setdefault((view.keys, view.join_keys), []).append(position)
        return tuple(
            KeyGroup(tuple(map(names.index, keys)), views) for (keys, _), views in groups.items()
        )

    @cached_property
    def ttls(self) -> NDArray[np.float64]:
        """In seconds. Shape (n_views, 1)."""
        return np.array([[view.ttl_seconds or np.inf] for view in self.views], dtype=np.float64)

    @property
    def nobody(self) -> Ids:
        """One row of well-formed ids, for a read whose answer does not matter."""
        return [["" if key.type == "string" else 0] for key in self.keys]
