"""Split rows for training and testing: shuffled, or by time."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn import model_selection as splitters

from failsoft_offline.evaluation.sampling import labelled_by

Rows = NDArray[np.intp]

FOLDS = 5
SEED = 42
HELD_OUT_SHARE = 0.2


class Fold(NamedTuple):
    train: Rows
    test: Rows


@dataclass(frozen=True)
class Shuffled:
    labels: NDArray[Any]
    stratified: bool = True
    entities: NDArray[np.intp] | None = None
    """Where ids repeat, the rows of one id stay together: a model could memorize it."""

    @property
    def description(self) -> str:
        return (
            f"There are {FOLDS} folds, {'stratified and ' * self.stratified}shuffled with seed "
            f"{SEED}, and a hold-out is a fifth of the rows."
            + " Ids repeat, so all rows of one id stay together."
            * (self.entities is not None)
        )

    def folds(self, rows: Rows, seed: int = SEED) -> list[Fold]:
        if self.entities is None:
            entities = None
            kind = splitters.StratifiedKFold if self.stratified else splitters.KFold
        else:
            entities = self.entities[rows]
            kind = splitters.StratifiedGroupKFold if self.stratified else splitters.GroupKFold
        splitter = kind(FOLDS, shuffle=True, random_state=seed)
        parts = splitter.split(rows, self.labels[rows], entities)
        return [Fold(rows[train], rows[test]) for train, test in parts]

    def hold_outs(self, others: int) -> dict[str, Fold]:
        """Return the main hold-out and `others` more, by name."""
        return {f"seed {seed}": self._hold_out(seed) for seed in (SEED, *range(others))}

    def _hold_out(self, seed: int) -> Fold:
        rows = np.arange(len(self.labels))
        if self.entities is not None:
            return self.folds(rows, seed)[0]
        strata = self.labels if self.stratified else None
        train, test = splitters.train_test_split(
            rows, test_size=HELD_OUT_SHARE, stratify=strata, random_state=seed
        )
        return Fold(train, test)


@dataclass(frozen=True)
class ByTime:
    """A model learns only from labels that were known when its test months began."""

    months: NDArray[np.datetime64]
    held_out_months: int
    label_window: timedelta

    @property
    def description(self) -> str:
        return (
            f"Folds go by time: the later half of the months is cut into up to {FOLDS} runs, and "
            "each is judged by a model of the months whose labels were known by then. The main "
            "hold-out is the test months of `failsoft train`, here judged by a model that also "
            "learns from the validation months. Each other hold-out ends a month earlier."
        )

    def folds(self, rows: Rows) -> list[Fold]:
        months = np.unique(self.months[rows])
        later = months[(len(months) + 1) // 2 :]
        folds = (self._fold(rows, run) for run in np.array_split(later, FOLDS) if len(run))
        return [fold for fold in folds if len(fold.train)]

    def hold_outs(self, others: int) -> dict[str, Fold]:
        months, rows = np.unique(self.months), np.arange(len(self.months))
        latest = len(months) - self.held_out_months
        earliest = max(latest - others, min(latest, max(2, len(months) // 3)))
        runs = [months[at : at + self.held_out_months] for at in range(latest, earliest - 1, -1)]
        names = [" to ".join(np.unique(run[[0, -1]]).astype(str)) for run in runs]
        return {name: self._fold(rows, run) for name, run in zip(names, runs, strict=True)}

    def _fold(self, rows: Rows, run: NDArray[np.datetime64]) -> Fold:
        months = self.months[rows]
        known = labelled_by(run[0].item(), np.unique(months).tolist(), self.label_window)
        return Fold(rows[np.isin(months, np.array(known, run.dtype))], rows[np.isin(months, run)])
