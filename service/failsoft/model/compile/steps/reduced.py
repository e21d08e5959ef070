"""The last step of a reduced model."""

from typing import Any

from failsoft.model.compile import interpreter as ops
from failsoft.model.compile.steps import links
from failsoft.model.compile.steps.registry import estimators
from failsoft.model.compile.table import Scores, Table


@estimators.register("failsoft", "ScoreRegressor")
def _score_regressor(step: Any, table: Table) -> Scores:
    outputs = [
        node for it in step.regressors for node in estimators.compile(it, table).values or ()
    ]
    clipped = [node.apply(ops.CLIP, step.lowest, step.highest) for node in outputs]
    return Scores(clipped if len(clipped) == 1 else links.normalized(clipped))
