"""One pipeline as a function from columns to scores."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from failsoft.core.columns import Columns, Floats, concatenate
from failsoft.model.manifest import Manifest
from failsoft.model.uncompiled import lack_a_score, run_pipeline


@dataclass(frozen=True)
class Predictor:
    """Runs compiled code where that gives the pipeline's own scores, and else the pipeline."""

    _pipeline: Any
    _manifest: Manifest
    _compiled: Callable[[Columns], Floats] | None = None
    obstacle: str | None = "It has not been compiled."
    """What keeps some or all of the steps from being compiled, as a sentence."""
    steps_per_row: int = 0
    """The work of a pipeline that has no obstacle. A step takes about a nanosecond."""

    @classmethod
    def of(cls, pipeline: Any, manifest: Manifest, real_rows: Columns | None = None) -> Self:
        """Compile the pipeline. `real_rows` has the columns of `Schema.stored_columns`."""
        # Importing it here spares a service that has no model scikit-learn and Numba.
        from failsoft.model.compile.compiler import compile_pipeline

        rows = manifest.typical_columns()
        if real_rows:
            others = range(len(real_rows.features), len(manifest.columns))
            typical = manifest.typical_columns(rows=real_rows.n_rows).select(others)
            rows = concatenate([rows, real_rows.append(typical)])
        return cls(pipeline, manifest, *compile_pipeline(pipeline, manifest, rows))

    @property
    def is_compiled(self) -> bool:
        return self.obstacle is None

    def predict(self, values: Columns) -> Floats:
        """Score rows that have the columns of `Manifest.columns`.

        Returns:
            Shape (n_rows,), or (n_rows, n_classes) with more than two classes.
        """
        if self._compiled is None:
            return run_pipeline(self._pipeline, self._manifest, values)
        scores = self._compiled(values)
        if len(rows := np.flatnonzero(lack_a_score(scores))):
            scores[rows] = run_pipeline(self._pipeline, self._manifest, values.take(rows))
        return scores

    def predict_compiled(self, values: Columns) -> Floats:
        """As `predict`, with NaN for a row that compiled code leaves to the pipeline itself."""
        assert self._compiled
        return self._compiled(values)
