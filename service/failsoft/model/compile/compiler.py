"""Compiles as much of a pipeline as it can, and checks the result."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial, reduce
from typing import Any, NamedTuple

from failsoft.core.columns import Columns, Floats, all_finite
from failsoft.model.compile.catboost import as_catboost, catboost_scoring
from failsoft.model.compile.check import Scoring, check
from failsoft.model.compile.graph import Graph, UnsupportedError
from failsoft.model.compile.handover import Layout
from failsoft.model.compile.program import Program
from failsoft.model.compile.steps.composite import flattened, transformed
from failsoft.model.compile.steps.registry import estimators
from failsoft.model.compile.table import Column, Table
from failsoft.model.manifest import Manifest
from failsoft.model.uncompiled import as_given, in_groups, run_pipeline, scores_of


class Compiled(NamedTuple):
    """`Predictor` describes these fields."""

    predict: Scoring | None
    obstacle: str | None = None
    steps_per_row: int = 0


def compile_pipeline(pipeline: Any, manifest: Manifest, real_rows: Columns) -> Compiled:
    """Compile the whole pipeline, or else the steps after the last one that cannot be compiled.

    `real_rows` has the columns of `Manifest.columns`. Its first row is a typical one.
    """
    steps = flattened(pipeline)
    try:
        return _compile_all(pipeline, steps, manifest, real_rows)
    except Exception as error:  # Whatever fails, the model can still run as it is.
        obstacle = _sentence(error)
        is_mismatch = isinstance(error, UnsupportedError) and error.step is None
    for start in () if is_mismatch else range(1, len(steps)):
        try:
            predict = _compile_tail(steps[:start], steps[start:], manifest, real_rows.take([0]))
        except Exception:
            continue
        names = ", ".join(type(step).__name__ for step in steps[start:])
        return Compiled(predict, f"{obstacle} Only the end of the pipeline is compiled: {names}.")
    return Compiled(None, obstacle)


def _compile_all(pipeline: Any, steps: list[Any], manifest: Manifest, rows: Columns) -> Compiled:
    graph, original = Graph(), partial(run_pipeline, pipeline, manifest)
    columns = [Column.of(graph, place, manifest.columns[place]) for place in manifest.input_columns]
    if manifest.takes_array:
        table = Table([column.without_dtype() for column in columns])
    else:
        table = Table(columns, manifest.inputs)
    table = transformed(steps[:-1], table)
    if catboost := as_catboost(steps[-1]):
        predict = catboost_scoring(catboost, graph, table, partial(scores_of, manifest))
        check(graph, predict, original, rows)
        return Compiled(predict, "CatBoost runs on its own library, without a DataFrame.")
    program = _program(graph, steps[-1], table, manifest)
    check(graph, program.run, original, rows)
    return Compiled(program.run, None, program.steps_per_row)


def _compile_tail(
    head: Sequence[Any], tail: Sequence[Any], manifest: Manifest, typical: Columns
) -> Scoring:
    """The head is the user's code, which may hang on a made-up row. It only gets a typical one."""
    example = _through(head, as_given(manifest, typical.select(manifest.input_columns)))
    graph, layout = Graph(), Layout.of(example)
    columns = [Column.of(graph, *each) for each in enumerate(layout.features)]
    table = Table(columns, layout.names, layout.kind == "sparse")
    program = _program(graph, tail[-1], transformed(tail[:-1], table), manifest)

    def run_tail(output: Any) -> Floats:
        return scores_of(manifest, tail[-1], _through(tail[:-1], output))

    def predict(rows: Any) -> Floats:
        output = _through(head, rows)
        with suppress(UnsupportedError, TypeError):  # Cells such as pandas' NA raise TypeError.
            fits = Layout.of(output) == layout
            if fits and all_finite(scores := program.run(layout.columns_of(output))):
                return scores
        return run_tail(output)

    # Both get the made-up rows in the dtypes that the head gives.
    check(
        graph,
        lambda rows: program.run(layout.columns_of(layout.output_of(rows))),
        lambda rows: run_tail(layout.output_of(rows)),
        layout.columns_of(example),
    )
    return partial(in_groups, manifest, score=predict)


def _program(graph: Graph, estimator: Any, table: Table, manifest: Manifest) -> Program:
    scores = estimators.compile(estimator, table)
    if not (values := scores.values):
        raise UnsupportedError("would give no probabilities")
    if len(values) > 1:
        return Program.of(graph, values)
    if manifest.positive_index:
        return Program.of(graph, values[0])
    return Program.of(
        graph, scores.first_class() if scores.first_class else values[0].affine(-1, 1)
    )


def _through(steps: Sequence[Any], rows: Any) -> Any:
    return reduce(lambda output, step: step.transform(output), steps, rows)


def _sentence(error: Exception) -> str:
    if isinstance(error, UnsupportedError):
        return f"{error.step or 'Compiled code'} {error}."
    return f"Compiling raised {type(error).__name__}."
