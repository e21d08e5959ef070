"""Measures the lag past which a view's old row is worse than the next step of `auto`.

It needs no labels. A stand-in's error is the mean squared difference between its scores and those
of the current rows.
"""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise

import msgspec
import numpy as np
import pandas as pd

from failsoft.core.fills import Statistics
from failsoft.core.policy import AUTO, Policy
from failsoft.model.runner import Runner
from failsoft.scoring.policies import Policies
from failsoft_offline.evaluation.given_rows import GivenRowsScorer
from failsoft_offline.evaluation.metrics import known_mean

MOST_REQUESTS = 4000
_MARGIN = 0.9
"""The next step must have under this share of the old row's error.

Noise then sets no limit. Old rows also rank better than their error suggests, since their scores
keep their full spread.
"""

type OlderRows = Callable[[float], Mapping[str, pd.DataFrame]]
"""From a lag in seconds to each view's rows as they were then, as `GivenRowsScorer` takes them."""
type _Error = Callable[[float, tuple[str, ...], tuple[str, ...]], float]
"""From a lag, the views that are that far behind and the views that are lost."""


def measure_limits(
    runner: Runner,
    requests: pd.DataFrame,
    older_rows: OlderRows,
    lags: Sequence[float],
    fixed: Mapping[str, float] = {},
) -> dict[str, float]:
    """Find each view's limit in seconds, for an outage in which all views fall behind together.

    Views that are judged one by one could all pass their limits at once, and leave only the fill.
    So they are only put in order that way, and are then given up in that order.

    Args:
        runner: The model, with its reduced models.
        requests: Rows like those that it will score, with the schema's keys and columns.
        older_rows: It gives the views to measure. The others stay as in `requests`.
        lags: The lags to try, in rising order.
        fixed: The limits of views that are not measured.

    Returns:
        The limits of the views that reach one within `lags`.
    """
    scorer, older_rows = _scorer(runner, requests), cache(older_rows)

    @cache
    def error(lag: float, behind: tuple[str, ...], lost: tuple[str, ...]) -> float:
        older = {view: older_rows(lag)[view] for view in behind if lag}
        past_limit = [view for view, limit in fixed.items() if lag > limit]
        scores = scorer.scores(older, {*lost, *past_limit})
        return known_mean(np.square(scores - current).sum(axis=1))

    with warnings.catch_warnings(action="ignore"):  # They would be about made-up requests.
        current = scorer.scores()
        order = sorted(older_rows(lags[0]), key=lambda view: _urgency(error, view, lags))
        return _limits_in_order(error, tuple(order), lags)


def _scorer(runner: Runner, requests: pd.DataFrame) -> GivenRowsScorer:
    """A model without training data has no medians, so its typical row stands for a fill."""
    manifest = runner.manifest
    typical = {name: Statistics(cell) for name, cell in manifest.typical_row.items()}
    manifest = msgspec.structs.replace(manifest, statistics=typical | manifest.statistics)
    runner = replace(runner, manifest=manifest)
    policies = Policies.build(runner, {AUTO: Policy(steps=("reduced", "median"))}, AUTO)
    return GivenRowsScorer(runner, policies, requests)


def _urgency(error: _Error, view: str, lags: Sequence[float]) -> tuple[float, float]:
    """Sorts first the view whose old row, with all others current, is soonest worse than none."""
    for lag in lags:
        if (gain := error(lag, (view,), ()) - error(lag, (), (view,))) > 0:
            return lag, -gain
    return math.inf, -gain


def _limits_in_order(
    error: _Error, order: tuple[str, ...], lags: Sequence[float]
) -> dict[str, float]:
    def gain(position: int, lag: float) -> float:
        """Above 0 if the best choice without this view clearly beats the best one with it."""
        errors = [error(lag, order[count:], order[:count]) for count in range(len(order) + 1)]
        return _MARGIN * min(errors[: position + 1]) - min(errors[position + 1 :])

    limits = {}
    for position, view in enumerate(order):
        for shorter, longer in pairwise([0, *lags]):
            if (after := gain(position, longer)) > 0:
                before = min(0.0, gain(position, shorter))
                crossing = np.interp(0, [before, after], [shorter, longer])
                limits[view] = float(math.ceil(crossing) or 1)
                break
    return limits
