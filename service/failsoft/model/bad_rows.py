"""Finds the rows that a model fails on, so that all other rows get their scores."""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from failsoft.core.columns import Columns, concatenate
from failsoft.errors import ModelHungError
from failsoft.model.runner import (
    HUNG,
    TIMED_OUT,
    PipelineError,
    Prediction,
    Routes,
    Runner,
    rows_to_score,
)

_PARTS_AFTER_TIMEOUT = 100
"""Each timeout holds up every request, so two more must be enough to find one row of 10,000."""
_MOST_TIMEOUTS = 200


def parts_after(failure: Exception) -> int:
    """Into how many parts to split the rows of a call that failed."""
    return _PARTS_AFTER_TIMEOUT if isinstance(failure, TimeoutError) else 2


async def predict_in_parts(
    runner: Runner, values: Columns, routes: Routes, failure: PipelineError | TimeoutError
) -> Prediction:
    """Score one request whose rows failed together, by splitting them until each failure is alone.

    It makes one call at a time, so other requests get their turn between the calls.
    """
    scores, rows = runner.no_scores(values.n_rows), rows_to_score(values.n_rows, routes)
    errors: dict[int, str] = {}
    scored: list[tuple[NDArray[np.intp], Columns]] = []
    waiting: deque[NDArray[np.intp]] = deque()
    timeouts = 0

    def split_or_fail(rows: NDArray[np.intp], failure: Exception) -> None:
        if isinstance(failure, ModelHungError):
            errors.update(dict.fromkeys(rows.tolist(), HUNG))
        elif len(rows) > 1:
            waiting.extend(np.array_split(rows, min(len(rows), parts_after(failure))))
        else:
            cause = TIMED_OUT if isinstance(failure, TimeoutError) else str(failure)
            errors.update(dict.fromkeys(rows.tolist(), cause))

    split_or_fail(rows, failure)
    while waiting and timeouts < _MOST_TIMEOUTS:
        rows = waiting.popleft()
        try:
            part = await runner.predict(values.take(rows), None if routes is None else routes[rows])
        except (PipelineError, TimeoutError) as error:
            timeouts += isinstance(error, TimeoutError)
            split_or_fail(rows, error)
        else:
            scores[rows] = part.scores
            scored.append((rows, part.inputs))
            errors |= {int(rows[row]): cause for row, cause in part.errors.items()}
    for rows in waiting:
        cause = f"it was not tried, since {_MOST_TIMEOUTS} calls for this request had timed out"
        errors.update(dict.fromkeys(rows.tolist(), cause))
    if scored and runner.manifest.schema.on_demand:
        groups, inputs = zip(*scored, strict=True)
        values = values.replace_rows(np.concatenate(groups), concatenate(inputs))
    return Prediction(scores, values, errors)
