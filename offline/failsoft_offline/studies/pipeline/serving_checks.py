"""Check how a fitted pipeline handles unseen categories, NaN and changed columns."""

import math
import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from failsoft.errors import in_brief
from failsoft_offline.studies.pipeline.folds import Rows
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
    """Compared bit for bit with the scores of the unchanged rows."""
    passed: bool
    score: float | None = None
    """Of the first row."""
    error: str | None = None


def check_serving(subject: Subject, model: Any, rows: Rows) -> list[Check]:
    """Change cells in the first of `rows`, and columns in many, since one could pass by luck."""
    many = subject.inputs.iloc[rows[:_ROWS_COMPARED]].reset_index(drop=True)

    def check(change: Change, changed: pd.DataFrame, column: str | None = None) -> Check:
        """A new cell should get a score, a missing column an error, the rest the same score."""
        expected = subject.scores(model, subject.to_model_input(many[: len(changed)]))
        try:
            # Not joblib: once Feast has imported dill, it saves what it would refuse elsewhere.
            used = pickle.loads(pickle.dumps(model)) if change == "saved" else model
            scores = subject.scores(used, subject.to_model_input(changed))
        except Exception as cause:  # The user's code may raise anything, and that is the result.
            return Check(change, column, "error", change == "missing_column", error=in_brief(cause))
        if change in ("unseen_category", "nan"):
            passed = bool(np.isfinite(scores).all())
        else:
            # The last bits of a sum can change when columns move in memory.
            passed = change != "missing_column" and np.allclose(scores, expected, rtol=1e-9, atol=0)
        is_same = np.array_equal(scores, expected)
        return Check(change, column, "same" if is_same else "differs", passed, float(scores[0]))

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
