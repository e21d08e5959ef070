"""Trying a pipeline as the service will run it, before anything is published."""

import math
import warnings

import numpy as np

from failsoft.core.cells import NAN_FILL, cells_of
from failsoft.core.schema import Feature, Values
from failsoft.model.manifest import Model
from failsoft.model.runner import Runner, UnfitModelError
from failsoft_offline.adopt.errors import AdoptionError
from failsoft_offline.adopt.inputs import values_of
from failsoft_offline.adopt.labelled import Labelled
from failsoft_offline.adopt.profiling import Profile

_SAMPLE_ROWS = 16
_COMPARED_ROWS = 300
_TOLERANCE = 1e-5
"""Sums in float32 come out differently for another number of rows."""


class PipelineChecks:
    def __init__(self, model: Model) -> None:
        try:
            self._runner = Runner(model)
        except UnfitModelError as error:
            requested = [f"{it.name} as {it.type}" for it in model.manifest.schema.request_inputs]
            assumed = f" No view holds these, so they come in the request: {', '.join(requested)}."
            raise AdoptionError(
                f"The pipeline fails on a typical row as Feast gives it ({error.cause})."
                f"{assumed if requested else ''} Make it take such a row, or show what is typical "
                "with --training-data."
            ) from error
        self.manifest = model.manifest
        self._is_regressor = not hasattr(model.pipeline, "predict_proba")

    def takes_null(self, name: str) -> bool:
        return self._runner.refusal({name: math.nan}) is None

    def takes_only_nan_for_null_text(self, column: Feature) -> bool:
        """As after `read_csv`, which gives NaN where Feast gives None."""
        if column.type != "string" or self.takes_null(column.name):
            return False
        return self._runner.refusal({column.name: NAN_FILL}) is None

    def tells_none_from_nan(self, name: str) -> bool:
        rows = self._typical_rows(2)
        rows[self.manifest.schema.column_index[name]] = [math.nan, NAN_FILL]
        none, nan = self._scores(rows)
        return not np.allclose(none, nan) and not np.isnan(nan).any()

    def check_rows_are_independent(self, profile: Profile) -> None:
        """Strangers' requests are scored together, so one must not sway another."""
        rows = self._typical_rows(_SAMPLE_ROWS)
        for line, column in enumerate(self.manifest.schema.model_columns):
            if column.name in profile.columns and len(
                known := profile.columns[column.name].dropna()
            ):
                drawn = known.sample(_SAMPLE_ROWS, replace=True, random_state=0)
                rows[line] = cells_of(column, drawn)
        # Steps that fill a null from the other rows are among the commonest that do.
        for line, column in enumerate(self.manifest.schema.columns):
            if self.takes_null(column.name):
                rows[line, line % (_SAMPLE_ROWS // 2)] = math.nan
        together = self._scores(rows)
        alone = np.concatenate([self._scores(rows[:, [row]]) for row in range(_SAMPLE_ROWS)])
        if not np.allclose(alone, together, _TOLERANCE, _TOLERANCE / 10, equal_nan=True):
            culprit = " or an on-demand view" if self.manifest.schema.on_demand else ""
            raise AdoptionError(
                "A row gets another score alone than among other rows, and failsoft scores "
                f"requests together. A step of the pipeline{culprit} is random, or learns from the "
                "rows that it is given (their mean, rank or categories). Move that into `fit`."
            )

    def check_agrees_with(self, refitted: PipelineChecks, training: Labelled) -> None:
        """Reduced models are fitted on this file, and their scores must mean the same."""
        drawn = training.rows.sample(min(len(training.rows), _COMPARED_ROWS), random_state=0)
        rows = values_of(self.manifest.schema, drawn)
        ours, theirs = self._scores(rows), refitted._scores(rows)
        if not (scored := np.isfinite(ours + theirs)).any():
            raise AdoptionError("The pipeline scores none of the training rows. Check the file.")
        label_spread = training.labels.std() if self._is_regressor else 0.5
        by_chance = 3 * label_spread / math.sqrt(len(training.labels))
        gap = math.sqrt(np.mean((ours - theirs)[scored] ** 2))
        if gap > ours[scored].std() + by_chance:
            raise AdoptionError(
                f"Fitted again on the training data, the pipeline gives scores that are {gap:.3g} "
                "off its own. Give the rows and the label as it was fitted on them: with the same "
                "resampling, the same classes, or a regressor's label on the same scale."
            )

    def _typical_rows(self, count: int) -> Values:
        schema = self.manifest.schema
        row = self.manifest.typical_row
        cells = [[row.get(column.name, 0)] * count for column in schema.model_columns]
        return np.array(cells, schema.dtype)

    def _scores(self, rows: Values) -> Values:
        with warnings.catch_warnings(action="ignore"):
            return self._runner.predict_now(rows.copy(), None).scores
