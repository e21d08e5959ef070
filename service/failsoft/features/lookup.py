"""Gives each row that the store returned an outcome: `ok`, or a kind of empty."""

import msgspec
import numpy as np

from failsoft.chaos.faults import RowFault
from failsoft.core.columns import Columns, Floats, all_finite
from failsoft.core.outcomes import (
    ERROR,
    EXPIRED,
    INJECTED,
    NOT_FOUND,
    NULL,
    OK,
    OUTCOMES,
    OUTDATED,
    Codes,
    Mask,
)
from failsoft.core.schema import Ids, Schema
from failsoft.store.reader import Rows


class Lookup(msgspec.Struct, frozen=True):
    values: Columns
    """The stored features."""
    ages: Floats
    """In seconds. Shape (n_views, n_rows). NaN where the store gave no usable row."""
    outcomes: Codes
    """With `INJECTED` added where a fault caused one."""
    missing: Mask
    """The cells that are null and may not be. Shape (n_stored_features, n_rows)."""


def is_all_ok(schema: Schema, rows: Rows, now: float) -> bool:
    """A quick test for the usual batch. If it says no, `classify` may still find no empty."""
    if rows.failures is not None:
        return False
    expiries = rows.times + schema.ttls
    # `argmin` finds a NaN first, as `min` does, and is three times as quick on a small array.
    return expiries.item(expiries.argmin()) >= now and all_finite(rows.values.numbers)


def classify(
    schema: Schema, required: Mask, rows: Rows, now: float, outdated: Mask | None = None
) -> Lookup:
    """Find each view's outcome. `required` marks the features that may not be null."""
    missing, ages = rows.values.missing() & required, now - rows.times
    if rows.failures is not None and rows.failures.all():
        return Lookup(rows.values, ages, rows.failures, missing)
    infinite = schema.any_by_view(np.isinf(rows.values.numbers)) & schema.has_model
    outcomes = schema.any_by_view(missing) * np.uint8(NULL)
    outcomes[ages > schema.ttls] = EXPIRED
    if outdated is not None:
        outcomes[outdated] = OUTDATED
    outcomes[infinite] = ERROR
    outcomes[np.isnan(ages)] = NOT_FOUND
    ages[infinite] = np.nan
    if rows.failures is not None:
        np.copyto(outcomes, rows.failures, where=rows.failures != OK)
    return Lookup(rows.values, ages, outcomes, missing)


def apply_row_fault(lookup: Lookup, fault: RowFault, ids: Ids, rows: slice) -> Lookup:
    """The lookup with a fault injected into `rows`, which have these ids."""
    code, missing = OUTCOMES.index(fault.kind), lookup.missing
    hit = np.zeros(lookup.outcomes.shape, dtype=bool)
    hit[fault.view_of_each_column, rows] = fault.hits(ids)
    if code == NULL:
        hit &= lookup.outcomes % INJECTED <= NULL  # Only a row that exists can have a null in it.
        missing = missing.copy()
        missing[fault.columns] |= hit[fault.view_of_each_column]
    # A lookup that would have been empty anyway stays a real empty.
    is_real = (lookup.outcomes != OK) & (lookup.outcomes < INJECTED)
    outcomes = lookup.outcomes.copy()
    outcomes[hit] = code + INJECTED
    outcomes[hit & is_real] = code
    return Lookup(lookup.values, lookup.ages, outcomes, missing)
