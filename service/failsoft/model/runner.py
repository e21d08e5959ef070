"""A loaded model: its predictors, checked, and run so that a bad row fails alone."""

import asyncio
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from time import monotonic

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from failsoft.cells import Cell
from failsoft.errors import ModelError, in_brief
from failsoft.finite import all_finite
from failsoft.model.compiled import Floats
from failsoft.model.manifest import Model
from failsoft.model.on_demand import OnDemand
from failsoft.model.predictor import Predictor, model_columns
from failsoft.schema import Values

FULL_MODEL, NO_MODEL = 0, -1
"""Routes. The reduced models are 1 and up, in the order of `Runner.reduced_views`."""

_SEARCH_SECONDS = 1.0
"""How long to look for a request's bad rows, before its other suspects fail with them."""

# One call at a time, so that what arrives meanwhile forms the next batch. OpenMP's threads
# would only fight the other workers for cores.
_MODEL_THREAD = ThreadPoolExecutor(1, "model", initializer=threadpool_limits, initargs=(1,))


class UnfitModelError(ModelError):
    def __init__(self, model_id: str, cause: str) -> None:
        super().__init__(
            f"Model {model_id} cannot score a typical row of its own schema ({cause}). "
            "Run `failsoft train` or `failsoft adopt` again, or `failsoft rollback`."
        )
        self.cause = cause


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
            schema = manifest.schema
            self._compute = partial(_compute, OnDemand(schema)) if schema.on_demand else None
        except Exception as error:
            raise UnfitModelError(manifest.id, in_brief(error)) from error
        self._is_compiled = not self._compute and all(each.is_compiled for each in self._predictors)
        for route in range(len(self._predictors)):
            if cause := self.refusal({}, route):
                raise UnfitModelError(manifest.id, cause)

    def refusal(self, cells: dict[str, Cell], route: int = FULL_MODEL) -> str | None:
        """Why a typical row with these cells in it cannot be scored, if it cannot."""
        row = self.manifest.typical_row | cells
        lines = [[row.get(column.name, 0)] for column in model_columns(self.manifest)]
        values = np.array(lines, dtype=self.manifest.schema.dtype)
        with warnings.catch_warnings(action="ignore"):  # They would be about a row of our making.
            return self.predict_now(values, np.array([route]), [1]).errors.get(0)

    async def predict(
        self, values: Values, routes: NDArray[np.intp] | None, request_sizes: list[int]
    ) -> Prediction:
        """`routes` names each row's model. None is the full model for all.

        On-demand features are written into `values`.
        """
        if self._is_compiled:
            return self.predict_now(values, routes, request_sizes)
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(
            _MODEL_THREAD, self.predict_now, values, routes, request_sizes
        )

    def predict_now(
        self, values: Values, routes: NDArray[np.intp] | None, request_sizes: list[int]
    ) -> Prediction:
        """`predict`, on the caller's thread."""
        count = values.shape[1]
        errors: dict[int, str] = {}
        if self._compute:
            rows = np.arange(count) if routes is None else np.flatnonzero(routes != NO_MODEL)
            for group, computed in _apart(self._compute, values, rows, request_sizes, errors):
                values[:, group] = computed
            if errors:
                routes = np.full(count, FULL_MODEL) if routes is None else routes.copy()
                routes[list(errors)] = NO_MODEL
        if routes is None:
            attempt = _score(self._predictors[FULL_MODEL], values)
            if not isinstance(attempt, str):
                return Prediction(attempt)
            routes = np.full(count, FULL_MODEL)
        scores = np.full((count, len(self.classes)) if self.classes else count, np.nan)
        for route, predictor in enumerate(self._predictors):
            score, rows = partial(_score, predictor), np.flatnonzero(routes == route)
            for group, scored in _apart(score, values, rows, request_sizes, errors):
                scores[group] = scored
        return Prediction(scores, errors)


def _apart(
    attempt: Callable[[Values], Values | str],
    values: Values,
    rows: NDArray[np.intp],
    request_sizes: list[int],
    errors: dict[int, str],
) -> Iterator[tuple[NDArray[np.intp], Values]]:
    """Groups of rows and their results. One that fails is halved until the culprits stand alone."""
    give_up = monotonic() + _SEARCH_SECONDS
    groups = [rows] if len(rows) else []
    while groups:
        group = groups.pop()
        result = attempt(values[:, group])
        if not isinstance(result, str):
            yield group, result
            continue
        first, last = np.cumsum(request_sizes).searchsorted(group[[0, -1]], side="right")
        if len(group) == 1:
            errors[int(group[0])] = result
        elif first == last and monotonic() > give_up:
            cause = f"too many rows of this request fail to tell which; one says {result}"
            errors |= dict.fromkeys(group.tolist(), cause)
        else:
            groups += np.array_split(group, 2)


def _score(predictor: Predictor, values: Values) -> Floats | str:
    """Scores, or why there are none."""
    try:
        scores = predictor.predict(values)
    except Exception as error:  # A pipeline is its owner's code, and may raise anything.
        return in_brief(error)
    return scores if all_finite(scores) else "the score is not a finite number"


def _compute(on_demand: OnDemand, values: Values) -> Values | str:
    try:
        return on_demand.computed(values)
    except Exception as error:  # So may an on-demand view.
        return f"an on-demand view raised {in_brief(error)}"
