"""Splits a shop's months into training, validation and test cutoffs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

import pandas as pd

from failsoft.errors import ModelError
from failsoft_offline.shop.features import LABEL_WINDOW

WARM_UP_MONTHS = 3
_PARTS = 3
_VALIDATION_SHARE = 0.14
_TEST_SHARE = 0.24


@dataclass(frozen=True)
class Split:
    """Cutoffs, each the first of a month, in time order."""

    train: tuple[datetime, ...]
    validation: tuple[datetime, ...]
    test: tuple[datetime, ...]

    @property
    def cutoffs(self) -> tuple[datetime, ...]:
        return (*self.train, *self.validation, *self.test)


def split_months(months: Sequence[datetime], known_until: datetime) -> Split:
    """Split the months that have orders, except the warm-up and those with unknown labels."""
    cutoffs = [each for each in months[WARM_UP_MONTHS:] if each + LABEL_WINDOW <= known_until]
    if len(cutoffs) < _PARTS:
        raise ModelError(_too_short([each for each in months if each < known_until], known_until))
    test = max(1, round(len(cutoffs) * _TEST_SHARE))
    train = len(cutoffs) - test - max(1, round(len(cutoffs) * _VALIDATION_SHARE))
    return Split(tuple(cutoffs[:train]), tuple(cutoffs[train:-test]), tuple(cutoffs[-test:]))


def month_names(parts: Mapping[str, Sequence[datetime]]) -> dict[str, list[str]]:
    return {part: [f"{each:%Y-%m}" for each in cutoffs] for part, cutoffs in parts.items()}


def _too_short(months: Sequence[datetime], known_until: datetime) -> str:
    needed = WARM_UP_MONTHS + _PARTS
    if not months:
        return f"Training needs {needed} months of orders, and this shop has none. Ingest them."
    last_cutoff = months[-1] + pd.DateOffset(months=needed - len(months))
    return (
        f"Training needs {needed} months of orders: {WARM_UP_MONTHS} to warm up, then one each to "
        f"train, validate and test on. This shop has orders from {months[0]:%B %Y} until "
        f"{known_until:%Y-%m-%d}. Ingest older orders, or train once they reach "
        f"{last_cutoff + LABEL_WINDOW:%Y-%m-%d}."
    )
