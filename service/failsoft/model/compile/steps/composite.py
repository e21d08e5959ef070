"""Steps that hold other steps: pipelines, column transformers and wrappers."""

from collections.abc import Iterable
from typing import Any

from failsoft.model.compile.graph import UnsupportedError
from failsoft.model.compile.steps.registry import class_name, estimators, transformers
from failsoft.model.compile.table import Scores, Table
from failsoft.model.reduced import as_seconds

_SEARCHES = ("GridSearchCV", "RandomizedSearchCV", "HalvingGridSearchCV", "HalvingRandomSearchCV")
_THRESHOLDS = ("FixedThresholdClassifier", "TunedThresholdClassifierCV")
_WRAPPERS = (*_SEARCHES, *_THRESHOLDS, "FrozenEstimator")
"""None of them changes the scores of the estimator in it."""
_LAST_SECOND = 9e9
"""pandas has no timestamps much further from 1970."""


def flattened(step: Any) -> list[Any]:
    """The steps that do the work, in order, without the pipelines and wrappers around them."""
    package, _, name = class_name(step).partition(".")
    if package == "sklearn" and name == "Pipeline":
        steps = (each for _, each in step.steps if each not in (None, "passthrough"))
        return [inner for each in steps for inner in flattened(each)]
    if package == "sklearn" and name in _WRAPPERS:
        # Not `getattr`: a FrozenEstimator hands it on to the estimator in it.
        own, names = vars(step), ("best_estimator_", "estimator_", "estimator")
        return flattened(next(own[name] for name in names if name in own))
    return [step]


def transformed(steps: Iterable[Any], table: Table) -> Table:
    for step in steps:
        table = transformers.compile(step, table)
    return table


@transformers.register("sklearn", "Pipeline", *_WRAPPERS)
def _transformer_chain(step: Any, table: Table) -> Table:
    return transformed(flattened(step), table)


@estimators.register("sklearn", "Pipeline", *_WRAPPERS)
def _estimator_chain(step: Any, table: Table) -> Scores:
    *before, last = flattened(step)
    return estimators.compile(last, transformed(before, table))


@transformers.register("sklearn", "ColumnTransformer")
def _column_transformer(step: Any, table: Table) -> Table:
    parts = [
        (name, transformer, picked(step, name, table))
        for name, transformer, _ in step.transformers_
        if transformer != "drop" and len(step._transformer_to_input_indices[name])
    ]
    outputs = [_weighted(step, *part) for part in parts]
    columns = [column for output in outputs for column in output.columns]
    if step.sparse_output_:
        return Table.of(Table(columns).numbers(allow_nan=True), is_sparse=True)
    return Table(columns)


@transformers.register("sklearn", "FeatureUnion")
def _feature_union(step: Any, table: Table) -> Table:
    kept = ((name, each) for name, each in step.transformer_list if each != "drop")
    outputs = [_weighted(step, name, transformer, table) for name, transformer in kept]
    columns = [column for output in outputs for column in output.columns]
    return Table(columns, is_sparse=any(output.is_sparse for output in outputs))


@transformers.register("sklearn", "FunctionTransformer")
def _function(step: Any, table: Table) -> Table:
    """scikit-learn puts one without a function in the place of "passthrough"."""
    if step.func is as_seconds:  # Timestamps are seconds already.
        return Table.of(it.node.require(allow_nan=True, limit=_LAST_SECOND) for it in table.columns)
    if step.func is not None:
        name = getattr(step.func, "__name__", type(step.func).__name__)
        raise UnsupportedError(f"calls the function {name}")
    if not step.validate:
        return table
    return Table.of(table.numbers(allow_nan=False), is_sparse=table.is_sparse)


def picked(step: Any, name: str, table: Table) -> Table:
    """The columns that a ColumnTransformer gives to its transformer of that name."""
    positions = step._transformer_to_input_indices[name]
    if table.names is None or not hasattr(step, "feature_names_in_"):
        return table.pick(positions)
    names = step.feature_names_in_[positions].tolist()
    places = {each: place for place, each in enumerate(table.names)}
    return Table([table.columns[places[each]] for each in names], names)


def _weighted(step: Any, name: str, transformer: Any, table: Table) -> Table:
    output = table if transformer == "passthrough" else transformers.compile(transformer, table)
    if (weight := (step.transformer_weights or {}).get(name)) is None:
        return output
    nodes = (node.affine(weight) for node in output.numbers(allow_nan=True))
    return Table.of(nodes, is_sparse=output.is_sparse)
