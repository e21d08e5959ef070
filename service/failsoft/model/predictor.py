"""One pipeline as a function from columns to scores."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from failsoft.core.columns import Columns, Floats
from failsoft.core.frames import frame_of, group_by_dtypes, in_row_order
from failsoft.model.compiled import Compiled, compile_pipeline
from failsoft.model.manifest import Manifest

_TOLERANCE = 1e-12
_CHECK_ROWS = 512


@dataclass(frozen=True)
class Predictor:
    """Runs compiled code where that gives the pipeline's own scores, and else the pipeline."""

    _pipeline: Any
    _manifest: Manifest
    _compiled: Compiled | None = None

    @classmethod
    def of(cls, pipeline: Any, manifest: Manifest) -> Self:
        return cls(pipeline, manifest, cls(pipeline, manifest)._compile())

    @property
    def is_compiled(self) -> bool:
        return self._compiled is not None

    def predict(self, values: Columns) -> Floats:
        """Score rows that have the columns of `Manifest.columns`.

        Returns:
            Shape (n_rows,), or (n_rows, n_classes) with more than two classes.
        """
        if self._compiled:
            return self._compiled.predict(np.ascontiguousarray(values.numbers))
        inputs, typical = values.select(self._manifest.input_columns), self._manifest.typical_row
        groups = group_by_dtypes(inputs)
        frames = (frame_of(inputs.take(rows), typical) for rows in groups)
        return in_row_order(groups, list(map(self._run_pipeline, frames)))

    def _run_pipeline(self, frame: pd.DataFrame) -> Floats:
        rows = frame.to_numpy() if self._manifest.takes_array else frame
        if not hasattr(self._pipeline, "predict_proba"):
            return np.asarray(self._pipeline.predict(rows), dtype=np.float64).reshape(len(frame))
        scores = np.asarray(self._pipeline.predict_proba(rows), dtype=np.float64)
        if len(scores) != len(frame):  # A step that drops rows would shift all the others.
            raise ValueError(f"{len(frame)} rows gave {len(scores)} scores")
        return scores[:, self._manifest.positive_index] if scores.shape[1] == 2 else scores

    def _compile(self) -> Compiled | None:
        manifest, columns = self._manifest, self._manifest.input_columns
        if any(each.is_text or each.type == "timestamp" for each in manifest.columns):
            return None
        compiled = compile_pipeline(self._pipeline, manifest.inputs, columns)
        if compiled is None:
            return None
        if manifest.positive_index == 0:
            second_class = compiled.predict
            compiled = replace(compiled, predict=lambda values: 1 - second_class(values))
        random = np.random.default_rng(0)
        values = np.zeros((len(manifest.columns), _CHECK_ROWS))
        for column in columns:
            values[column] = random.choice(compiled.test_values(column), _CHECK_ROWS)
        frame = pd.DataFrame(values[columns].T, columns=list(manifest.inputs))
        with threadpool_limits(1, "openmp"):  # On busy cores, its threads spin for seconds.
            gaps = np.abs(compiled.predict(values) - self._run_pipeline(frame))
        return compiled if gaps.max() <= _TOLERANCE else None
