"""Turns a graph into calls of the kernels, and runs them on a batch."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Self

import numpy as np

from failsoft.core.columns import Columns, Floats
from failsoft.model.compile import interpreter as ops
from failsoft.model.compile.graph import Graph, Kernel, Node, Vocabulary

_CELLS_AT_ONCE = 2**16
"""Registers times rows. That many stay in the CPU's cache."""
_FEWEST_ROWS_AT_ONCE = 32
_EMPTY = np.empty(0)


@dataclass(frozen=True, slots=True)
class Program:
    steps_per_row: int
    """An estimate of its work. A step takes about a nanosecond."""
    _calls: list[tuple[Callable[..., None], bool]]
    """Each kernel, and whether it is the interpreter, which also takes the inputs."""
    _vocabularies: list[Vocabulary]
    _registers: int
    _outputs: int | list[int]
    _rows_at_once: int

    @classmethod
    def of(cls, graph: Graph, outputs: Node | Sequence[Node]) -> Self:
        """Keep only the nodes that the outputs and the graph's requirements need."""
        first, *others = [outputs] if isinstance(outputs, Node) else outputs
        guards = []
        for node, (limit, allow_nan) in graph.requirements.items():
            guards.append(first := Node(graph, ops.REQUIRE, node, first, limit, allow_nan))
        nodes = _needed([*graph.nodes, *guards], [first, *others])
        registers = {node: register for register, node in enumerate(nodes)}
        texts = [node for node in nodes if node.op == ops.TEXT]
        kernels = [node.data for node in nodes if node.op == ops.TREES and node.x == 0]
        results = [registers[node] for node in (first, *others)]
        return cls(
            len(nodes) + sum(kernel.steps_per_row for kernel in kernels),
            list(_calls(nodes, registers, {node: place for place, node in enumerate(texts)})),
            [node.data for node in texts],
            len(nodes),
            results[0] if isinstance(outputs, Node) else results,
            max(_FEWEST_ROWS_AT_ONCE, _CELLS_AT_ONCE // len(nodes)),
        )

    def run(self, values: Columns) -> Floats:
        """Shape (n_rows,) for one node, and (n_rows, n_outputs) for a list of them.

        The first output is NaN in a row that does not meet the graph's requirements.
        """
        texts = self._numbers_of_texts(values) if self._vocabularies else _EMPTY
        inputs, size = np.asarray(values.numbers, np.float64), self._rows_at_once
        if (rows := inputs.shape[1]) <= size:
            return self._run(inputs, texts, rows)
        parts = (inputs[:, start : start + size] for start in range(0, rows, size))
        return np.concatenate([self._run(part, texts, part.shape[1]).copy() for part in parts])

    def _run(self, inputs: Floats, texts: Floats, rows: int) -> Floats:
        registers = np.empty((self._registers, rows))
        for call, takes_inputs in self._calls:
            if takes_inputs:
                call(inputs, texts, registers)
            else:
                call(registers)
        return registers[self._outputs].T

    def _numbers_of_texts(self, values: Columns) -> Floats:
        """Look up each different text of the batch once, in the layout that `TEXT` reads."""
        texts, found = values.texts, [0.0] * len(self._vocabularies)
        for place, (column, numbers, unknown, nan) in enumerate(self._vocabularies):
            found[place] = len(found)
            for cell in texts.get(column, ()):
                found.append(numbers.get(cell, unknown) if cell == cell else nan)
        return np.fromiter(found, np.float64, len(found))


def _needed(nodes: list[Node], outputs: list[Node]) -> list[Node]:
    needed: set[Node | None] = set(outputs)
    kernels: set[int] = set()
    for node in reversed(nodes):
        if node in needed:
            needed.update((node.a, node.b))
            if node.op == ops.TREES:
                needed.update(node.data.inputs)
                kernels.add(id(node.data))
    # A kernel writes all its outputs, whichever are read.
    return [node for node in nodes if node in needed or id(node.data) in kernels]


def _calls(
    nodes: list[Node], registers: dict[Node, int], texts: dict[Node, int]
) -> Iterator[tuple[Callable[..., None], bool]]:
    for is_kernel, group in groupby(nodes, lambda node: node.op == ops.TREES):
        if not is_kernel:
            yield ops.interpreter(*_instructions(list(group), registers, texts)), True
            continue
        for node in group:
            if node.x == 0:
                kernel: Kernel = node.data
                inputs = np.array([registers[each] for each in kernel.inputs], np.uint32)
                yield partial(kernel.run, inputs, registers[node]), False


def _instructions(
    nodes: list[Node], registers: dict[Node, int], texts: dict[Node, int]
) -> tuple[np.ndarray, Floats]:
    """The instructions for these nodes, and their tables end to end."""
    instructions, tables, start = [], [], 0
    for node in nodes:
        table = node.data if node.op in (ops.SEARCH, ops.TAKE) else _EMPTY
        operands = (registers[each or node] for each in (node, node.a, node.b))
        constants = texts.get(node, node.x), node.y
        instructions.append((node.op, *operands, start, len(table), *constants))
        tables.append(table)
        start += len(table)
    return np.array(instructions, ops.INSTRUCTION), np.concatenate(tables)
