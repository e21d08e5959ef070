"""Fit candidates on the training months, on every core, and evaluate them on later months."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from failsoft_offline.evaluation.bootstrap import Interval, draw_weights, interval
from failsoft_offline.evaluation.metrics import Floats, Ranking
from failsoft_offline.jobs.progress import track
from failsoft_offline.shop.feature_study.candidates import Candidate, Columns, Learner, all_but
from failsoft_offline.shop.features import CUTOFF, FEATURES, LABEL
from failsoft_offline.studies.errors import StudyError


@dataclass(frozen=True)
class Difference:
    ap: float
    interval: Interval | None

    @property
    def is_measurable(self) -> bool:
        return self.interval is not None and self.interval.excludes_zero


@dataclass(frozen=True)
class SeedScores:
    """A candidate's AP for each seed."""

    aps: Sequence[float]
    draws: Sequence[Floats]
    """For each seed, the AP in each bootstrap draw. Shape (n_draws,)."""

    @property
    def ap(self) -> float:
        return fmean(self.aps)

    def first(self, seeds: int) -> SeedScores:
        return SeedScores(self.aps[:seeds], self.draws[:seeds])

    def __sub__(self, other: SeedScores) -> Difference:
        drawn = np.mean(self.draws, axis=0) - np.mean(other.draws, axis=0)
        return Difference(self.ap - other.ap, interval(drawn))


@dataclass(frozen=True)
class Tuning:
    winner: Learner
    validation_ap: list[tuple[Learner, float]]


@dataclass(frozen=True)
class ViewSplit:
    views: tuple[Columns, Columns]
    validation_ap: float
    """The AP that remains when the more important of the two views is lost."""


@dataclass(frozen=True)
class Evaluator:
    """Holds all the rows that it uses, so one for the validation months cannot see later ones."""

    train: pd.DataFrame
    test: pd.DataFrame

    def aps(self, candidates: Sequence[Candidate], description: str) -> dict[Candidate, float]:
        """Compute each candidate's AP with one seed. `description` labels the progress bar."""
        rankings = self._rankings([(each, 0) for each in candidates], description)
        return {each: ranking.average_precision() for each, ranking in rankings}

    def seed_scores(
        self, seeds: Mapping[Candidate, int], description: str
    ) -> dict[Candidate, SeedScores]:
        """Evaluate each candidate with its number of `seeds`, on the same bootstrap draws."""
        entries = [
            (each, seed)
            for each, count in seeds.items()
            for seed in range(count if each.is_seeded else 1)
        ]
        weights = draw_weights(self.test[CUTOFF])
        aps, draws = defaultdict(list), defaultdict(list)
        for each, ranking in self._rankings(entries, description):
            aps[each].append(ranking.average_precision())
            draws[each].append(ranking.average_precisions(weights))
        return {each: SeedScores(aps[each], draws[each]) for each in seeds}

    def tune(self, columns: Columns, grid: Sequence[Learner], description: str) -> Tuning:
        aps = self.aps([Candidate(columns, learner) for learner in grid], description)
        winner = max(aps, key=aps.__getitem__)
        if math.isnan(aps[winner]):
            raise StudyError(
                "No validation month has both a known customer who bought again and one who did "
                "not, and tuning needs one such month. Ingest more orders."
            )
        return Tuning(winner.learner, [(each.learner, ap) for each, ap in aps.items()])

    def rank_splits(self) -> list[ViewSplit]:
        """List every split of the features into two views, highest `validation_ap` first."""
        first, *rest = FEATURES
        halves = [(first, *more) for size in range(len(rest)) for more in combinations(rest, size)]
        pairs = [(half, all_but(half)) for half in halves]
        aps = self.aps([Candidate(view) for pair in pairs for view in pair], "Splitting views")
        splits = [ViewSplit(pair, min(aps[Candidate(view)] for view in pair)) for pair in pairs]
        return sorted(splits, key=lambda split: -split.validation_ap)

    def _rankings(
        self, entries: Sequence[tuple[Candidate, int]], description: str
    ) -> Iterator[tuple[Candidate, Ranking]]:
        fitted = Parallel(n_jobs=-1, return_as="generator", max_nbytes=None)(
            delayed(each.scores)(self.train, self.test, seed) for each, seed in entries
        )
        for (each, _), scores in zip(track(entries, description), fitted, strict=True):
            yield each, Ranking(self.test[LABEL], scores, self.test[CUTOFF])
