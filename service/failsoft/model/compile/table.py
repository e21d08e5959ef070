"""What one step hands to the next while a pipeline is compiled: columns of nodes, not of values."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
from msgspec.structs import replace

from failsoft.core.cells import Cell
from failsoft.core.columns import EXACT_FLOATS
from failsoft.core.schema import Feature
from failsoft.model.compile import interpreter as ops
from failsoft.model.compile.graph import (
    Graph,
    Node,
    UnsupportedError,
    Vocabulary,
    just_below,
)


@dataclass(frozen=True)
class Column:
    node: Node
    feature: Feature | None = None
    """The input whose values these still are. None for numbers that a step has computed."""
    replaced: Mapping[Cell, Any] = field(default_factory=lambda: {None: math.nan})
    """What a step sees in place of some cells. The key None is a null, and NaN is `math.nan`."""

    @classmethod
    def of(cls, graph: Graph, position: int, feature: Feature) -> Self:
        """An input, with its nulls as `core.frames.frame_of` gives them."""
        is_object = feature.type in ("string", "decimal") or (
            feature.type == "bool" and feature.has_nulls
        )
        replaced: dict[Cell, Any] = {None: None if is_object and not feature.given_as else math.nan}
        if feature.type == "string":
            replaced[math.nan] = math.nan
        return cls(graph.input(position), feature, replaced)

    @property
    def is_text(self) -> bool:
        return self.feature is not None and self.feature.type == "string"

    @property
    def is_category(self) -> bool:
        """Whether it has pandas' `category` dtype."""
        return self.feature is not None and self.feature.given_as == "category"

    def without_dtype(self) -> Column:
        """As it is in an array, which has no `category` dtype."""
        feature = replace(self.feature, given_as=None) if self.feature else None
        return Column(self.node, feature, self.replaced)

    def number(self, *, allow_nan: bool) -> Node:
        """Its values as floats. A row with one that a step would refuse is left to the pipeline."""
        if (feature := self.feature) and not (feature.is_number or feature.type == "bool"):
            raise UnsupportedError(f"takes {feature.name}, which has the type {feature.type}")
        return self.node.require(allow_nan=allow_nan and not isinstance(self.replaced[None], str))

    def index_in(self, categories: Sequence[Any]) -> Node:
        """Each value's position among the categories, or `len(categories)` if it is not there."""
        unknown = len(categories)
        places = {it if it == it else math.nan: place for place, it in enumerate(categories)}
        places |= {cell: places.get(seen, unknown) for cell, seen in self.replaced.items()}
        if self.is_text:
            vocabulary = Vocabulary(int(self.node.x), places, unknown, places[math.nan])
            return self.node.graph.add(ops.TEXT, self.node, y=places[None], data=vocabulary)
        if self.feature and self.feature.type == "decimal":
            raise UnsupportedError(f"takes the decimals of {self.feature.name} as categories")
        known: list[Any] = sorted(it for it in places if isinstance(it, Real) and it == it)
        if (
            self.feature
            and self.feature.type == "int64"
            and any(abs(it) >= EXACT_FLOATS for it in known)
        ):
            raise UnsupportedError(f"has categories of {self.feature.name} that are beyond 2^53")
        table = np.full(2 * len(known) + 2, unknown)
        table[1:-1:2], table[-1] = [places[each] for each in known], places[None]
        edges = np.column_stack([just_below(known), known]).ravel()
        return Column(self.node, self.feature).number(allow_nan=True).search(edges).take(table)

    def equals(self, cell: Any) -> Node:
        """1 where a step sees this value, else 0."""
        return self.index_in([cell]).apply(ops.EQUAL, 0)


@dataclass(frozen=True)
class Table:
    columns: Sequence[Column]
    names: Sequence[str] | None = None
    """The names of a DataFrame that comes from outside. Later steps go by position."""
    is_sparse: bool = False

    @classmethod
    def of(cls, nodes: Iterable[Node], *, is_sparse: bool = False) -> Self:
        return cls(list(map(Column, nodes)), is_sparse=is_sparse)

    def numbers(self, *, allow_nan: bool) -> list[Node]:
        return [column.number(allow_nan=allow_nan) for column in self.columns]

    def pick(self, positions: Iterable[int]) -> Table:
        return Table([self.columns[place] for place in positions], is_sparse=self.is_sparse)


class Scores(NamedTuple):
    """What an estimator gives."""

    values: Sequence[Node] | None
    """A regressor's prediction, or each class's probability; of two classes, only the second's.

    None for a classifier that has no `predict_proba`.
    """
    margins: Sequence[Node] | None = None
    """Its `decision_function`."""
    is_float32: bool = False
    first_class: Callable[[], Node] | None = None
    """Builds the first of two classes' probability, where that is not 1 minus the second's."""
