"""Applies policies to a batch's empty lookups: snapshot, stale, reduced, then the last step."""

from collections.abc import Callable
from dataclasses import dataclass

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from failsoft.core.columns import Columns, Floats
from failsoft.core.outcomes import (
    EXPIRED,
    FILL,
    INJECTED,
    NULL,
    OUTCOMES,
    REDUCED,
    REJECTED,
    REQUEST,
    SNAPSHOT,
    STALE,
    Codes,
    Mask,
)
from failsoft.core.schema import Schema
from failsoft.features.batch import Batch
from failsoft.features.lookup import Lookup
from failsoft.features.plan import (
    IGNORE_LAG_BEFORE_REJECT,
    KEEP_OUTDATED,
    REJECT,
    TRY_REDUCED,
    TRY_SNAPSHOT,
    TRY_STALE,
    Plan,
)

_NO_LIMIT = np.full((1, 1), np.inf)


class OlderRows(msgspec.Struct, frozen=True):
    """What the snapshot has for a batch."""

    values: Columns
    ages: Floats
    """In seconds, and NaN where it has no row. Shape (n_views, n_rows)."""
    lags: Floats
    """Seconds since each row was last known to be the store's current one."""


ReadSnapshot = Callable[[Mask], OlderRows | None]
"""Takes a mask of the views to read. It gives None if there is no snapshot."""


@dataclass(frozen=True)
class Requirements:
    """What the consumer of the features can do without."""

    required: Mask
    """The stored features that may not be null. Shape (n_stored_features, 1)."""
    optional_views: list[Mask]
    """The sets of views that the step `reduced` may leave out, each of shape (n_views, 1)."""


class Fallback(msgspec.Struct, frozen=True):
    """A batch's values after some steps. Each step takes one of these and returns the next."""

    values: Columns
    sources: Codes
    lost: Mask
    """The views that still have no row. Shape (n_views, n_rows)."""
    missing: Mask
    """The stored cells that still need a value. Shape (n_stored_features, n_rows)."""
    ages: Floats | None = None
    """Of the rows that `snapshot` and `stale` used. Shape (n_views, n_rows)."""
    lags: Floats | None = None
    """Of those among them that came from the snapshot."""
    past_lag: Mask | None = None
    """The rows in which some view is past its limit on lag."""
    supplied: Mask | None = None
    """The stored cells that a request replaced."""
    reduced: NDArray[np.intp] | None = None
    """For each row: 0, or 1 + the position in `optional_views` of the views that it leaves out."""
    filled: Mask | None = None
    """The rows in which the last step filled a cell."""
    rejected: Mask | None = None
    """The rows that the policy refuses to answer."""


class _Rules(msgspec.Struct, frozen=True):
    """What all steps read."""

    schema: Schema
    needs: Requirements
    plan: Plan
    policies: NDArray[np.intp] | int
    outcomes: Codes
    steps: NDArray[np.uint8]
    """The policy's flags for each view and row."""


def apply_fallback(
    schema: Schema, needs: Requirements, batch: Batch, lookup: Lookup, read_snapshot: ReadSnapshot
) -> Fallback:
    """Run the policies' steps. The result's values have the columns of `Schema.columns`."""
    plan, policies = batch.plans()
    outcomes = lookup.outcomes % INJECTED
    steps = plan.steps[policies, schema.view_positions, outcomes]
    rules = _Rules(schema, needs, plan, policies, outcomes, steps)
    lost = outcomes > NULL
    missing = lookup.missing | lost[schema.view_of_column]
    result = Fallback(lookup.values, np.zeros(outcomes.shape, np.uint8), lost, missing)
    older = None
    if tries_older := (steps & (TRY_SNAPSHOT | TRY_STALE | KEEP_OUTDATED)).any():
        older, max_lags = read_snapshot(lost), plan.max_lags[policies, schema.view_positions]
        result = _use_older_rows(result, rules, lookup, older, max_lags)
    stored = len(schema.stored_columns)
    if supplied := batch.supplied(schema):
        values, is_supplied = supplied
        own = values.select(range(stored)) if schema.request_inputs else values
        result = _use_supplied(result, rules, own, is_supplied[:stored])
    if result.missing.any():
        result = _leave_out_views(result, rules)
        if tries_older:
            result = _use_rows_past_their_lag(result, rules, lookup, older)
        result = _take_last_step(result, rules)
    if supplied and schema.request_inputs:
        inputs = values.select(range(stored, len(schema.columns)))
        result = replace(result, values=result.values.append(inputs))
    return result


def _use_older_rows(
    before: Fallback, rules: _Rules, lookup: Lookup, older: OlderRows | None, max_lags: Floats
) -> Fallback:
    """The steps `snapshot` and `stale`. `max_lags` has shape (n_views, 1) or (n_views, n_rows)."""
    schema, steps, max_ages = rules.schema, rules.steps, rules.plan.max_ages[rules.policies]
    unknown = np.full(before.lost.shape, np.nan)
    older = older or OlderRows(before.values, unknown, unknown)
    ages = np.where(before.lost & (older.lags <= max_lags), older.ages, np.nan)
    used = (steps & TRY_SNAPSHOT != 0) & (ages <= np.minimum(schema.ttls, max_ages))
    from_snapshot, sources = used, _mark(before.sources, used, SNAPSHOT)
    if (wanted := before.lost & ~used & (steps & (TRY_STALE | KEEP_OUTDATED) != 0)).any():
        in_store = np.where(rules.outcomes == EXPIRED, lookup.ages, np.nan)
        newest = np.fmin(in_store, np.where(ages > schema.ttls, ages, np.nan))
        is_in_reach = newest <= np.minimum(schema.ttls + max_lags, max_ages)
        stale = wanted & (steps & TRY_STALE != 0) & is_in_reach
        from_snapshot = used | (stale & (newest != in_store))
        outdated = wanted & ~stale & (steps & KEEP_OUTDATED != 0) & (lookup.ages <= max_ages)
        ages = np.where(stale, newest, np.where(outdated, lookup.ages, ages))
        used, sources = used | stale | outdated, _mark(sources, stale | outdated, STALE)
    cells, used_cells = from_snapshot[schema.view_of_column], used[schema.view_of_column]
    if before.supplied is not None:
        cells, used_cells = cells & ~before.supplied, used_cells & ~before.supplied
    values = before.values.replace_where(cells, older.values)
    missing = np.where(cells, values.missing() & rules.needs.required, lookup.missing)
    return replace(
        before,
        values=values,
        sources=sources,
        lost=before.lost & ~used,
        missing=np.where(used_cells, missing, before.missing),
        ages=np.where(used, ages, unknown if before.ages is None else before.ages),
        lags=np.where(from_snapshot, older.lags, unknown if before.lags is None else before.lags),
    )


def _use_rows_past_their_lag(
    before: Fallback, rules: _Rules, lookup: Lookup, older: OlderRows | None
) -> Fallback:
    """A row that is flagged as old is better than no answer."""
    wanted = before.lost & (rules.steps & IGNORE_LAG_BEFORE_REJECT != 0)
    if not wanted.any():
        return before
    after = _use_older_rows(replace(before, lost=wanted), rules, lookup, older, _NO_LIMIT)
    used = wanted & ~after.lost
    return replace(after, lost=before.lost & ~used, past_lag=used.any(axis=0))


def _use_supplied(before: Fallback, rules: _Rules, values: Columns, supplied: Mask) -> Fallback:
    whole_views = ~rules.schema.any_by_view(~supplied)
    return replace(
        before,
        values=before.values.replace_where(supplied, values),
        sources=_mark(before.sources, whole_views, REQUEST),
        lost=before.lost & ~whole_views,
        missing=np.where(supplied, values.missing() & rules.needs.required, before.missing),
        supplied=supplied,
    )


def _leave_out_views(before: Fallback, rules: _Rules) -> Fallback:
    """The step `reduced`. The features of a view that is left out are null."""
    wanted = before.lost & (rules.steps & TRY_REDUCED != 0) & ~before.lost.all(axis=0)
    if before.supplied is not None:  # Leaving the view out would ignore what was supplied.
        wanted &= ~rules.schema.any_by_view(before.supplied)
    if not rules.needs.optional_views or not wanted.any():
        return before
    reduced = np.zeros(wanted.shape[1], np.intp)
    for number, views in enumerate(rules.needs.optional_views, start=1):
        reduced[(wanted == views).all(axis=0)] = number
    left_out = wanted & (reduced != 0)
    cells = left_out[rules.schema.view_of_column]
    return replace(
        before,
        values=before.values.replace_where(cells, Columns.empty(before.values.features, 1)),
        sources=_mark(before.sources, left_out, REDUCED),
        lost=before.lost & ~left_out,
        missing=before.missing & ~cells,
        reduced=reduced,
    )


def _take_last_step(before: Fallback, rules: _Rules) -> Fallback:
    """Fill the cells that are still missing, or reject their rows."""
    outcomes = rules.outcomes[rules.schema.view_of_column]
    fills = rules.plan.fills.take_by_column(outcomes + rules.policies * len(OUTCOMES))
    views = rules.schema.any_by_view(before.missing)
    # An older row with a null in it is still reported as that row.
    sources = _mark(before.sources, views & (before.sources <= REQUEST), FILL)
    rejected = views & (rules.steps & REJECT != 0)
    sources[rejected] = REJECTED
    return replace(
        before,
        values=before.values.replace_where(before.missing, fills),
        sources=sources,
        filled=np.logical_or.reduce(views),
        rejected=rejected.any(axis=0) if rejected.any() else None,
    )


def _mark(sources: Codes, views: Mask, source: int) -> Codes:
    marked = sources.copy()
    marked[views] = source
    return marked
