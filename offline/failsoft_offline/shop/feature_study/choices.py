"""Everything that the study chooses, from the training and validation months alone."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import combinations

from failsoft_offline.shop.feature_study.candidates import Candidate, Learner
from failsoft_offline.shop.feature_study.evaluator import Evaluator
from failsoft_offline.shop.features import FEATURES
from failsoft_offline.studies.errors import StudyError

Columns = tuple[str, ...]


@dataclass(frozen=True)
class Tuning:
    winner: Learner
    validation_ap: list[tuple[Learner, float]]


@dataclass(frozen=True)
class ViewSplit:
    views: tuple[Columns, Columns]
    validation_ap: float
    """What is left once the dearer of the two views is lost."""


def tune(validation: Evaluator, columns: Columns, grid: Sequence[Learner], doing: str) -> Tuning:
    aps = validation.aps([Candidate(columns, learner) for learner in grid], doing)
    winner = max(aps, key=aps.__getitem__)
    if math.isnan(aps[winner]):
        raise StudyError(
            "No validation month has both a known customer who bought again and one who did not, "
            "and tuning needs one such month. Ingest more orders."
        )
    return Tuning(winner.learner, [(each.learner, ap) for each, ap in aps.items()])


def rank_splits(validation: Evaluator) -> list[ViewSplit]:
    """Every way to put the features into two views, the cheapest to lose a view of first."""
    first, *rest = FEATURES
    halves = [(first, *more) for size in range(len(rest)) for more in combinations(rest, size)]
    pairs = [(half, all_but(half)) for half in halves]
    aps = validation.aps([Candidate(view) for pair in pairs for view in pair], "Splitting views")
    splits = [ViewSplit(pair, min(aps[Candidate(view)] for view in pair)) for pair in pairs]
    return sorted(splits, key=lambda split: -split.validation_ap)


def all_but(lost: Collection[str]) -> Columns:
    return tuple(name for name in FEATURES if name not in lost)
