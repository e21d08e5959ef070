"""Tries a pipeline as the service will run it, before anything is published."""

import math
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd

from failsoft.core.cells import Cell, cells_of
from failsoft.core.columns import Columns, Floats
from failsoft.core.schema import Feature
from failsoft.model.manifest import Model
from failsoft.model.runner import TIMED_OUT, PipelineError, Runner, UnfitModelError
from failsoft.model.uncompiled import as_given
from failsoft_offline.adopt.errors import AdoptionError
from failsoft_offline.adopt.profiling import Profile

_SAMPLE_ROWS = 16
_MOST_CALLS = 500
_TOLERANCE = 1e-5
"""Sums in float32 come out differently for another number of rows."""


class PipelineChecks:
    def __init__(self, model: Model) -> None:
        try:
            self._runner = Runner.load(model)
        except UnfitModelError as error:
            if error.cause != TIMED_OUT:
                _check_has_one_target(model)
            requested = [f"{it.name} as {it.type}" for it in model.manifest.schema.request_inputs]
            assumed = f" No view holds these, so they come in the request: {', '.join(requested)}."
            raise AdoptionError(
                f"The pipeline fails on a typical row as Feast gives it ({error.cause})."
                f"{assumed if requested else ''} Make it take such a row, or show what is typical "
                "with --training-data."
            ) from error
        _check_has_one_target(model)
        self.manifest = model.manifest

    def takes(self, name: str, cell: Cell) -> bool:
        return self._runner.error_for({name: cell}) is None

    def takes_null(self, name: str) -> bool:
        return self.takes(name, None)

    def takes_only_nan_for_null_text(self, column: Feature) -> bool:
        """As after `read_csv`, which gives NaN where Feast gives None."""
        if column.type != "string" or self.takes_null(column.name):
            return False
        return self.takes(column.name, math.nan)

    def tells_none_from_nan(self, name: str) -> bool:
        column = self.manifest.schema.column_index[name]
        rows = self.manifest.typical_columns(rows=2).with_cells([(column, [None, math.nan])])
        none, nan = self.scores(rows)
        return not np.allclose(none, nan) and not np.isnan(nan).any()

    def check_rows_are_independent(self, profile: Profile) -> None:
        """Different callers' requests are scored together, so one must not affect another."""
        rows = self.manifest.typical_columns(rows=_SAMPLE_ROWS)
        for column, feature in enumerate(self.manifest.schema.model_columns):
            cells = rows.cells(column).tolist()
            if len(known := profile.columns.get(feature.name, pd.Series()).dropna()):
                drawn = known.sample(_SAMPLE_ROWS, replace=True, random_state=0)
                cells = cells_of(feature, drawn).tolist()
            # Steps that fill a null from the other rows are among the commonest that do.
            if feature in self.manifest.schema.columns and self.takes_null(feature.name):
                cells[column % (_SAMPLE_ROWS // 2)] = None
            rows = rows.with_cells([(column, cells)])
        together, alone = self.scores(rows), self._scores_alone(rows)
        if not np.allclose(alone, together, _TOLERANCE, _TOLERANCE / 10, equal_nan=True):
            culprit = " or an on-demand view" if self.manifest.schema.on_demand else ""
            raise AdoptionError(
                "A row gets another score alone than among other rows, and failsoft scores "
                f"requests together. A step of the pipeline{culprit} is random, or learns from the "
                "rows that it is given (their mean, rank or categories). Move that into `fit`."
            )

    def scores(self, rows: Columns) -> Floats:
        """NaN for a row that the pipeline fails on, and for all rows after too many failures."""
        scores, parts = self._runner.no_scores(rows.n_rows), [np.arange(rows.n_rows)]
        for _ in range(_MOST_CALLS):
            if not parts or not len(part := parts.pop()):
                break
            try:
                with warnings.catch_warnings(action="ignore"):
                    scores[part] = self._runner.predict_now(rows.take(part), None).scores
            except PipelineError:
                parts += np.array_split(part, 2) if len(part) > 1 else []
        return scores

    def _scores_alone(self, rows: Columns) -> Floats:
        return np.concatenate([self.scores(rows.take([row])) for row in range(rows.n_rows)])


def _check_has_one_target(model: Model) -> None:
    """The probabilities of two labels have the same shape as those of two classes."""
    manifest, pipeline, targets = model.manifest, model.pipeline, 1
    # The caller reports a step that fails on this row.
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        row = as_given(manifest, manifest.typical_columns().select(manifest.input_columns))
        has_classes = hasattr(pipeline, "predict_proba")
        if not (has_classes and np.isclose(np.sum(np.asarray(pipeline.predict_proba(row))), 1)):
            targets = np.size(pipeline.predict(row))
    if targets > 1:
        raise AdoptionError(
            f"The model predicts {targets} values for each row, and an answer has one score. "
            "Fit it on one target."
        )
