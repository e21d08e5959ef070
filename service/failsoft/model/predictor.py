"""One pipeline as a function from values to scores."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from failsoft.core.fills import INDICATOR
from failsoft.core.frames import alike_rows, frame_of
from failsoft.core.schema import Feature, Values
from failsoft.model.compiled import Compiled, Floats, compile_pipeline
from failsoft.model.manifest import Manifest

_TOLERANCE = 1e-12
_CHECK_ROWS = 512


def model_columns(manifest: Manifest) -> tuple[Feature, ...]:
    """The lines of the values that a predictor takes."""
    columns = manifest.schema.model_columns
    return (*columns, Feature(INDICATOR)) if manifest.indicator else columns


class Predictor:
    """Runs compiled code where that gives the pipeline's own scores, and else the pipeline."""

    def __init__(self, pipeline: Any, manifest: Manifest) -> None:
        self._pipeline = pipeline
        self._columns = model_columns(manifest)
        names = [column.name for column in self._columns]
        self._lines = [names.index(name) for name in manifest.inputs]
        self._inputs = [self._columns[line] for line in self._lines]
        self._takes_array = manifest.takes_array
        self._positive = manifest.positive_index
        self._typical = manifest.typical_row
        self._compiled = self._compile()

    @property
    def is_compiled(self) -> bool:
        return self._compiled is not None

    def predict(self, values: Values) -> Floats:
        """A score per row or, with more than two classes, a row of probabilities."""
        if self._compiled:
            return self._compiled.predict(np.ascontiguousarray(values, dtype=np.float64))
        inputs = values[self._lines]
        groups = alike_rows(self._inputs, inputs)
        frames = (frame_of(self._inputs, inputs[:, rows], self._typical) for rows in groups)
        scores = list(map(self._run_pipeline, frames))
        if len(groups) == 1:
            return scores[0]
        return np.concatenate(scores).take(np.argsort(np.r_[*groups]), axis=0)

    def _run_pipeline(self, frame: pd.DataFrame) -> Floats:
        rows = frame.to_numpy() if self._takes_array else frame
        if not hasattr(self._pipeline, "predict_proba"):
            return np.asarray(self._pipeline.predict(rows), dtype=np.float64).reshape(len(frame))
        probabilities = np.asarray(self._pipeline.predict_proba(rows), dtype=np.float64)
        if len(probabilities) != len(frame):  # A step that drops rows would shift all the others.
            raise ValueError(f"{len(frame)} rows gave {len(probabilities)} scores")
        return probabilities[:, self._positive] if probabilities.shape[1] == 2 else probabilities

    def _compile(self) -> Compiled | None:
        if any(column.type in ("string", "bytes", "timestamp") for column in self._columns):
            return None
        names = [column.name for column in self._inputs]
        compiled = compile_pipeline(self._pipeline, names, self._lines)
        if compiled is None:
            return None
        if self._positive == 0:
            second_class = compiled.predict
            compiled = replace(compiled, predict=lambda values: 1 - second_class(values))
        random = np.random.default_rng(0)
        values = np.zeros((len(self._columns), _CHECK_ROWS))
        for line in self._lines:
            values[line] = random.choice(compiled.landmarks(line), _CHECK_ROWS)
        frame = pd.DataFrame(values[self._lines].T, columns=names)
        with threadpool_limits(1, "openmp"):  # On busy cores, its threads spin for seconds.
            gaps = np.abs(compiled.predict(values) - self._run_pipeline(frame))
        return compiled if gaps.max() <= _TOLERANCE else None
