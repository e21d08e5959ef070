"""Cross-validating many variants of one pipeline. Those that prepare rows alike share that fit."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, Self

from sklearn.base import clone
from sklearn.feature_selection import SelectKBest, f_classif, f_regression
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline

from failsoft_offline.studies.pipeline.folds import Fold
from failsoft_offline.studies.pipeline.subject import Score, Subject, for_study

Settings = dict[str, Any]
"""What `set_params` takes, and `FEATURES_KEPT`."""

FEATURES_KEPT = "features_kept"
"""A number or "all": how many of the columns that reach the model are let through."""


class _KeepBest(SelectKBest):  # type: ignore[misc]
    """Lets empty cells through, for a model that takes them."""

    def fit(self, inputs: Any, labels: Any = None) -> Self:
        means = SimpleImputer(keep_empty_features=True)
        means.set_output(transform="pandas" if hasattr(inputs, "columns") else "default")
        super().fit(means.fit_transform(inputs), labels)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def variant(subject: Subject, settings: Settings) -> Pipeline:
    """Its last two steps are the selection and the model, and at least one comes before them."""
    own = {name: clone(it, safe=False) for name, it in settings.items() if name != FEATURES_KEPT}
    *preparing, model = for_study(clone(subject.pipeline).set_params(**own)).steps
    selection = "passthrough"
    if (kept := settings.get(FEATURES_KEPT, "all")) != "all":
        selection = _KeepBest(f_regression if subject.measure == "r2" else f_classif, k=kept)
    return Pipeline([*(preparing or [("rows", "passthrough")]), (FEATURES_KEPT, selection), model])


def cross_validate_all(
    subject: Subject,
    candidates: Sequence[Settings],
    folds: Sequence[Fold],
    advance: Callable[[float], None] = lambda _: None,
) -> list[Score]:
    """The scores that each `variant` would get alone. `advance` counts candidates."""
    pipelines = [variant(subject, settings) for settings in candidates]
    scores: list[list[float]] = [[] for _ in candidates]
    for alike in _by_preparation(subject, candidates):
        for train, test in folds:
            preparing, labels = clone(pipelines[alike[0]][:-2]), subject.labels[train]
            learnt_from = preparing.fit_transform(subject.at(train), labels)
            judged = preparing.transform(subject.at(test))
            for place in alike:
                model = clone(pipelines[place][-2:]).fit(learnt_from, labels)
                scores[place].append(subject.judge(model, test, judged))
                advance(1 / len(folds))
    return list(map(Score.of, scores))


def _by_preparation(subject: Subject, candidates: Sequence[Settings]) -> list[list[int]]:
    later = (FEATURES_KEPT, subject.pipeline.steps[-1][0])
    groups = defaultdict(list)
    for place, settings in enumerate(candidates):
        early = [
            (name, id(it)) for name, it in settings.items() if name.split("__")[0] not in later
        ]
        groups[frozenset(early)].append(place)
    return list(groups.values())
