"""Contestants learn from the training months, on every core, and are judged on later ones."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from failsoft_offline.evaluation.bootstrap import Interval, draw_weights, interval
from failsoft_offline.evaluation.metrics import Floats, Ranking
from failsoft_offline.jobs.progress import track
from failsoft_offline.shop.feature_study.candidates import Candidate
from failsoft_offline.shop.features import CUTOFF, LABEL


@dataclass(frozen=True)
class Difference:
    ap: float
    interval: Interval | None

    @property
    def is_measurable(self) -> bool:
        return self.interval is not None and self.interval.excludes_zero


@dataclass(frozen=True)
class Record:
    """How a contestant did, seed by seed."""

    aps: Sequence[float]
    draws: Sequence[Floats]
    """The AP in each bootstrap draw."""

    @property
    def ap(self) -> float:
        return fmean(self.aps)

    def first(self, seeds: int) -> Record:
        return Record(self.aps[:seeds], self.draws[:seeds])

    def __sub__(self, other: Record) -> Difference:
        drawn = np.mean(self.draws, axis=0) - np.mean(other.draws, axis=0)
        return Difference(self.ap - other.ap, interval(drawn))


@dataclass(frozen=True)
class Evaluator:
    """It holds the only rows that it can see, so one made of validation months cannot peek."""

    train: pd.DataFrame
    judged: pd.DataFrame

    def aps(self, contestants: Sequence[Candidate], doing: str) -> dict[Candidate, float]:
        """From one seed."""
        rankings = self._rankings([(each, 0) for each in contestants], doing)
        return {each: ranking.average_precision() for each, ranking in rankings}

    def records(self, seeds: Mapping[Candidate, int], doing: str) -> dict[Candidate, Record]:
        """`seeds` says how many each contestant gets. All meet the same bootstrap draws."""
        entries = [
            (each, seed)
            for each, count in seeds.items()
            for seed in range(count if each.is_seeded else 1)
        ]
        weights = draw_weights(self.judged[CUTOFF])
        aps, draws = defaultdict(list), defaultdict(list)
        for each, ranking in self._rankings(entries, doing):
            aps[each].append(ranking.average_precision())
            draws[each].append(ranking.average_precisions(weights))
        return {each: Record(aps[each], draws[each]) for each in seeds}

    def _rankings(
        self, entries: Sequence[tuple[Candidate, int]], doing: str
    ) -> Iterator[tuple[Candidate, Ranking]]:
        fitted = Parallel(n_jobs=-1, return_as="generator", max_nbytes=None)(
            delayed(each.scores)(self.train, self.judged, seed) for each, seed in entries
        )
        for (each, _), scores in zip(track(entries, doing), fitted, strict=True):
            yield each, Ranking(self.judged[LABEL], scores, self.judged[CUTOFF])
