"""The failures that can be injected, and which ids each one affects."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self, get_args

import mmh3
import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from failsoft.core.ids import canonical_id, row_labels
from failsoft.core.outcomes import Mask
from failsoft.core.schema import Id, Ids, Schema
from failsoft.errors import RequestError

RowKind = Literal["not_found", "timeout", "error", "expired", "null"]
StoreKind = Literal["latency", "hang", "outage"]

MAX_FAULTS = 100
MAX_FAULT_IDS = 100_000

_GivenId = str | int | float
_GivenIds = Annotated[list[_GivenId | dict[str, _GivenId]], Field(max_length=MAX_FAULT_IDS)]


class Fault(BaseModel):
    """Row faults replace a lookup's result. Store faults act on the call to the store."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)

    kind: Literal[RowKind, StoreKind]
    views: Annotated[list[str], Field(min_length=1)] | None = None
    features: Annotated[list[str], Field(min_length=1)] | None = None
    ids: _GivenIds | None = Field(
        default=None, description="With several id fields, objects that give some or all of them."
    )
    rate: float = Field(default=1.0, ge=0, le=1, description="The share of ids that it hits.")
    seed: int = Field(default=0, ge=0, lt=2**32)
    delay_ms: float | None = Field(default=None, gt=0, le=60_000)
    duration_seconds: float = Field(default=300, gt=0, le=86_400)

    @property
    def acts_on_store(self) -> bool:
        return self.kind in get_args(StoreKind)

    @model_validator(mode="after")
    def _fields_suit_the_kind(self) -> Self:
        if (self.kind == "latency") != (self.delay_ms is not None):
            raise ValueError("delay_ms goes with the kind latency, which needs it")
        narrowed = self.views or self.features or self.ids is not None or self.rate < 1
        if self.acts_on_store and narrowed:
            raise ValueError(
                f"{self.kind} acts on the whole call, so it takes no views, features, ids or rate"
            )
        if self.ids is not None and self.rate < 1:
            raise ValueError("give ids or a rate, not both")
        return self


class RowFault:
    """A fault bound to a schema. Raises `RequestError` if it names something the schema lacks."""

    def __init__(self, fault: Fault, schema: Schema) -> None:
        self.kind = fault.kind
        self._fault = fault
        _check_known("view", fault.views, [view.name for view in schema.views])
        views = [view for view in schema.views if view.name in (fault.views or [view.name])]
        available = [feature.name for view in views for feature in view.features]
        _check_known("feature", fault.features, available)
        self.columns = [schema.column_index[name] for name in fault.features or available]
        self.view_of_each_column = schema.view_of_column[self.columns]
        self._named = None if fault.ids is None else _named_rows(fault, schema)

    def hits(self, ids: Ids) -> Mask:
        """Return which rows the fault affects. Shape (n_rows,)."""
        count = len(ids[0])
        if self._named is not None:
            hit = np.zeros(count, dtype=bool)
            for keys, named in self._named.items():
                hit |= [row in named for row in zip(*(ids[key] for key in keys), strict=True)]
            return hit
        if self._fault.rate == 1:
            return np.ones(count, dtype=bool)
        seed = self._fault.seed
        hashes = [mmh3.mmh3_32_uintdigest(label, seed) for label in row_labels(ids, count)]
        return np.array(hashes) < self._fault.rate * 2**32


def narrowed(fault: Fault, schema: Schema) -> Fault | None:
    """The part of a fault that concerns a schema, by the schema's names. None if no part does.

    A fault for a view applies to its aliases too.
    """
    views = [it for it in schema.views if _is_among(fault.views, it.name, it.feast_name)]
    features = [
        feature.name
        for view in views
        for feature in view.features
        if _is_among(fault.features, feature.name, f"{view.feast_name}:{feature.feast_name}")
    ]
    names = {key.name for key in schema.keys}
    ids = fault.ids and [it for it in fault.ids if not isinstance(it, dict) or it.keys() <= names]
    changes = {"views": [view.name for view in views], "features": features, "ids": ids}
    return fault.model_copy(update=changes) if features else None


def _is_among(given: Sequence[str] | None, *names: str) -> bool:
    return given is None or any(name in given for name in names)


def _named_rows(fault: Fault, schema: Schema) -> dict[tuple[int, ...], set[tuple[Id, ...]]]:
    """The listed ids, grouped by the positions of the keys that they give."""
    names = [key.name for key in schema.keys]
    named: dict[tuple[int, ...], set[tuple[Id, ...]]] = {}
    for entry in fault.ids or ():
        if isinstance(entry, dict) and entry:
            _check_known("id field", list(entry), names)
            keys = tuple(position for position, name in enumerate(names) if name in entry)
            row = tuple(canonical_id(schema.keys[key], entry[names[key]]) for key in keys)
        elif len(names) == 1 and not isinstance(entry, dict):
            keys, row = (0,), (canonical_id(schema.keys[0], entry),)
        else:
            raise RequestError(f"Each of a fault's ids must be an object with {', '.join(names)}.")
        named.setdefault(keys, set()).add(row)
    return named


def _check_known(what: str, given: Sequence[str] | None, known: Sequence[str]) -> None:
    for name in given or ():
        if name not in known:
            raise RequestError(f"The fault names the {what} {name!r}. Use: {', '.join(known)}.")
