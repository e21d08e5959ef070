"""Judges what the store gave: which rows are `ok`, and what kind of empty the others are."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from failsoft.chaos.faults import RowFault
from failsoft.core.finite import all_finite, is_infinite
from failsoft.core.outcomes import (
    ERROR,
    EXPIRED,
    INJECTED,
    NOT_FOUND,
    NULL,
    OK,
    OUTCOMES,
    Codes,
    Mask,
)
from failsoft.core.schema import Ids, Schema, Values
from failsoft.store.reader import Rows


def is_flawless(schema: Schema, rows: Rows, now: float) -> bool:
    """A quick yes for the usual batch. After a no, `Lookup` has the last word."""
    if rows.failures is not None or rows.values.dtype.hasobject:
        return False
    expiries = rows.times + schema.ttls
    # `argmin` finds a NaN first, as `min` does, and is three times as quick on a small array.
    return expiries.item(expiries.argmin()) >= now and all_finite(rows.values)


@dataclass(slots=True)
class Lookup:
    values: Values
    ages: NDArray[np.float64]
    """Seconds, by view and row. NaN where the store gave no usable row."""
    outcomes: Codes
    """With `INJECTED` added where a fault caused one."""
    holes: Mask
    """The stored cells that are empty and may not be."""

    @classmethod
    def of(cls, schema: Schema, required: Mask, rows: Rows, now: float) -> Self:
        """`required` marks the stored columns that may not be null."""
        stored = schema.stored(rows.values)
        holes = (stored != stored) & required
        ages = now - rows.times
        if rows.failures is not None and rows.failures.all():
            return cls(rows.values, ages, rows.failures, holes)
        corrupt = schema.any_by_view(is_infinite(stored)) | (ages == np.inf)
        outcomes = schema.any_by_view(holes) * np.uint8(NULL)
        outcomes[ages > schema.ttls] = EXPIRED
        outcomes[corrupt] = ERROR
        outcomes[np.isnan(ages)] = NOT_FOUND
        ages[corrupt] = np.nan
        if rows.failures is not None:
            np.copyto(outcomes, rows.failures, where=rows.failures != 0)
        return cls(rows.values, ages, outcomes, holes)

    def inject(self, fault: RowFault, ids: Ids, rows: slice) -> None:
        """Apply a fault to the rows that have these ids."""
        code = OUTCOMES.index(fault.kind)
        hit = np.zeros(self.outcomes[:, rows].shape, dtype=bool)
        hit[fault.view_of_each_column] = fault.hits(ids)
        outcomes = self.outcomes[:, rows]
        if code == NULL:
            hit &= outcomes % INJECTED <= NULL  # Only a row that is there can have a null in it.
            self.holes[fault.columns, rows] |= hit[fault.view_of_each_column]
        # A lookup that would have been empty anyway stays a real empty.
        is_real = (outcomes != OK) & (outcomes < INJECTED)
        outcomes[hit] = code + INJECTED
        outcomes[hit & is_real] = code
