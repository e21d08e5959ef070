"""Imputers, scalers, bins and column selectors."""

import math
import warnings
from typing import Any

import numpy as np
import pandas as pd

from failsoft.model.compile import interpreter as ops
from failsoft.model.compile.graph import Node, UnsupportedError, just_below
from failsoft.model.compile.steps.registry import transformers
from failsoft.model.compile.table import Column, Table


@transformers.register("sklearn", "SimpleImputer")
def _imputer(step: Any, table: Table) -> Table:
    missing, fills = step.missing_values, step.statistics_
    if table.is_sparse or missing is pd.NA:
        raise UnsupportedError("takes a sparse matrix, or looks for pandas' NA")
    missing = missing if missing == missing else math.nan
    columns = table.columns
    if step.strategy not in ("most_frequent", "constant") and step._fit_dtype.kind != "O":
        columns = Table.of(table.numbers(allow_nan=True)).columns  # None becomes NaN.
    for column in columns:
        if missing is not math.nan:  # Then it refuses NaN.
            column.equals(math.nan).require(allow_nan=False, limit=0)
        elif not column.is_text:
            Column(column.node, column.feature).number(allow_nan=True)
    kept = np.flatnonzero((fills == fills) | step.keep_empty_features).tolist()
    typed = fills[kept].astype(getattr(step, "_fill_dtype", fills.dtype)).tolist()
    filled = [
        _filled(columns[place], missing, fill) for place, fill in zip(kept, typed, strict=True)
    ]
    flagged = step.indicator_.features_ if step.add_indicator else ()
    return Table([*filled, *(Column(columns[place].equals(missing)) for place in flagged)])


def _filled(column: Column, missing: Any, fill: Any) -> Column:
    feature = column.without_dtype().feature
    replaced = {
        cell: fill if seen is missing or seen == missing else seen
        for cell, seen in column.replaced.items()
    }
    if column.is_text:
        return Column(column.node, feature, {missing: fill} | replaced)
    if isinstance(missing, int | float) and missing == missing:
        return Column(column.node.apply(ops.REPLACE, missing, fill), feature, column.replaced)
    if isinstance(null := replaced[None], str | None) or null != null:
        return Column(column.node, feature, replaced)
    return Column(column.node.apply(ops.REPLACE, math.nan, null), feature)


@transformers.register("sklearn", "StandardScaler")
def _standard_scaler(step: Any, table: Table) -> Table:
    return _scaled(table, step.mean_ if step.with_mean else None, step.scale_)


@transformers.register("sklearn", "RobustScaler")
def _robust_scaler(step: Any, table: Table) -> Table:
    return _scaled(table, step.center_, step.scale_)


@transformers.register("sklearn", "MaxAbsScaler")
def _max_abs_scaler(step: Any, table: Table) -> Table:
    scaled = _scaled(table, None, step.scale_)
    return _clipped(scaled, -1, 1) if getattr(step, "clip", False) else scaled


@transformers.register("sklearn", "MinMaxScaler")
def _min_max_scaler(step: Any, table: Table) -> Table:
    nodes = table.numbers(allow_nan=True)
    scaled = Table.of(map(Node.affine, nodes, step.scale_, step.min_, strict=True))
    return _clipped(scaled, *step.feature_range) if step.clip else scaled


def _scaled(table: Table, centers: Any, scales: Any) -> Table:
    """In scikit-learn's own order of operations, since a tree may split on the last bit."""
    nodes = table.numbers(allow_nan=True)
    centers = np.zeros(len(nodes)) if centers is None else centers
    scales = np.ones(len(nodes)) if scales is None else scales
    if table.is_sparse:
        return Table.of(map(Node.affine, nodes, 1 / scales, strict=True), is_sparse=True)
    each = zip(nodes, centers, scales, strict=True)
    return Table.of(node.apply(ops.SCALE, center, scale) for node, center, scale in each)


def _clipped(table: Table, low: float, high: float) -> Table:
    nodes = (column.node.apply(ops.CLIP, low, high) for column in table.columns)
    return Table.of(nodes, is_sparse=table.is_sparse)


@transformers.register("sklearn", "KBinsDiscretizer")
def _bins(step: Any, table: Table) -> Table:
    nodes = table.numbers(allow_nan=False)
    if step.dtype == np.float32:
        nodes = [node.apply(ops.FLOAT32) for node in nodes]
    inner_edges = (just_below(edges[1:-1]) for edges in step.bin_edges_)
    bins = list(map(Node.search, nodes, inner_edges, strict=True))
    if step.encode == "ordinal":
        return Table.of(bins)
    each = zip(bins, step.n_bins_, strict=True)
    flags = (node.apply(ops.EQUAL, place) for node, count in each for place in range(count))
    return Table.of(flags, is_sparse=step.encode == "onehot")


@transformers.register(
    "sklearn",
    *("SelectKBest", "SelectPercentile", "SelectFpr", "SelectFdr", "SelectFwe", "SelectFromModel"),
    *("GenericUnivariateSelect", "VarianceThreshold", "RFE", "RFECV", "SequentialFeatureSelector"),
)
def _selector(step: Any, table: Table) -> Table:
    nodes = table.numbers(allow_nan=_takes_nan(step))
    return Table.of(nodes, is_sparse=table.is_sparse).pick(step.get_support(indices=True))


def _takes_nan(step: Any) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            step.transform(np.full((1, step.n_features_in_), np.nan))
    except ValueError:
        return False
    return True
