"""The graph of a model's arithmetic. Steps add nodes to it, and `program.py` runs it."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from failsoft.core.cells import Cell
from failsoft.core.columns import Floats
from failsoft.model.compile import interpreter as ops

LARGEST = float(np.finfo(np.float32).max)
"""Libraries differ in what they do with a larger number, so its row is left to the pipeline."""


class UnsupportedError(Exception):
    """A step cannot be compiled. The message says why, and follows the step's name."""

    step: str | None = None


class Vocabulary(NamedTuple):
    """The number for each value of one text column."""

    column: int
    numbers: Mapping[Cell, float]
    unknown: float
    nan: float


class Kernel(NamedTuple):
    """Compiled code that computes several nodes at once."""

    run: Callable[..., None]
    """Takes the inputs' registers, the first output's register, and the array of registers."""
    inputs: Sequence[Node]
    width: int
    steps_per_row: int
    """An estimate of its work. A step takes about a nanosecond."""


@dataclass(frozen=True, eq=False, slots=True)
class Node:
    """One number for each row. `interpreter.py` says what the fields mean to each operation."""

    graph: Graph
    op: int
    a: Node | None = None
    b: Node | None = None
    x: float = 0.0
    y: float = 0.0
    data: Any = None
    """The table, vocabulary or kernel of an operation that has one."""

    def apply(self, op: int, x: float = 0.0, y: float = 0.0) -> Node:
        return self.graph.add(op, self, None, x, y)

    def combine(self, op: int, other: Node) -> Node:
        return self.graph.add(op, self, other)

    def affine(self, factor: float, offset: float = 0.0) -> Node:
        return self if (factor, offset) == (1, 0) else self.apply(ops.AFFINE, factor, offset)

    def plus(self, other: Node, weight: float = 1.0) -> Node:
        return self.graph.add(ops.ADD, other, self, weight)

    def search(self, edges: ArrayLike) -> Node:
        """How many of the sorted edges are below the value. For NaN, `len(edges) + 1`."""
        if not len(table := np.asarray(edges, np.float64)):
            return self.apply(ops.EQUAL, math.nan)
        return self.graph.add(ops.SEARCH, self, data=table)

    def take(self, table: ArrayLike) -> Node:
        """The table's entry. The value must be a position in it, and never NaN."""
        return self.graph.add(ops.TAKE, self, data=np.asarray(table, np.float64))

    def require(self, *, allow_nan: bool, limit: float = LARGEST) -> Node:
        """Leave a row to the pipeline itself unless this value is within `limit` of zero."""
        is_safe = self.op == ops.EQUAL or (self.op == ops.TAKE and (abs(self.data) <= limit).all())
        if not (is_safe and limit >= 1):
            earlier = self.graph.requirements.get(self, (LARGEST, True))
            self.graph.requirements[self] = min(limit, earlier[0]), allow_nan and earlier[1]
        return self


@dataclass(eq=False)
class Graph:
    nodes: list[Node] = field(default_factory=list)
    """Each comes after those that it reads."""
    requirements: dict[Node, tuple[float, bool]] = field(default_factory=dict)
    """The limit on a node's size, and whether it may be NaN."""
    edges: dict[Node, list[Floats]] = field(default_factory=lambda: defaultdict(list))
    """Values of a node at which a tree changes its path. The check tries them."""
    has_float32: bool = False
    """Whether a library computes in float32, so that its scores are less exact."""

    def add(
        self,
        op: int,
        a: Node | None = None,
        b: Node | None = None,
        x: float = 0.0,
        y: float = 0.0,
        data: Any = None,
    ) -> Node:
        self.nodes.append(node := Node(self, op, a, b, float(x), float(y), data))
        return node

    def input(self, column: int) -> Node:
        return self.add(ops.INPUT, x=column)

    def constant(self, value: float) -> Node:
        return self.add(ops.CONSTANT, x=value)

    def outputs_of(self, kernel: Kernel) -> list[Node]:
        return [self.add(ops.TREES, x=place, data=kernel) for place in range(kernel.width)]


def just_below(values: ArrayLike) -> Floats:
    """The next smaller floats. A value is above one of them if it is at least the original."""
    return np.nextafter(np.asarray(values, np.float64), -np.inf)
