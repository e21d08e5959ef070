"""A loaded model: its on-demand views and predictors, checked and ready to call."""

import asyncio
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from failsoft.core.cells import Cell
from failsoft.core.columns import Columns, Floats, all_finite
from failsoft.errors import ModelError, in_brief
from failsoft.features.fallback import Requirements
from failsoft.features.on_demand import OnDemand
from failsoft.features.snapshot import Snapshot
from failsoft.model.manifest import Manifest, Model
from failsoft.model.predictor import Predictor
from failsoft.model.timed_thread import TimedThread
from failsoft.model.uncompiled import lack_a_score

FULL_MODEL, NO_MODEL = 0, -1
"""Routes. The reduced models are 1 and up, in the order of `Model.reduced`."""

Routes = NDArray[np.intp] | None
"""Each row's model. None is the full model for all rows."""

TIMED_OUT = "it gave no answer within model_timeout_ms"
HUNG = "the model gives no answer within model_timeout_ms, even for a typical row"

_MOST_STEPS_ON_LOOP = 20_000_000
"""About 20 ms. A large batch in a large forest would hold up other requests for much longer."""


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
    inputs: Columns
    """The values that were scored, with the on-demand features."""
    errors: dict[int, str] = field(default_factory=dict)
    """By row."""


@dataclass(frozen=True, eq=False)
class Runner:
    manifest: Manifest
    classes: list[str] | None
    """The names of the scores, if there are more than two classes."""
    requirements: Requirements
    _predictors: list[Predictor]
    _on_demand: OnDemand | None
    _thread: TimedThread
    _most_rows_on_loop: int = 0
    """Compiled code scores that many rows at once. Anything else runs on the thread."""

    @classmethod
    def load(
        cls, model: Model, timeout_seconds: float = 60, snapshot: Snapshot | None = None
    ) -> Self:
        """Try each pipeline on a typical row, and compile what can be compiled.

        Args:
            model: The pipelines and their manifest.
            timeout_seconds: The limit on each call that runs on the thread.
            snapshot: Compiled code is also checked on some of its rows.

        Raises:
            ModelError: A pipeline or an on-demand view does not load, or fails on that row.
        """
        manifest, schema = model.manifest, model.manifest.schema
        try:
            on_demand = OnDemand.load(schema) if schema.on_demand else None
        except ModelError:
            raise
        except Exception as error:
            raise UnfitModelError(manifest.id, in_brief(error)) from error
        labels = np.asarray(getattr(model.pipeline, "classes_", ())).tolist()
        classes = list(map(str, labels)) if len(labels) > 2 else None
        requirements = Requirements(
            np.array([[each.name not in manifest.nullable] for each in schema.stored_columns]),
            [np.array([[view.name in lost] for view in schema.views]) for lost in model.reduced],
        )
        pipelines = (model.pipeline, *model.reduced.values())
        as_they_are = [Predictor(pipeline, manifest) for pipeline in pipelines]
        thread = TimedThread(timeout_seconds)
        runner = cls(manifest, classes, requirements, as_they_are, on_demand, thread)
        for route in range(len(pipelines)):
            if cause := runner.error_for({}, route):
                raise UnfitModelError(manifest.id, cause)
        real_rows = snapshot.sample(schema) if snapshot else None
        distinct = {id(pipeline): pipeline for pipeline in pipelines}
        compiled = {key: Predictor.of(each, manifest, real_rows) for key, each in distinct.items()}
        predictors = [compiled[id(pipeline)] for pipeline in pipelines]
        runner = replace(runner, _predictors=predictors)
        if on_demand or not runner.is_compiled:
            return runner
        steps = max(predictor.steps_per_row for predictor in predictors)
        return replace(runner, _most_rows_on_loop=_MOST_STEPS_ON_LOOP // steps)

    @property
    def obstacle(self) -> str | None:
        """What keeps the model from being compiled, as a sentence. None if it is compiled."""
        full, *reduced = (predictor.obstacle for predictor in self._predictors)
        return full or next((f"In a reduced model: {each}" for each in reduced if each), None)

    @property
    def is_compiled(self) -> bool:
        return self.obstacle is None

    @property
    def stuck_calls(self) -> int:
        """How many calls have timed out and are still running."""
        return self._thread.stuck_calls

    def error_for(self, cells: dict[str, Cell], route: int = FULL_MODEL) -> str | None:
        """Why a typical row with these cells in it cannot be scored, or None if it can."""
        values, routes = self.manifest.typical_columns(cells), np.array([route])
        try:
            with warnings.catch_warnings(action="ignore"):  # They would be about a made-up row.
                call = partial(self.predict_now, values, routes)
                return self._thread.submit(call, self._probe).result().errors.get(0)
        except PipelineError as error:
            return str(error)
        except TimeoutError:
            return TIMED_OUT

    async def predict(self, values: Columns, routes: Routes) -> Prediction:
        """`predict_now`, off the event loop unless compiled code soon has every score.

        Also raises `TimeoutError` if the call takes too long.
        """
        if values.n_rows <= self._most_rows_on_loop:
            scores = self._by_route(Predictor.predict_compiled, values, routes)
            if all_finite(scores if routes is None else scores[routes != NO_MODEL]):
                return Prediction(scores, values)
        call = partial(self.predict_now, values, routes)
        return await asyncio.wrap_future(self._thread.submit(call, self._probe))

    def predict_now(self, values: Columns, routes: Routes) -> Prediction:
        """Score all rows together. Raises `PipelineError` if any row makes the model raise."""
        if self._on_demand:
            values = _with_on_demand(self._on_demand, values, routes)
        try:
            scores = self._by_route(Predictor.predict, values, routes)
        except (Exception, SystemExit) as error:  # A pipeline is the user's code.
            raise PipelineError(in_brief(error)) from None
        if all_finite(scores):
            return Prediction(scores, values)
        failed = lack_a_score(scores)
        scores = np.where(failed, np.nan, scores.T).T
        rows = np.flatnonzero(failed if routes is None else failed & (routes != NO_MODEL))
        errors = dict.fromkeys(rows.tolist(), "the score is not a finite number")
        return Prediction(scores, values, errors)

    def no_scores(self, rows: int) -> Floats:
        """An array for the scores of that many rows, filled with NaN."""
        return np.full((rows, len(self.classes)) if self.classes else rows, np.nan)

    def _by_route(
        self, predict: Callable[[Predictor, Columns], Floats], values: Columns, routes: Routes
    ) -> Floats:
        if routes is None:
            return predict(self._predictors[FULL_MODEL], values)
        scores = self.no_scores(len(routes))
        for route, predictor in enumerate(self._predictors):
            if len(rows := np.flatnonzero(routes == route)):
                scores[rows] = predict(predictor, values.take(rows))
        return scores

    def _probe(self) -> None:
        with suppress(PipelineError):
            self.predict_now(self.manifest.typical_columns(), None)


def rows_to_score(count: int, routes: Routes) -> NDArray[np.intp]:
    """The positions of the rows that have a model."""
    return np.arange(count) if routes is None else np.flatnonzero(routes != NO_MODEL)


def _with_on_demand(on_demand: OnDemand, values: Columns, routes: Routes) -> Columns:
    if not len(rows := rows_to_score(values.n_rows, routes)):
        return values
    try:
        return values.replace_rows(rows, on_demand.compute(values.take(rows)))
    except (Exception, SystemExit) as error:  # An on-demand view is the user's code too.
        raise PipelineError(f"an on-demand view raised {in_brief(error)}") from None
