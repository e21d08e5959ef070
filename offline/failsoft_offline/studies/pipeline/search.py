"""Search a grid, and measure how much the winner's own score overstates it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from failsoft_offline.evaluation.sampling import fixed_sample
from failsoft_offline.jobs.progress import progress
from failsoft_offline.studies.pipeline.candidates import Settings, cross_validate_all, variant
from failsoft_offline.studies.pipeline.folds import Fold, Rows
from failsoft_offline.studies.pipeline.subject import Score, Subject


@dataclass(frozen=True)
class Candidate:
    settings: dict[str, str]
    on_all_rows: float
    without_hold_out: float


@dataclass(frozen=True)
class Search:
    candidates: list[Candidate]
    """The winner on all rows first."""
    grid_size: int
    winner: float
    nested: Score
    """Each fold tests the winner of a separate search on its own training rows."""
    winner_adds: float
    held_out: float
    """The hold-out score of the winner of a search that excluded the main hold-out."""
    held_out_settings: dict[str, str]


def search(subject: Subject, grid: Sequence[Settings], hold_out: Fold, most: int) -> Search:
    """Cross-validate the grid's candidates, or a fixed sample of `most` of them."""
    tried = [grid[place] for place in fixed_sample(len(grid), most)]
    with progress("Searching the grid", len(tried) * (len(subject.folds) + 2)) as advance:
        on_all = cross_validate_all(subject, tried, subject.folds, advance)
        nested = [
            on_all[int(np.argmax(_means(subject, tried, train, advance)))].folds[number]
            for number, (train, _) in enumerate(subject.folds)
        ]
        on_rest = _means(subject, tried, hold_out.train, advance)
    chosen = tried[int(np.argmax(on_rest))]
    tested = zip(tried, on_all, on_rest, strict=True)
    candidates = [Candidate(_as_text(it), score.mean, rest) for it, score, rest in tested]
    ranked = sorted(candidates, key=lambda each: -each.on_all_rows)
    return Search(
        candidates=ranked,
        grid_size=len(grid),
        winner=ranked[0].on_all_rows,
        nested=Score.of(nested),
        winner_adds=ranked[0].on_all_rows - Score.of(nested).mean,
        held_out=subject.fit_and_evaluate(variant(subject, chosen), hold_out),
        held_out_settings=_as_text(chosen),
    )


def _means(
    subject: Subject, tried: Sequence[Settings], rows: Rows, advance: Callable[[float], None]
) -> list[float]:
    scores = cross_validate_all(subject, tried, subject.splitter.folds(rows), advance)
    return [each.mean for each in scores]


def _as_text(settings: Settings) -> dict[str, str]:
    return {name: " ".join(str(value).split()) for name, value in settings.items()}
