"""A loaded model: its predictors, checked, and run so that a bad row fails alone."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from time import monotonic

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from failsoft.cells import Cell
from failsoft.errors import ModelError
from failsoft.model.compiled import Floats
from failsoft.model.manifest import Model
from failsoft.model.predictor import Predictor, model_columns
from failsoft.schema import Values

FULL_MODEL, NO_MODEL = 0, -1
"""Routes. The reduced models are 1 and up, in the order of `Runner.reduced_views`."""

_SEARCH_SECONDS = 1.0
"""How long to look for a request's bad rows, before its other suspects fail with them."""

# One call at a time, so that what arrives meanwhile forms the next batch. OpenMP's threads
# would only fight the other workers for cores.
_MODEL_THREAD = ThreadPoolExecutor(1, "model", initializer=threadpool_limits, initargs=(1,))


@dataclass(slots=True)
class Prediction:
    scores: Floats
    """As `Predictor.predict` gives them, with NaN for a row that has none."""
    errors: dict[int, str] = field(default_factory=dict)
    """By row."""


class Runner:
    def __init__(self, model: Model) -> None:
        self.manifest = manifest = model.manifest
        classes = np.asarray(getattr(model.pipeline, "classes_", ())).tolist()
        self.classes: list[str] | None = list(map(str, classes)) if len(classes) > 2 else None
        """The names of the scores, where there are several."""
        self.reduced_views = [
            np.array([[view.name in lost] for view in manifest.schema.views])
            for lost in model.reduced
        ]
        """For each reduced model, a mask of the views that it does without."""
        try:
            pipelines = (model.pipeline, *model.reduced.values())
            self._predictors = [Predictor(pipeline, manifest) for pipeline in pipelines]
        except Exception as error:
            raise _unfit(manifest.id, _cause(error)) from error
        self._is_compiled = all(predictor.is_compiled for predictor in self._predictors)
        for route in range(len(self._predictors)):
            if cause := self.refusal({}, route):
                raise _unfit(manifest.id, cause)

    def refusal(self, cells: dict[str, Cell], route: int = FULL_MODEL) -> str | None:
        """Why a typical row with these cells in it cannot be scored, if it cannot."""
        row = self.manifest.typical_row | cells
        lines = [[row.get(column.name, 0)] for column in model_columns(self.manifest)]
        values = np.array(lines, dtype=self.manifest.schema.dtype)
        return self._predict(values, np.array([route]), [1]).errors.get(0)

    async def predict(
        self, values: Values, routes: NDArray[np.intp] | None, request_sizes: list[int]
    ) -> Prediction:
        """`routes` names each row's model. None is the full model for all."""
        if self._is_compiled:
            return self._predict(values, routes, request_sizes)
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(
            _MODEL_THREAD, self._predict, values, routes, request_sizes
        )

    def _predict(
        self, values: Values, routes: NDArray[np.intp] | None, request_sizes: list[int]
    ) -> Prediction:
        count = values.shape[1]
        shape = (count, len(self.classes)) if self.classes else (count,)
        if routes is None:
            attempt = _attempt(self._predictors[FULL_MODEL], values)
            if not isinstance(attempt, str):
                return Prediction(attempt)
            routes = np.full(count, FULL_MODEL)
        prediction = Prediction(np.full(shape, np.nan))
        for route, predictor in enumerate(self._predictors):
            if len(rows := np.flatnonzero(routes == route)):
                _score_apart(predictor, values, rows, request_sizes, prediction)
        return prediction


def _score_apart(
    predictor: Predictor,
    values: Values,
    rows: NDArray[np.intp],
    request_sizes: list[int],
    into: Prediction,
) -> None:
    """Score `rows`, halving each group that fails until the rows to blame stand alone."""
    give_up = monotonic() + _SEARCH_SECONDS
    groups = [rows]
    while groups:
        group = groups.pop()
        attempt = _attempt(predictor, values[:, group])
        if not isinstance(attempt, str):
            into.scores[group] = attempt
            continue
        first, last = np.cumsum(request_sizes).searchsorted(group[[0, -1]], side="right")
        if len(group) == 1:
            into.errors[int(group[0])] = attempt
        elif first == last and monotonic() > give_up:
            cause = f"too many rows of this request fail to tell which; one says {attempt}"
            into.errors |= dict.fromkeys(group.tolist(), cause)
        else:
            groups += np.array_split(group, 2)


def _attempt(predictor: Predictor, values: Values) -> Floats | str:
    """Scores, or why there are none."""
    try:
        scores = predictor.predict(values)
    except Exception as error:  # A pipeline is its owner's code, and may raise anything.
        return _cause(error)
    return scores if np.isfinite(scores).all() else "the score is not a finite number"


def _cause(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(os.linesep)[0][:300]}"


def _unfit(model_id: str, cause: str) -> ModelError:
    return ModelError(
        f"Model {model_id} cannot score a typical row of its own schema ({cause}). "
        "Run `failsoft train` or `failsoft adopt` again, or `failsoft rollback`."
    )
