"""A sample of a view's offline rows, to compare the store and the snapshot with."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from failsoft.core.cells import seconds_of
from failsoft.core.columns import Columns
from failsoft.core.outcomes import Mask
from failsoft.core.packed import python_values
from failsoft.core.schema import Ids, Schema, View
from failsoft.features.snapshot import EVENT_TIME
from failsoft_offline.adopt.inputs import values_of

MOST_ROWS = 2000
NEARLY_ALL = 0.95
CLOCK_SKEW_SECONDS = 600
_TIME_TOLERANCE = 1.0
"""Seconds. Some stores keep no fractions."""


@dataclass(frozen=True)
class Comparison:
    """Masks over a sample's rows."""

    missing: Mask
    expired: Mask
    behind: Mask
    ahead: Mask
    unlike: Mask
    """By feature and row."""


@dataclass(frozen=True)
class Sample:
    schema: Schema
    """Of the one view."""
    ids: Ids
    values: Columns
    times: NDArray[np.float64]
    now: float

    @classmethod
    def of(cls, schema: Schema, view: View, rows: pd.DataFrame, now: float) -> Self:
        """Of the rows within the ttl, if there are any: no copy needs to hold the others."""
        own = Schema(schema.keys, (view,), ())
        times = seconds_of(rows[EVENT_TIME.name])
        usable = np.flatnonzero(now - times <= own.ttls[0]) if view.keys else times.argsort()[-1:]
        usable = usable if len(usable) else np.arange(len(rows))
        drawn = np.random.default_rng(0).permutation(usable)[:MOST_ROWS]
        rows = rows.iloc[drawn]
        ids = [
            rows[key.name].tolist() if key.name in view.keys else [*nobody] * len(rows)
            for key, nobody in zip(own.keys, own.nobody, strict=True)
        ]
        return cls(own, ids, values_of(own, rows), times[drawn], now)

    @property
    def view(self) -> View:
        return self.schema.views[0]

    def __len__(self) -> int:
        return len(self.times)

    def compare(self, values: Columns, times: NDArray[np.float64]) -> Comparison:
        missing = np.isnan(times)
        both_null = values.missing() & self.values.missing()
        columns = range(len(values.features))
        differs = np.array([values.cells(each) != self.values.cells(each) for each in columns])
        for column in (each for each in columns if values.features[each].is_packed):
            # A set's or a map's bytes depend on the order in which it was written.
            pairs = zip(
                *(python_values(it.cells(column)) for it in (values, self.values)), strict=True
            )
            differs[column] &= [ours != theirs for ours, theirs in pairs]
        return Comparison(
            missing,
            expired=self.now - times > self.schema.ttls[0],
            behind=times < self.times - _TIME_TOLERANCE,
            ahead=times > self.times + _TIME_TOLERANCE,
            unlike=differs & ~both_null & ~missing,
        )

    def share(self, rows: Mask) -> str:
        """Takes a mask over rows, or one over features and rows."""
        return f"{np.atleast_2d(rows).any(axis=0).sum():,} of the {len(self):,} rows checked"

    def named(self, cells: Mask) -> str:
        features = zip(self.view.features, cells, strict=True)
        return ", ".join(feature.name for feature, own in features if own.any())

    @property
    def infinite(self) -> Mask:
        """Rows that a lookup refuses, and that the snapshot leaves out."""
        return has_infinity(self.values)


def has_infinity(values: Columns) -> Mask:
    """By row."""
    return np.asarray(np.isinf(values.numbers).any(axis=0))
