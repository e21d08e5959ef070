"""Cross-validate variants of one pipeline. Those with the same preprocessing share its fit."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.feature_selection import SelectKBest, f_classif, f_regression
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline

from failsoft.errors import in_brief
from failsoft_offline.jobs.progress import progress
from failsoft_offline.studies.pipeline.folds import Fold
from failsoft_offline.studies.pipeline.subject import Score, Subject, seeded_pipeline

Settings = dict[str, Any]
"""What `set_params` takes, and `FEATURES_KEPT`."""

FEATURES_KEPT = "features_kept"
"""A number or "all": how many of the columns that reach the model are let through."""
_KEPT = (1, 2, 3, 4, 5, 8, 12, 20, 50, 100, 200, 500)


@dataclass(frozen=True)
class Selection:
    scores: dict[int, Score]
    """By the number of features kept. The last is all of them."""
    error: str | None = None


class _KeepBest(SelectKBest):  # type: ignore[misc]
    """A `SelectKBest` that accepts NaN and passes it on to the model."""

    def fit(self, inputs: Any, labels: Any = None) -> Self:
        means = SimpleImputer(keep_empty_features=True)
        means.set_output(transform="pandas" if hasattr(inputs, "columns") else "default")
        super().fit(means.fit_transform(inputs), labels)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _more_tags(self) -> dict[str, bool]:
        """The same for scikit-learn 1.5."""
        return {"allow_nan": True}


def variant(subject: Subject, settings: Settings) -> Pipeline:
    """Build a pipeline with `settings`: one or more steps, then the selection, then the model."""
    own = {name: clone(it, safe=False) for name, it in settings.items() if name != FEATURES_KEPT}
    *preparing, model = seeded_pipeline(clone(subject.pipeline).set_params(**own)).steps
    selection = "passthrough"
    if (kept := settings.get(FEATURES_KEPT, "all")) != "all":
        selection = _KeepBest(f_regression if subject.measure == "r2" else f_classif, k=kept)
    return Pipeline([*(preparing or [("rows", "passthrough")]), (FEATURES_KEPT, selection), model])


def cross_validate_all(
    subject: Subject,
    candidates: Sequence[Settings],
    folds: Sequence[Fold],
    advance: Callable[[float], None],
) -> list[Score]:
    """Return each candidate's score. `advance` reports progress, counted in candidates."""
    pipelines = [variant(subject, settings) for settings in candidates]
    scores: list[list[float]] = [[] for _ in candidates]
    for alike in _by_preparation(subject, candidates):
        for train, test in folds:
            preparing, labels = clone(pipelines[alike[0]][:-2]), subject.labels[train]
            train_inputs = preparing.fit_transform(subject.inputs_at(train), labels)
            test_inputs = preparing.transform(subject.inputs_at(test))
            for place in alike:
                model = clone(pipelines[place][-2:]).fit(train_inputs, labels)
                scores[place].append(subject.evaluate(model, test, test_inputs))
                advance(1 / len(folds))
    return list(map(Score.of, scores))


def by_features_kept(subject: Subject, with_all: Score) -> Selection:
    try:
        preparing = variant(subject, {})[:-2]
        prepared = preparing.fit_transform(subject.inputs_at(subject.all_rows), subject.labels)
        width = np.shape(prepared)[1]
        counts = [count for count in _KEPT if count < width]
        with progress("Keeping fewer features", len(counts)) as advance:
            candidates = [{FEATURES_KEPT: count} for count in counts]
            scores = cross_validate_all(subject, candidates, subject.folds, advance)
    except Exception as cause:  # A model may need text, or its columns by name.
        return Selection({}, in_brief(cause))
    return Selection(dict(zip(counts, scores, strict=True)) | {width: with_all})


def _by_preparation(subject: Subject, candidates: Sequence[Settings]) -> list[list[int]]:
    later = (FEATURES_KEPT, subject.pipeline.steps[-1][0])
    groups = defaultdict(list)
    for place, settings in enumerate(candidates):
        early = [
            (name, id(it)) for name, it in settings.items() if name.split("__")[0] not in later
        ]
        groups[frozenset(early)].append(place)
    return list(groups.values())
