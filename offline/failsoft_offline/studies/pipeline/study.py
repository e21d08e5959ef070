"""The study from start to finish."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from failsoft.errors import in_brief
from failsoft_offline.jobs.progress import progress, track
from failsoft_offline.studies.errors import StudyError, owners_code
from failsoft_offline.studies.pipeline.candidates import (
    FEATURES_KEPT,
    Settings,
    cross_validate_all,
    variant,
)
from failsoft_offline.studies.pipeline.folds import Fold
from failsoft_offline.studies.pipeline.grids import MOST_CANDIDATES
from failsoft_offline.studies.pipeline.leaks import Leak, find_leaks
from failsoft_offline.studies.pipeline.measures import Measure
from failsoft_offline.studies.pipeline.searching import Search, search
from failsoft_offline.studies.pipeline.serving import Check, check_serving
from failsoft_offline.studies.pipeline.subject import Score, Subject

FORMAT = 1

_KEPT = (1, 2, 3, 4, 5, 8, 12, 20, 50, 100, 200, 500)


@dataclass(frozen=True)
class Effort:
    other_hold_outs: int
    most_candidates: int
    most_shop_rows: int
    most_file_rows: int
    """Fewer than a shop's, since its model is known to fit quickly."""


FULL = Effort(
    other_hold_outs=8,
    most_candidates=MOST_CANDIDATES,
    most_shop_rows=500_000,
    most_file_rows=200_000,
)
QUICK = Effort(other_hold_outs=3, most_candidates=6, most_shop_rows=130_000, most_file_rows=20_000)


@dataclass(frozen=True)
class HoldOut:
    name: str
    cross_validated: float
    """On the rows that were not held out."""
    held_out: float
    gap: float


@dataclass(frozen=True)
class Selection:
    scores: dict[int, Score]
    """By the number of features kept. The last is all of them."""
    error: str | None = None


@dataclass(frozen=True, kw_only=True)
class Results:
    format: int = FORMAT
    measure: Measure
    cross_validated: Score
    hold_out: HoldOut
    other_hold_outs: list[HoldOut]
    gap_deviation: float
    """The standard deviation of the other hold-outs' gaps. NaN for fewer than two."""
    typical_gap: float
    """The root mean square of all the gaps, so that a drift one way counts too."""
    leaks: list[Leak]
    features_kept: Selection
    search: Search | None
    serving: list[Check]
    source: str
    rows: int
    share: float
    folding: str


def study_pipeline(subject: Subject, effort: Effort, grid: Sequence[Settings] = ()) -> Results:
    # A pipeline that warns once would warn in each of hundreds of fits, and on rows this few,
    # threads cost more than they give.
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        splits = subject.folding.hold_outs(effort.other_hold_outs)
        main = next(iter(splits.values()))
        with owners_code(
            "The pipeline cannot be fitted and scored on a part of these rows",
            "Study more rows, or let it meet new values, as with handle_unknown='ignore'.",
        ):
            score = _cross_validated(subject)
            hold_outs = [_hold_out(subject, *it) for it in track(splits.items(), "Holding out")]
            leaks = find_leaks(subject)
            serving = check_serving(subject, subject.fit(subject.pipeline, main.train), main.test)
        with owners_code("A candidate of the grid fails", "Correct the grid's values."):
            searched = search(subject, grid, main, effort.most_candidates) if grid else None
        gaps = pd.Series([each.gap for each in hold_outs])
        return Results(
            measure=subject.measure,
            cross_validated=score,
            hold_out=hold_outs[0],
            other_hold_outs=hold_outs[1:],
            gap_deviation=float(gaps[1:].std(ddof=0)) if gaps[1:].count() > 1 else math.nan,
            typical_gap=math.sqrt((gaps**2).mean()),
            leaks=leaks,
            features_kept=_by_features_kept(subject, score),
            search=searched,
            serving=serving,
            source=subject.source,
            rows=len(subject.labels),
            share=subject.share,
            folding=subject.folding.description,
        )


def _cross_validated(subject: Subject) -> Score:
    with progress("Cross-validating"):
        score = subject.cross_validate(subject.pipeline)
    if math.isnan(score.mean):
        raise StudyError("No fold has rows of both labels to judge by. Study more rows.")
    return score


def _hold_out(subject: Subject, name: str, split: Fold) -> HoldOut:
    within = subject.cross_validate(subject.pipeline, subject.folding.folds(split.train)).mean
    held_out = subject.judge(subject.fit(subject.pipeline, split.train), split.test)
    return HoldOut(name, within, held_out, held_out - within)


def _by_features_kept(subject: Subject, with_all: Score) -> Selection:
    try:
        preparing = variant(subject, {})[:-2]
        prepared = preparing.fit_transform(subject.at(subject.all_rows), subject.labels)
        width = np.shape(prepared)[1]
        counts = [count for count in _KEPT if count < width]
        with progress("Keeping fewer features", len(counts)) as advance:
            candidates = [{FEATURES_KEPT: count} for count in counts]
            scores = cross_validate_all(subject, candidates, subject.folds, advance)
    except Exception as cause:  # A model may need text, or its columns by name.
        return Selection({}, in_brief(cause))
    return Selection(dict(zip(counts, scores, strict=True)) | {width: with_all})
