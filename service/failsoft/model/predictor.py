"""One pipeline as a function from values to scores."""

from typing import Any

import numpy as np
import pandas as pd

from failsoft.cells import pandas_column
from failsoft.fills import INDICATOR
from failsoft.model.compiled import Compiled, Floats, compile_pipeline
from failsoft.model.manifest import Manifest
from failsoft.schema import Feature, Values

_TOLERANCE = 1e-12
_CHECK_ROWS = 512


def model_columns(manifest: Manifest) -> tuple[Feature, ...]:
    """The lines of the values that a predictor takes."""
    columns = manifest.schema.columns
    return (*columns, Feature(INDICATOR)) if manifest.indicator else columns


class Predictor:
    """Runs compiled code where that gives the pipeline's own scores, and else the pipeline."""

    def __init__(self, pipeline: Any, manifest: Manifest) -> None:
        self._pipeline = pipeline
        self._columns = model_columns(manifest)
        names = [column.name for column in self._columns]
        self._lines = [names.index(name) for name in manifest.inputs]
        self._inputs = manifest.inputs
        self._compiled = self._compile()

    @property
    def is_compiled(self) -> bool:
        return self._compiled is not None

    def predict(self, values: Values) -> Floats:
        """A score per row or, with more than two classes, a row of probabilities."""
        if self._compiled:
            return self._compiled.predict(np.ascontiguousarray(values, dtype=np.float64))
        return self._run_pipeline(values)

    def _run_pipeline(self, values: Values) -> Floats:
        frame = pd.DataFrame(
            {
                self._columns[line].name: pandas_column(self._columns[line], values[line])
                for line in self._lines
            }
        )
        rows = frame if hasattr(self._pipeline, "feature_names_in_") else frame.to_numpy()
        if not hasattr(self._pipeline, "predict_proba"):
            return np.asarray(self._pipeline.predict(rows), dtype=np.float64).reshape(len(frame))
        probabilities = np.asarray(self._pipeline.predict_proba(rows), dtype=np.float64)
        return probabilities[:, 1] if probabilities.shape[1] == 2 else probabilities

    def _compile(self) -> Compiled | None:
        if any(column.type in ("string", "bytes", "timestamp") for column in self._columns):
            return None
        compiled = compile_pipeline(self._pipeline, self._inputs, self._lines)
        if compiled is None:
            return None
        random = np.random.default_rng(0)
        values = np.zeros((len(self._columns), _CHECK_ROWS))
        for line in self._lines:
            values[line] = random.choice(compiled.landmarks(line), _CHECK_ROWS)
        gaps = np.abs(compiled.predict(values) - self._run_pipeline(values))
        return compiled if gaps.max() <= _TOLERANCE else None
