"""A loaded model: its on-demand views and predictors, checked and ready to call."""

import asyncio
import warnings
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import NDArray

from failsoft.core.cells import Cell
from failsoft.core.finite import all_finite
from failsoft.core.schema import Values
from failsoft.errors import ModelError, in_brief
from failsoft.features.on_demand import OnDemand
from failsoft.model.compiled import Floats
from failsoft.model.manifest import Model
from failsoft.model.predictor import Predictor, model_columns
from failsoft.model.timed_thread import TimedThread

FULL_MODEL, NO_MODEL = 0, -1
"""Routes. The reduced models are 1 and up, in the order of `Runner.reduced_views`."""

Routes = NDArray[np.intp] | None
"""Each row's model. None is the full model for all rows."""

TIMED_OUT = "it gave no answer within model_timeout_ms"


class UnfitModelError(ModelError):
    def __init__(self, model_id: str, cause: str) -> None:
        super().__init__(
            f"Model {model_id} cannot score a typical row of its own schema ({cause}). "
            "Run `failsoft train` or `failsoft adopt` again, or `failsoft rollback`."
        )
        self.cause = cause


class PipelineError(Exception):
    """The user's code raised an error for some row of a call."""


@dataclass(slots=True)
class Prediction:
    scores: Floats
    """As `Predictor.predict` gives them, with NaN for a row that has none."""
    inputs: Values
    """The values that were scored, with the on-demand features."""
    errors: dict[int, str] = field(default_factory=dict)
    """By row."""


class Runner:
    def __init__(self, model: Model, timeout_seconds: float = 60) -> None:
        """`timeout_seconds` bounds each call of a pipeline that is not compiled."""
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
            self._on_demand = OnDemand(schema) if schema.on_demand else None
        except ModelError:
            raise
        except Exception as error:
            raise UnfitModelError(manifest.id, in_brief(error)) from error
        is_compiled = not self._on_demand and all(each.is_compiled for each in self._predictors)
        self._thread = None if is_compiled else TimedThread(timeout_seconds)
        for route in range(len(self._predictors)):
            if cause := self.refusal({}, route):
                raise UnfitModelError(manifest.id, cause)

    @property
    def stuck_calls(self) -> int:
        """How many calls have timed out and are still running."""
        return self._thread.stuck_calls if self._thread else 0

    def refusal(
        self, cells: dict[str, Cell], route: int = FULL_MODEL, wait: float | None = None
    ) -> str | None:
        """Why a typical row with these cells in it cannot be scored, if it cannot.

        With `wait`, the result is also None if the model has not answered after that many seconds.
        """
        values, routes = self._typical_row(cells), np.array([route])
        with warnings.catch_warnings(action="ignore"):  # They would be about a row of our making.
            future = self._submit(values, routes)
            try:
                return future.result(wait).errors.get(0)
            except PipelineError as error:
                return str(error)
            except TimeoutError:
                if future.done():
                    return TIMED_OUT
                future.cancel()
                return None

    async def predict(self, values: Values, routes: Routes) -> Prediction:
        """`predict_now`, off the event loop unless the model is compiled.

        Also raises `TimeoutError` if the call takes too long.
        """
        if self._thread is None:
            return self.predict_now(values, routes)
        return await asyncio.wrap_future(self._submit(values, routes))

    def predict_now(self, values: Values, routes: Routes) -> Prediction:
        """Score all rows together. Raises `PipelineError` if any row makes the model raise."""
        if self._on_demand:
            values = self._with_on_demand(self._on_demand, values, routes)
        try:
            if routes is None:
                scores = self._predictors[FULL_MODEL].predict(values)
            else:
                scores = self.no_scores(len(routes))
                for route, predictor in enumerate(self._predictors):
                    if len(rows := np.flatnonzero(routes == route)):
                        scores[rows] = predictor.predict(values[:, rows])
        except Exception as error:  # A pipeline is its owner's code, and may raise anything.
            raise PipelineError(in_brief(error)) from None
        if all_finite(scores):
            return Prediction(scores, values)
        failed = ~np.isfinite(scores.reshape(len(scores), -1)).all(axis=1)
        scores = np.where(failed, np.nan, scores.T).T
        rows = np.flatnonzero(failed if routes is None else failed & (routes != NO_MODEL))
        errors = dict.fromkeys(rows.tolist(), "the score is not a finite number")
        return Prediction(scores, values, errors)

    def no_scores(self, rows: int) -> Floats:
        """An array for the scores of that many rows, filled with NaN."""
        return np.full((rows, len(self.classes)) if self.classes else rows, np.nan)

    def _with_on_demand(self, on_demand: OnDemand, values: Values, routes: Routes) -> Values:
        values = values.copy()
        rows = np.arange(values.shape[1]) if routes is None else np.flatnonzero(routes != NO_MODEL)
        try:
            if len(rows):
                values[:, rows] = on_demand.computed(values[:, rows])
        except Exception as error:  # So may an on-demand view.
            raise PipelineError(f"an on-demand view raised {in_brief(error)}") from None
        return values

    def _submit(self, values: Values, routes: Routes) -> Future[Prediction]:
        call = partial(self.predict_now, values, routes)
        if self._thread:
            return self._thread.submit(call, self._probe)
        done: Future[Prediction] = Future()
        done.set_result(call())
        return done

    def _probe(self) -> None:
        with suppress(PipelineError):
            self.predict_now(self._typical_row({}), None)

    def _typical_row(self, cells: dict[str, Cell]) -> Values:
        row = self.manifest.typical_row | cells
        lines = [[row.get(column.name, 0)] for column in model_columns(self.manifest)]
        return np.array(lines, dtype=self.manifest.schema.dtype)
