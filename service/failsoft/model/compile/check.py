"""Compares compiled code with the steps that it stands for, on rows where a mistake would show."""

import math
import warnings
from collections import defaultdict
from collections.abc import Callable
from itertools import compress
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from failsoft.core.cells import Cell
from failsoft.core.columns import Columns, Floats, concatenate
from failsoft.core.schema import Feature
from failsoft.model.compile import interpreter as ops
from failsoft.model.compile.graph import Graph, Node, UnsupportedError
from failsoft.model.compile.program import Program
from failsoft.model.compile.steps.encoders import UNSEEN_TEXT
from failsoft.model.uncompiled import lack_a_score

type Scoring = Callable[[Columns], Floats]

TOLERANCE, FLOAT32_TOLERANCE = 1e-9, 1e-6
"""Relative to the score, where that is above 1."""
_ROWS, _ROWS_WITH_GAPS = 384, 128
_SHARE_OF_ODD_CELLS = 0.15
_LARGEST_TRIED = 1e18


def check(graph: Graph, compiled: Scoring, original: Scoring, real_rows: Columns) -> None:
    """Raise `UnsupportedError` unless both give the same scores on real rows and at the edges.

    Rows that the compiled code leaves to the original are not compared. The first of `real_rows`
    is a typical row.
    """
    rows = concatenate([real_rows, _edge_rows(graph, real_rows.take([0]))])
    ours = compiled(rows)
    if not len(taken := np.flatnonzero(~lack_a_score(ours))):
        raise UnsupportedError("would take none of the rows that it was checked on")
    try:
        # On busy cores, OpenMP's threads spin for seconds.
        with threadpool_limits(1, "openmp"), warnings.catch_warnings(action="ignore"):
            theirs = original(rows.take(taken))
    except Exception as error:  # Its message may hold a value, so only its type is given.
        cause = f"would score a row on which the model raises {type(error).__name__}"
        raise UnsupportedError(cause) from error
    tolerance = FLOAT32_TOLERANCE if graph.has_float32 else TOLERANCE
    if ours[taken].shape != theirs.shape or not np.all(
        abs(ours[taken] - theirs) <= tolerance * np.maximum(1, abs(theirs))
    ):
        raise UnsupportedError("would give other scores than the model")


def _edge_rows(graph: Graph, typical: Columns) -> Columns:
    """Random mixes of each column's edges, categories and nulls, as far as the graph takes them."""
    random, edges = np.random.default_rng(0), _edges_by_column(graph)
    requirements = Program.of(graph, graph.constant(0))
    columns = []
    for column, feature in enumerate(typical.features):
        if not edges[column]:
            continue
        usual, odd = _candidates(feature, edges[column], typical.cells(column).tolist()[0], random)
        tried = typical.take([0] * len(usual + odd)).with_cells([(column, usual + odd)])
        is_taken = requirements.run(tried) == 0
        usual, odd = list(compress(usual, is_taken)), list(compress(odd, is_taken[len(usual) :]))
        if not usual:
            continue
        # A gap in whole numbers changes their dtype, and each mix of dtypes takes its own call.
        is_odd = random.random(_ROWS) < _SHARE_OF_ODD_CELLS
        is_odd = np.arange(_ROWS) < _ROWS_WITH_GAPS if feature.is_whole else is_odd
        cells = [random.choice(np.array(each, object), _ROWS) for each in (odd or usual, usual)]
        columns.append((column, np.where(is_odd, *cells).tolist()))
    return typical.take([0] * _ROWS).with_cells(columns)


def _candidates(
    feature: Feature, edges: list[Any], typical: Cell, random: np.random.Generator
) -> tuple[list[Cell], list[Cell]]:
    """The usual values to try in one column, and the odd ones, such as nulls."""
    if feature.is_text:
        known = list(dict.fromkeys(it for each in edges for it in each if isinstance(it, str)))
        drawn = [known[place] for place in random.permutation(len(known))[:_ROWS]]
        return [typical, *drawn], [None, math.nan, UNSEEN_TEXT]
    if feature.type == "bool":
        return [0, 1], [None]
    numbers = np.unique(np.concatenate(edges))
    numbers = random.permutation(numbers[abs(numbers) < _LARGEST_TRIED])[:_ROWS]
    if feature.type in ("float64", "decimal", "float32"):
        near = numbers.astype(np.float32 if feature.type == "float32" else np.float64)
        sides = [np.nextafter(near, -np.inf), near, np.nextafter(near, np.inf)]
        return [typical, *np.concatenate(sides).tolist()], [None]
    whole = np.concatenate([np.floor(numbers), np.floor(numbers) + 1]).tolist()
    # A mean that fills a gap is a fraction.
    fractions = [whole[0] + 0.5] if whole and feature.is_whole and not feature.given_as else []
    return [typical, *whole], [None, *fractions]


def _edges_by_column(graph: Graph) -> dict[int, list[Any]]:
    """Follow each threshold, bin edge and category back to the input that it applies to."""
    found: dict[Node, list[Any]] = defaultdict(list, graph.edges)
    by_column: dict[int, list[Any]] = defaultdict(list)
    for node in reversed(graph.nodes):
        if node.op == ops.INPUT and (node in found or node in graph.requirements):
            by_column[int(node.x)] += found[node] or [np.array([-1.0, 0, 1])]
        elif node.a and (edges := _before(node, found.get(node, []))):
            found[node.a] = found[node.a] + edges
    return by_column


def _before(node: Node, edges: list[Any]) -> list[Any]:
    """The values of a node's first operand that give these values, and its own edges."""
    match node.op:
        case ops.TEXT:
            return [node.data.numbers]
        case ops.SEARCH:
            return [node.data]
        case ops.SCALE:
            return [each * node.y + node.x for each in (*edges, np.linspace(-2, 2, 5))]
        case ops.AFFINE if node.x:
            return [(each - node.y) / node.x for each in (*edges, np.linspace(-1, 1, 5))]
        case ops.REPLACE | ops.EQUAL | ops.NULL_IF_SMALL | ops.CLIP:
            return [*edges, np.array([node.x, node.y])]
        case ops.FLOAT32:
            return edges
    return []
