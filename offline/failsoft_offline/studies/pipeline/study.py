"""Run the pipeline study. Its results are the contents of `results.json`."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd
from threadpoolctl import threadpool_limits

from failsoft_offline.jobs.progress import progress, track
from failsoft_offline.studies.errors import StudyError, user_code_errors
from failsoft_offline.studies.pipeline.candidates import Selection, Settings, by_features_kept
from failsoft_offline.studies.pipeline.folds import Fold
from failsoft_offline.studies.pipeline.grids import MOST_CANDIDATES
from failsoft_offline.studies.pipeline.leaks import Leak, find_leaks
from failsoft_offline.studies.pipeline.search import Search, search
from failsoft_offline.studies.pipeline.serving_checks import Check, check_serving
from failsoft_offline.studies.pipeline.subject import Measure, Score, Subject

FORMAT = 1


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


@dataclass(frozen=True, kw_only=True)
class PipelineStudyResults:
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


def study_pipeline(
    subject: Subject, effort: Effort, grid: Sequence[Settings] = ()
) -> PipelineStudyResults:
    """Run every check. Raises `StudyError` if the pipeline or a candidate cannot be fitted."""
    # A pipeline that warns once would warn in each of hundreds of fits, and with so few rows,
    # extra threads are slower.
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        splits = subject.splitter.hold_outs(effort.other_hold_outs)
        main = next(iter(splits.values()))
        with user_code_errors(
            "The pipeline cannot be fitted and scored on a part of these rows",
            "Study more rows, or let it meet new values, as with handle_unknown='ignore'.",
        ):
            with progress("Cross-validating"):
                score = subject.cross_validate(subject.pipeline)
            if math.isnan(score.mean):
                raise StudyError("No fold has rows of both labels to judge by. Study more rows.")
            hold_outs = [_hold_out(subject, *it) for it in track(splits.items(), "Holding out")]
            leaks = find_leaks(subject)
            serving = check_serving(subject, subject.fit(subject.pipeline, main.train), main.test)
        with user_code_errors("A candidate of the grid fails", "Correct the grid's values."):
            searched = search(subject, grid, main, effort.most_candidates) if grid else None
        gaps = pd.Series([each.gap for each in hold_outs])
        return PipelineStudyResults(
            measure=subject.measure,
            cross_validated=score,
            hold_out=hold_outs[0],
            other_hold_outs=hold_outs[1:],
            gap_deviation=float(gaps[1:].std(ddof=0)) if gaps[1:].count() > 1 else math.nan,
            typical_gap=math.sqrt((gaps**2).mean()),
            leaks=leaks,
            features_kept=by_features_kept(subject, score),
            search=searched,
            serving=serving,
            source=subject.source,
            rows=len(subject.labels),
            share=subject.share,
            folding=subject.splitter.description,
        )


def _hold_out(subject: Subject, name: str, split: Fold) -> HoldOut:
    within = subject.cross_validate(subject.pipeline, subject.splitter.folds(split.train)).mean
    held_out = subject.fit_and_evaluate(subject.pipeline, split)
    return HoldOut(name, within, held_out, held_out - within)
