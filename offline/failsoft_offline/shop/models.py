"""Fits a shop's model on training rows, in the form that the service loads."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from failsoft.core.columns import Columns
from failsoft.core.fills import INDICATOR, column_statistics, fill_values
from failsoft.core.frames import frame_of
from failsoft.core.policy import Step
from failsoft.core.schema import Schema
from failsoft.errors import PolicyError
from failsoft.model.manifest import Manifest, Model
from failsoft_offline.evaluation.reduced import fit_reduced, rows_to_fit_on
from failsoft_offline.evaluation.train_options import Gaps, Kind
from failsoft_offline.shop.features import LABEL
from failsoft_offline.shop.gaps import LOST_VIEWS, who_fails

AUTO_STEPS: tuple[Step, ...] = ("snapshot", "stale", "reduced", "median")


def make_pipeline(kind: Kind, inputs: Sequence[str], seed: int = 0) -> Pipeline:
    """Make an unfitted pipeline that selects `inputs` by name, using only scikit-learn classes."""
    columns = ("columns", ColumnTransformer([("inputs", "passthrough", list(inputs))]))
    if kind == "logistic":
        return Pipeline(
            [columns, ("scale", StandardScaler()), ("model", LogisticRegression(max_iter=1000))]
        )
    return Pipeline([columns, ("model", HistGradientBoostingClassifier(random_state=seed))])


def fit_model(
    rows: pd.DataFrame,
    schema: Schema,
    kind: Kind = "boosting",
    *,
    seed: int = 0,
    gaps: Gaps | None = None,
    reduced: bool = True,
) -> Model:
    """Fit on labelled rows. `seed` sets both the model and whose rows `gaps` blanks."""
    if gaps and gaps.fill == "nan" and kind == "logistic":
        raise PolicyError("A logistic model cannot take NaN. Choose another --fill.")
    indicator = gaps is not None and gaps.fill == "indicator"
    whole = _inputs(rows, schema, indicator)
    blanked = who_fails(rows, gaps.scenario, gaps.rate, seed) if gaps else np.zeros(len(rows), bool)
    statistics = column_statistics(whole[~blanked], schema.columns)
    inputs = whole.copy() if gaps else whole
    if gaps:
        lost = [view for view in schema.views if view.name in LOST_VIEWS[gaps.scenario]]
        features = [feature for view in lost for feature in view.features]
        for name, value in fill_values(gaps.fill, features, statistics).items():
            inputs.loc[blanked, name] = value
    if indicator:
        inputs[INDICATOR] = blanked.astype(float)
    manifest = Manifest(
        schema=schema,
        auto=AUTO_STEPS,
        statistics=statistics,
        nullable=tuple(name for name in schema.inputs if inputs[name].hasnans),
        indicator=indicator,
        training={"model": kind, "seed": seed, "gaps": gaps, "rows": len(rows)},
    )
    pipeline = make_pipeline(kind, manifest.inputs, seed).fit(inputs, rows[LABEL].astype(int))
    model = Model(manifest, pipeline)
    if not reduced:
        return model
    # Reduced models replace the fill, so they learn from rows without gaps.
    sample = whole.iloc[rows_to_fit_on(model, len(whole))]
    cells = (sample[column.name].to_numpy(float) for column in manifest.columns)
    values = Columns.empty(manifest.columns, len(sample)).with_cells(enumerate(cells))
    reduced_models = fit_reduced(model, values, lambda it: healthy_scores(model, frame_of(it)))
    return Model(manifest, pipeline, reduced_models)


def healthy_scores(model: Model, rows: pd.DataFrame) -> NDArray[Any]:
    """Score rows that have all their features. Shape (n_rows,)."""
    inputs = _inputs(rows, model.manifest.schema, model.manifest.indicator)
    scores: NDArray[Any] = model.pipeline.predict_proba(inputs)[:, 1]
    return scores


def _inputs(rows: pd.DataFrame, schema: Schema, indicator: bool) -> pd.DataFrame:
    inputs = rows[list(schema.inputs)]
    return inputs.assign(**{INDICATOR: 0.0}) if indicator else inputs
