"""`python -m loadtest.models CSV`: time compiled models beside ONNX Runtime and their libraries."""

import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from statistics import median
from typing import Annotated, Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn import datasets
from sklearn.ensemble import GradientBoostingRegressor
from threadpoolctl import threadpool_limits
from typer import Option
from xgboost import XGBClassifier

from failsoft.core.columns import Columns, Floats
from failsoft.core.schema import Feature, Key, Schema, View
from failsoft.model.manifest import Manifest
from failsoft.model.predictor import Predictor
from loadtest.harness.command_line import Rounds, fail_if_missed, run, select_by_name
from loadtest.harness.errors import LoadTestError
from loadtest.harness.report import Check, at_least, at_most, print_checks, print_table, progress
from loadtest.harness.telco_models import (
    ESTIMATORS,
    INPUTS,
    TelcoFile,
    estimator_as_onnx,
    fit_pipeline,
    read_telco,
)
from loadtest.peers.onnx_session import open_session

_SIZES = (1, 32, 1000)
_BATCHES = 64
"""Calls take turns among this many different batches, so that the CPU cannot learn one by heart."""
_RUN_SECONDS = 0.1


def _on_telco(name: str, rows: pd.DataFrame, **changes: Any) -> tuple[Any, Floats]:
    pipeline = fit_pipeline(ESTIMATORS[name]().set_params(**changes), rows)
    return pipeline[-1], pipeline[0].transform(rows[INPUTS])


def _on_bundled(estimator: Any, load: Callable[..., Any], _: pd.DataFrame) -> tuple[Any, Floats]:
    rows, labels = load(return_X_y=True)
    return estimator.fit(rows, labels), rows


_MODELS: dict[str, Callable[[pd.DataFrame], tuple[Any, Floats]]] = {
    **{name: partial(_on_telco, name) for name in ESTIMATORS},
    "digits": partial(_on_bundled, XGBClassifier(n_jobs=1), datasets.load_digits),
    "diabetes": partial(
        _on_bundled,
        GradientBoostingRegressor(n_estimators=500, max_depth=4, random_state=0),
        datasets.load_diabetes,
    ),
}


def models(
    csv: TelcoFile,
    model: Annotated[
        list[str] | None, Option(help=f"Run only these: {', '.join(_MODELS)}.")
    ] = None,
    rounds: Rounds = 7,
    trees: Annotated[int, Option(min=0, help="Also time loading this many trees.")] = 1000,
) -> None:
    """Time each estimator alone, check its scores, and fail on a missed target."""
    rows, chosen = read_telco(csv), select_by_name(_MODELS, model)
    table, checks = [], list[Check]()
    for name, fit in chosen.items():
        progress(f"Timing {name}")
        with threadpool_limits(1):
            for size, times in _times(*fit(rows), rounds):
                table.append([name, f"{size:,}", *(f"{each:,.2f}" for each in times.values())])
                for other, target in (("ONNX Runtime", 2), ("its library", 1)):
                    what = f"{name}, {size:,} rows: {other} ÷ failsoft"
                    checks.append(
                        at_least(what, times[other] / times["failsoft"], target, "{:.3g}")
                    )
    for name in [name for name in ESTIMATORS if trees and name in chosen]:
        progress(f"Loading {trees:,} trees of {name}")
        seconds = _first_compile_seconds(*_on_telco(name, rows, n_estimators=trees))
        checks.append(at_most(f"{name}, {trees:,} trees: compiling", seconds, 3, "{:.2f} s"))
    print_table(
        ["model", "rows a call", "failsoft, µs a row", "ONNX Runtime", "its library"], table
    )
    print_checks(checks)
    fail_if_missed(checks)


def _times(estimator: Any, rows: Floats, rounds: int) -> Iterator[tuple[int, dict[str, float]]]:
    """Microseconds a row, by the size of a call. Each gets its input ready, in its own form."""
    predictor, features = _compiled(estimator, rows), _features(rows)
    onnx, library = open_session(estimator_as_onnx(estimator)), _fastest_call(estimator)
    own_dtype = np.float64 if isinstance(estimator, LGBMClassifier) else np.float32
    for size in _SIZES:
        batches = rows[np.random.default_rng(0).integers(len(rows), size=(_BATCHES, size))]
        columns = [Columns(features, batch.T.copy()) for batch in batches]
        calls: dict[str, tuple[Callable[[Any], Any], list[Any]]] = {
            "failsoft": (predictor.predict_compiled, columns),
            "ONNX Runtime": (onnx, [{"numbers": batch.astype(np.float32)} for batch in batches]),
            "its library": (library, list(batches.astype(own_dtype))),
        }
        ours = np.concatenate(list(map(predictor.predict_compiled, columns)))
        theirs = library(np.concatenate(batches))
        theirs = theirs[:, 1] if theirs.ndim > ours.ndim else theirs
        tolerance = 1e-6 if isinstance(estimator, XGBClassifier) else 1e-9
        if not np.allclose(ours, theirs, tolerance, tolerance):
            raise LoadTestError("The compiled model gave other scores than its library.")
        runs = [[_seconds_a_call(*each) for each in calls.values()] for _ in range(rounds)]
        medians = (median(own) * 1e6 / size for own in zip(*runs, strict=True))
        yield size, dict(zip(calls, medians, strict=True))


def _fastest_call(estimator: Any) -> Callable[[Any], Any]:
    """The library's most direct way to score an array."""
    if isinstance(estimator, XGBClassifier):
        return partial(estimator.get_booster().inplace_predict, validate_features=False)
    if isinstance(estimator, LGBMClassifier):
        return partial(estimator.booster_.predict, num_threads=1)
    return getattr(estimator, "predict_proba", estimator.predict)  # type: ignore[no-any-return]


def _seconds_a_call(call: Callable[[Any], Any], inputs: list[Any]) -> float:
    calls, start = 0, time.thread_time()
    while (elapsed := time.thread_time() - start) < _RUN_SECONDS:
        for each in inputs[: max(1, calls)]:
            call(each)
            calls += 1
    return elapsed / calls


def _features(rows: Floats) -> tuple[Feature, ...]:
    return tuple(Feature(f"x{place}") for place in range(rows.shape[1]))


def _compiled(estimator: Any, rows: Floats) -> Predictor:
    features = _features(rows)
    view, inputs = View("all", ("id",), features), tuple(feature.name for feature in features)
    schema = Schema((Key("id", "string"),), (view,), inputs)
    manifest = Manifest(schema=schema, auto=("reject",), takes_array=True)
    predictor = Predictor.of(estimator, manifest, Columns(features, rows[:256].T))
    if predictor.obstacle:
        raise LoadTestError(f"The model was not compiled: {predictor.obstacle}")
    return predictor


def _first_compile_seconds(estimator: Any, rows: Floats) -> float:
    """What compiling and checking add to loading, beyond importing Numba, with its cache empty."""
    with (
        tempfile.TemporaryDirectory() as empty,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
    ):
        return process.submit(_compile_seconds, estimator, rows, empty).result()


def _compile_seconds(estimator: Any, rows: Floats, cache: str) -> float:
    os.environ["NUMBA_CACHE_DIR"] = cache
    import_module("numba")
    start = time.process_time()
    _compiled(estimator, rows)
    return time.process_time() - start


if __name__ == "__main__":
    run(models)
