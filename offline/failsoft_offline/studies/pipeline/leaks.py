"""Measure how much each step inflates the score if it is fitted before cross-validation."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import pandas as pd
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer

from failsoft_offline.jobs.progress import track
from failsoft_offline.studies.pipeline.subject import Score, Subject

NEGLIGIBLE = 0.002


@dataclass(frozen=True)
class Leak:
    step: str
    """Its path, as `set_params` spells it."""
    kind: str
    inside: Score
    """With the step fitted within each fold."""
    outside: Score
    adds: float
    flagged: bool
    """Whether it adds more than `NEGLIGIBLE`, and more than twice its standard error over folds."""


class _Step(NamedTuple):
    path: str
    fitted: Any
    upstream: tuple[str, ...]


def find_leaks(subject: Subject) -> list[Leak]:
    """Test each step that learns. The steps before it are fitted on all rows in both runs."""
    fitted = subject.fit(subject.pipeline, subject.all_rows)
    steps = {step.path: step for step in _learning_steps(fitted, "", (), is_model=True)}

    @cache
    def score(fixed: tuple[str, ...]) -> Score:
        # Unlike FrozenEstimator, this also takes a step that cannot show that it has been fitted.
        frozen = {path: FunctionTransformer(steps[path].fitted.transform) for path in fixed}
        return subject.cross_validate(clone(subject.pipeline).set_params(**frozen))

    return [
        _leak(step, score(step.upstream), score((*step.upstream, step.path)))
        for step in track(steps.values(), "Fitting steps on all rows")
    ]


def _leak(step: _Step, inside: Score, outside: Score) -> Leak:
    by_fold = pd.Series(outside.folds) - pd.Series(inside.folds)
    adds, error = outside.mean - inside.mean, pd.Series([by_fold.sem()]).fillna(0)[0]
    flagged = bool(adds > max(NEGLIGIBLE, 2 * error))
    return Leak(step.path, type(step.fitted).__name__, inside, outside, adds, flagged)


def _learning_steps(
    fitted: Any, path: str, upstream: tuple[str, ...], is_model: bool = False
) -> Iterator[_Step]:
    prefix = f"{path}__" if path else ""
    if isinstance(fitted, Pipeline):
        for name, step in fitted.steps:
            is_last = name == fitted.steps[-1][0]
            inner = list(_learning_steps(step, prefix + name, upstream, is_model and is_last))
            upstream += tuple(each.path for each in inner)
            yield from inner
    elif isinstance(fitted, ColumnTransformer | FeatureUnion):
        for name, step, *_ in getattr(fitted, "transformers_", None) or fitted.transformer_list:
            yield from _learning_steps(step, prefix + name, upstream)
    elif hasattr(fitted, "transform") and not (is_model or isinstance(fitted, FunctionTransformer)):
        yield _Step(path, fitted, upstream)
