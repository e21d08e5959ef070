"""Finds the rows that a model fails on, so that all other rows get their scores."""

import numpy as np
from numpy.typing import NDArray

from failsoft.core.schema import Values
from failsoft.model.runner import (
    NO_MODEL,
    TIMED_OUT,
    PipelineError,
    Prediction,
    Routes,
    Runner,
)
from failsoft.model.timed_thread import ModelHungError

_PARTS_AFTER_TIMEOUT = 100
"""Each timeout holds up every request, so two more must be enough to find one row of 10,000."""
_MOST_TIMEOUTS = 20


def parts_after(failure: Exception) -> int:
    """Into how many parts to split the rows of a call that failed."""
    return _PARTS_AFTER_TIMEOUT if isinstance(failure, TimeoutError) else 2


async def predict_in_parts(
    runner: Runner, values: Values, routes: Routes, failure: PipelineError | TimeoutError
) -> Prediction:
    """Score one request whose rows failed together, by splitting them until each failure is alone.

    It makes one call at a time, so other requests get their turn between the calls.
    """
    count = values.shape[1]
    whole = Prediction(runner.no_scores(count), values.copy())
    rows = np.arange(count) if routes is None else np.flatnonzero(routes != NO_MODEL)
    waiting: list[NDArray[np.intp]] = []
    timeouts = 0

    def split_or_fail(rows: NDArray[np.intp], failure: Exception) -> None:
        if len(rows) > 1 and not isinstance(failure, ModelHungError):
            waiting.extend(np.array_split(rows, min(len(rows), parts_after(failure))))
        else:
            cause = TIMED_OUT if isinstance(failure, TimeoutError) else str(failure)
            whole.errors |= dict.fromkeys(rows.tolist(), cause)

    split_or_fail(rows, failure)
    while waiting and timeouts < _MOST_TIMEOUTS:
        rows = waiting.pop()
        try:
            part = await runner.predict(values[:, rows], None if routes is None else routes[rows])
        except (PipelineError, TimeoutError) as error:
            timeouts += isinstance(error, TimeoutError)
            split_or_fail(rows, error)
        else:
            whole.scores[rows], whole.inputs[:, rows] = part.scores, part.inputs
            whole.errors |= {int(rows[row]): cause for row, cause in part.errors.items()}
    for rows in waiting:
        cause = f"it was not tried, since {_MOST_TIMEOUTS} calls for this request had timed out"
        whole.errors |= dict.fromkeys(rows.tolist(), cause)
    return whole
