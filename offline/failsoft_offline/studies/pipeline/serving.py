"""What a fitted pipeline does with the rows that production sends sooner or later."""

import math
import pickle
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from failsoft.errors import in_brief
from failsoft_offline.studies.pipeline.folds import Rows
from failsoft_offline.studies.pipeline.measures import scores_of
from failsoft_offline.studies.pipeline.subject import Subject

Change = Literal[
    "none", "unseen_category", "nan", "shuffled", "extra_column", "missing_column", "saved"
]

_UNSEEN = "never seen before"
_ROWS_COMPARED = 200


@dataclass(frozen=True)
class Check:
    change: Change
    column: str | None
    result: Literal["same", "differs", "error"]
    """Against the unchanged rows, to the last bit."""
    passed: bool
    score: float | None = None
    """Of the first row."""
    error: str | None = None


def check_serving(subject: Subject, model: Any, rows: Rows) -> list[Check]:
    """Cells change in the first of the `rows`. Columns change in many, lest one be lucky."""
    many = subject.inputs.iloc[rows[:_ROWS_COMPARED]].reset_index(drop=True)

    def check(change: Change, changed: pd.DataFrame, column: str | None = None) -> Check:
        def scores() -> NDArray[np.float64]:
            met = _saved_and_loaded(model) if change == "saved" else model
            return scores_of(met, subject.as_taken(changed), subject.positive_index)

        unchanged = scores_of(model, subject.as_taken(many[: len(changed)]), subject.positive_index)
        return _outcome(change, column, scores, unchanged)

    last = many.columns[-1]
    return [
        check("none", many),
        *(check(change, row, name) for change, row, name in _changed_cells(subject, many[:1])),
        check("shuffled", many[[last, *many.columns[:-1]]]),
        check("extra_column", many.assign(**{_UNSEEN: 0.0})),
        check("missing_column", many.drop(columns=last), last),
        check("saved", many),
    ]


def _changed_cells(
    subject: Subject, row: pd.DataFrame
) -> Iterator[tuple[Change, pd.DataFrame, str]]:
    for name in subject.categorical:
        known = subject.inputs[name].dropna().astype(object).infer_objects()
        if not pd.api.types.is_bool_dtype(known):
            unseen = known.max() + 1 if pd.api.types.is_numeric_dtype(known) else _UNSEEN
            cell = pd.Categorical([unseen]) if row[name].dtype == "category" else unseen
            yield "unseen_category", row.assign(**{name: cell}), name
    for name in row.columns:
        # Categories, text and times keep their dtype, or the pipeline would fail on that instead.
        dtype = float if pd.api.types.is_numeric_dtype(row[name]) else row[name].dtype
        yield "nan", row.assign(**{name: pd.Series([math.nan], dtype=dtype)}), name


def _outcome(
    change: Change,
    column: str | None,
    scores: Callable[[], NDArray[np.float64]],
    unchanged: NDArray[np.float64],
) -> Check:
    """A new cell should get a score, a missing column an error, and the rest the same score."""
    try:
        given = scores()
    except Exception as cause:  # The owner's code may raise anything, and that is the finding.
        return Check(change, column, "error", change == "missing_column", error=in_brief(cause))
    is_same = np.array_equal(given, unchanged)
    if change in ("unseen_category", "nan"):
        passed = bool(np.isfinite(given).all())
    else:
        # Sums may come out otherwise in their last bits once columns have moved in memory.
        passed = change != "missing_column" and np.allclose(given, unchanged, rtol=1e-9, atol=0)
    return Check(change, column, "same" if is_same else "differs", passed, float(given[0]))


def _saved_and_loaded(model: Any) -> Any:
    """Not by joblib: once Feast has imported dill, it saves what it would refuse elsewhere."""
    return pickle.loads(pickle.dumps(model))
