"""Trying a pipeline as the service will run it, before anything is published."""

import math
import warnings

import numpy as np

from failsoft.cells import NAN_FILL, cells_of
from failsoft.model.manifest import Model
from failsoft.model.runner import Runner, UnfitModelError
from failsoft.schema import Values
from failsoft_offline.adoption.errors import AdoptionError
from failsoft_offline.adoption.profiling import Profile

_SAMPLE_ROWS = 16
_TOLERANCE = 1e-5
"""Sums in float32 come out differently for another number of rows."""


class Trials:
    def __init__(self, model: Model) -> None:
        try:
            self.runner = Runner(model)
        except UnfitModelError as error:
            requested = [f"{it.name} as {it.type}" for it in model.manifest.schema.request_inputs]
            assumed = f" No view holds these, so they come in the request: {', '.join(requested)}."
            raise AdoptionError(
                f"The pipeline fails on a typical row as Feast gives it ({error.cause})."
                f"{assumed if requested else ''} Make it take such a row, or show what is typical "
                "with --training-data."
            ) from error
        self._manifest = model.manifest

    def takes_null(self, name: str) -> bool:
        return self.runner.refusal({name: math.nan}) is None

    def tells_none_from_nan(self, name: str) -> bool:
        rows = self._typical_rows(2)
        rows[self._manifest.schema.column_index[name]] = [math.nan, NAN_FILL]
        none, nan = self._scores(rows)
        return not np.allclose(none, nan) and not np.isnan(nan).any()

    def check_rows_are_independent(self, profile: Profile) -> None:
        """Strangers' requests are scored together, so one must not sway another."""
        rows = self._typical_rows(_SAMPLE_ROWS)
        for line, column in enumerate(self._manifest.schema.model_columns):
            if column.name in profile.columns and len(
                known := profile.columns[column.name].dropna()
            ):
                drawn = known.sample(_SAMPLE_ROWS, replace=True, random_state=0)
                rows[line] = cells_of(column, drawn)
        together = self._scores(rows)
        alone = np.concatenate([self._scores(rows[:, [row]]) for row in range(_SAMPLE_ROWS)])
        if not np.allclose(alone, together, _TOLERANCE, _TOLERANCE / 10, equal_nan=True):
            culprit = " or an on-demand view" if self._manifest.schema.on_demand else ""
            raise AdoptionError(
                "A row gets another score alone than among other rows, and failsoft scores "
                f"requests together. A step of the pipeline{culprit} is random, or learns from the "
                "rows that it is given (their mean, rank or categories). Move that into `fit`."
            )

    def _typical_rows(self, count: int) -> Values:
        schema = self._manifest.schema
        row = self._manifest.typical_row
        cells = [[row.get(column.name, 0)] * count for column in schema.model_columns]
        return np.array(cells, schema.dtype)

    def _scores(self, rows: Values) -> Values:
        with warnings.catch_warnings(action="ignore"):
            return self.runner.predict_now(rows.copy(), None, [1] * rows.shape[1]).scores
