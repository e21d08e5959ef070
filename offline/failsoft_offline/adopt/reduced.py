"""Fits an adopted model's reduced models, on its training rows or else on the snapshot's."""

import numpy as np
import pandas as pd

from failsoft.core.columns import Columns
from failsoft.core.outcomes import Mask
from failsoft.errors import in_brief
from failsoft.model.manifest import Model
from failsoft_offline.adopt.errors import AdoptionError
from failsoft_offline.adopt.inputs import missing_sources, values_of
from failsoft_offline.adopt.pipeline_checks import PipelineChecks
from failsoft_offline.evaluation.reduced import TooFewRowsError, fit_reduced, losses, rows_to_fit_on
from failsoft_offline.feast_repo.offline_rows import Frames
from failsoft_offline.jobs.progress import progress


def with_reduced(
    model: Model, checks: PipelineChecks, training: pd.DataFrame | None, offline: Frames
) -> Model:
    """Raises `AdoptionError` if the rows do not allow reduced models."""
    schema = model.manifest.schema
    rows = _snapshot_rows(model, offline) if training is None else training
    if missing := missing_sources(schema, rows):
        raise AdoptionError(
            f"The training data lacks what on-demand views read: {', '.join(missing)}."
        )
    values = values_of(schema, rows.iloc[rows_to_fit_on(model, len(rows))])
    values = values.take(np.flatnonzero(~_is_refused(values, model, checks)))
    with progress("Fitting reduced models", len(losses(schema))) as advance:
        try:
            reduced = fit_reduced(model, values, checks.scores, advance)
        except TooFewRowsError as cause:
            raise AdoptionError(f"{cause} Give more with --training-data.") from cause
        except Exception as cause:  # On-demand views are the user's code, and may raise anything.
            raise AdoptionError(
                f"The rows cannot be used with a view held at its medians: {in_brief(cause)}"
            ) from cause
    return Model(model.manifest, model.pipeline, reduced)


def _snapshot_rows(model: Model, offline: Frames) -> pd.DataFrame:
    """Join the views' rows by their keys. Entities that no view relates are paired at random."""
    schema = model.manifest.schema
    views = sorted(schema.views, key=lambda it: (len(it.keys), len(offline[it.name])), reverse=True)
    joined = None
    for view in views:
        rows = offline[view.name][[*view.keys, *(feature.name for feature in view.features)]]
        # The offline store's order may change from run to run, and the model's id must not.
        rows = rows.sort_values(list(view.keys)).reset_index(drop=True)
        if joined is None:
            joined = rows.iloc[rows_to_fit_on(model, len(rows))]
        elif shared := [key for key in view.keys if key in joined]:
            one_each = rows.sample(frac=1, random_state=0).drop_duplicates(shared)
            joined = joined.merge(one_each, on=shared)
        else:
            drawn = rows.sample(len(joined) if len(rows) else 0, replace=True, random_state=0)
            parts = [joined[: len(drawn)], drawn]
            joined = pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
    return pd.DataFrame(joined)


def _is_refused(values: Columns, model: Model, checks: PipelineChecks) -> Mask:
    """Mark the rows with a null or a category that the model fails on, without scoring each."""
    manifest, is_null = model.manifest, values.missing()
    refused = np.zeros(values.n_rows, dtype=bool)
    for column, feature in enumerate(manifest.schema.columns):
        if is_null[column].any() and feature.name not in manifest.nullable:
            refused |= is_null[column]
        if known := manifest.categories.get(feature.name):
            cells = pd.Series(values.cells(column))
            is_new = ~cells.isin(known).to_numpy() & ~is_null[column]
            if is_new.any() and not checks.takes(feature.name, cells[is_new].tolist()[0]):
                refused |= is_new
    return refused
