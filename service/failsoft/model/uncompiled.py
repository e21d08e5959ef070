"""Runs a pipeline as it is, on the DataFrame or the array that it was fitted on."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from failsoft.core.columns import Columns, Floats
from failsoft.core.frames import frame_of, group_by_dtypes, in_row_order
from failsoft.core.outcomes import Mask
from failsoft.model.manifest import Manifest


def run_pipeline(pipeline: Any, manifest: Manifest, values: Columns) -> Floats:
    """As `Predictor.predict`."""
    return in_groups(manifest, values, partial(scores_of, manifest, pipeline))


def in_groups(manifest: Manifest, values: Columns, score: Callable[[Any], Floats]) -> Floats:
    """Call `score` with the model's inputs, once for each group of rows that share their dtypes."""
    inputs = values.select(manifest.input_columns)
    groups, results = group_by_dtypes(inputs), []
    for group in groups:
        results.append(scores := score(rows := as_given(manifest, inputs.take(group))))
        if len(scores) != len(rows):  # A step that drops rows would shift all the others.
            raise ValueError(f"{len(rows)} rows gave {len(scores)} scores")
    return in_row_order(groups, results)


def as_given(manifest: Manifest, inputs: Columns) -> Any:
    frame = frame_of(inputs, manifest.typical_row)
    return frame.to_numpy() if manifest.takes_array else frame


def scores_of(manifest: Manifest, estimator: Any, rows: Any) -> Floats:
    if not hasattr(estimator, "predict_proba"):
        return np.asarray(estimator.predict(rows), dtype=np.float64).reshape(np.shape(rows)[0])
    scores = np.asarray(estimator.predict_proba(rows), dtype=np.float64)
    return scores[:, manifest.positive_index] if scores.shape[1] == 2 else scores


def lack_a_score(scores: Floats) -> Mask:
    """Shape (n_rows,)."""
    return np.asarray(~np.isfinite(scores.reshape(len(scores), -1)).all(axis=1))
