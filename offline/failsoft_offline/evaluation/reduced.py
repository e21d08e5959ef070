"""Reduced models: boosted trees that predict the full model's scores without some of its views."""

from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, OrdinalEncoder
from threadpoolctl import threadpool_limits

from failsoft.core.columns import Columns, Floats
from failsoft.core.frames import frame_of
from failsoft.core.schema import Schema
from failsoft.errors import ModelError
from failsoft.features.on_demand import OnDemand
from failsoft.model.manifest import Manifest, Model
from failsoft.model.reduced import ScoreRegressor, as_seconds
from failsoft_offline.evaluation.sampling import fixed_sample

_MOST_VIEWS_COMBINED = 4
_MOST_CELLS = 10_000_000
"""Rows times inputs, summed over all the regressors of a model."""
_FEWEST_ROWS, _MOST_ROWS = 2_000, 100_000
_FEWEST_SCORED, _MOST_HELD_OUT = 10, 2_000
_MOST_CATEGORIES = 250
_FEWEST_ROWS_OF_A_CATEGORY = 3
_MOST_BINS_OF_ALL_INPUTS = 4_000
"""Every split tries every bin, so wide rows get fewer bins for each input."""


class TooFewRowsError(ModelError):
    pass


def losses(schema: Schema) -> list[frozenset[str]]:
    """List the sets of lost views that get a reduced model. With many views, only single ones."""
    names = [view.name for view in schema.views]
    sizes = range(1, len(names) if len(names) <= _MOST_VIEWS_COMBINED else 2)
    return [frozenset(lost) for size in sizes for lost in combinations(names, size)]


def rows_to_fit_on(model: Model, count: int) -> NDArray[np.intp]:
    """Sample from `count` rows. The sample shrinks with the number of inputs, views and classes."""
    manifest, classes = model.manifest, _classes(model)
    outputs = 1 if classes is None or len(classes) == 2 else len(classes)
    cells_a_row = max(1, len(losses(manifest.schema))) * len(manifest.inputs) * outputs
    return fixed_sample(count, min(max(_MOST_CELLS // cells_a_row, _FEWEST_ROWS), _MOST_ROWS))


def fit_reduced(
    model: Model,
    values: Columns,
    score: Callable[[Columns], Floats],
    on_fitted: Callable[[float], Any] = float,
) -> dict[frozenset[str], Any]:
    """Fit `Model.reduced`. Raises `TooFewRowsError` if the model scores hardly any of the rows.

    Trees cannot match a model that adds up hundreds of inputs. So where the full model, with the
    lost views at their medians, comes closer on held-out rows, it is the reduced model itself.

    Args:
        model: The full model.
        values: Rows with the columns of `Manifest.columns`.
        score: Runs the full model as `Predictor.predict` does, with NaN for a row that fails.
        on_fitted: Called with 1 after each loss.
    """
    manifest, on_demand = model.manifest, OnDemand.load(model.manifest.schema)

    def targets_of(rows: Columns) -> Floats:
        """The scores as `ScoreRegressor` predicts them. Shape (n_rows, n_regressors)."""
        scores = np.column_stack([score(rows)])
        return scores if manifest.positive_index else 1 - scores

    targets = targets_of(values)
    scored = np.random.default_rng(0).permutation(np.isfinite(targets).all(axis=1).nonzero()[0])
    if len(scored) < _FEWEST_SCORED:
        raise TooFewRowsError(
            f"Reduced models need {_FEWEST_SCORED} rows that the model can score, "
            f"and there are {len(scored)}."
        )
    test, train = np.split(scored, [min(len(scored) // 5, _MOST_HELD_OUT)])
    reduced = {}
    for lost in losses(manifest.schema):
        held = _held_at_medians(manifest, values, lost)
        with threadpool_limits(1, "openmp"):  # On busy cores, its threads spin for seconds.
            # The service gives on-demand views the same values.
            trees = _fit_trees(model, on_demand.compute(held.take(train)), targets[train])
            reduced[lost] = trees or model.pipeline
            if trees:
                numbers = trees[0].transform(as_given(manifest, on_demand.compute(held.take(test))))
                error = np.square(trees[1].clipped(numbers) - targets[test]).sum()
                if np.square(targets_of(held.take(test)) - targets[test]).sum() < error:
                    reduced[lost] = model.pipeline
        on_fitted(1)
    return reduced


def _fit_trees(model: Model, values: Columns, targets: Floats) -> Pipeline | None:
    """None if no input varies."""
    manifest = model.manifest
    if not (branches := _branches(values.select(manifest.input_columns), targets[:, -1])):
        return None
    columns = ColumnTransformer(branches)
    numbers = columns.fit_transform(as_given(manifest, values))
    regressors = [_fit_regressor(numbers, target) for target in targets.T]
    last = ScoreRegressor(regressors, float(targets.min()), float(targets.max()), _classes(model))
    return Pipeline([("columns", columns), ("model", last)])


def as_given(manifest: Manifest, values: Columns) -> Any:
    """The DataFrame or the array that a pipeline gets for these rows."""
    frame = frame_of(values.select(manifest.input_columns))
    return frame.to_numpy() if manifest.takes_array else frame


def _classes(model: Model) -> NDArray[Any] | None:
    """A user's own class may have `predict_proba` and no `classes_`."""
    if not hasattr(model.pipeline, "predict_proba"):
        return None
    return np.asarray(getattr(model.pipeline, "classes_", (0, 1)))


def _held_at_medians(manifest: Manifest, values: Columns, lost: frozenset[str]) -> Columns:
    names = {it.name for view in manifest.schema.views if view.name in lost for it in view.features}
    is_lost = np.array([[column.name in names] for column in manifest.columns])
    return values.replace_where(is_lost, manifest.typical_columns())


def _branches(inputs: Columns, scores: Floats) -> list[tuple[str, Any, list[int]]]:
    """A `ColumnTransformer`'s branches, which turn each input that varies into a number."""
    numbers, times, categories = [], [], {}
    for place, feature in enumerate(inputs.features):
        cells = pd.Series(inputs.cells(place))
        if cells.nunique(dropna=False) < 2 or feature.type == "bytes":
            continue
        if feature.type == "timestamp":
            times.append(place)
        elif feature.type != "string":
            numbers.append(place)
        elif known := _categories_by_score(cells, scores):
            categories[place] = known
    encoder = OrdinalEncoder(
        categories=[*categories.values()], handle_unknown="use_encoded_value", unknown_value=np.nan
    )
    branches = [
        ("numbers", "passthrough", numbers),
        ("times", FunctionTransformer(as_seconds), times),
        ("texts", encoder, list(categories)),
    ]
    return [branch for branch in branches if branch[2]]


def _categories_by_score(texts: pd.Series[Any], scores: Floats) -> list[str]:
    """The most frequent texts, ordered by mean score so that one split parts low from high."""
    groups = pd.Series(scores).groupby(texts).agg(["size", "mean"])
    common = groups[groups["size"] >= _FEWEST_ROWS_OF_A_CATEGORY].nlargest(_MOST_CATEGORIES, "size")
    return list(common.sort_values("mean", kind="stable").index)


def _fit_regressor(numbers: Any, scores: Floats) -> Any:
    rows, inputs = numbers.shape
    regressor = HistGradientBoostingRegressor(
        max_iter=40,
        learning_rate=0.15,
        max_leaf_nodes=min(max(rows // 200, 4), 31),
        min_samples_leaf=min(max(rows // 20, 1), 20),
        max_bins=min(max(_MOST_BINS_OF_ALL_INPUTS // inputs, 16), 255),
        early_stopping=False,
        random_state=0,
    )
    return regressor.fit(numbers, scores)
