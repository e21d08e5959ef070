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
from failsoft.features.plan import REJECT, TRY_REDUCED, TRY_SNAPSHOT, TRY_STALE, Plan

ReadSnapshot = Callable[[Mask], tuple[Columns, Floats] | None]
"""From a mask of the views to read, to their values and ages. None if there is no snapshot."""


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
    if (steps & (TRY_SNAPSHOT | TRY_STALE)).any():
        result = _use_older_rows(result, rules, lookup, read_snapshot(lost))
    stored = len(schema.stored_columns)
    if supplied := batch.supplied(schema):
        values, is_supplied = supplied
        own = values.select(range(stored)) if schema.request_inputs else values
        result = _use_supplied(result, rules, own, is_supplied[:stored])
    if result.missing.any():
        result = _take_last_step(_leave_out_views(result, rules), rules)
    if supplied and schema.request_inputs:
        inputs = values.select(range(stored, len(schema.columns)))
        result = replace(result, values=result.values.append(inputs))
    return result


def _use_older_rows(
    before: Fallback, rules: _Rules, lookup: Lookup, snapshot: tuple[Columns, Floats] | None
) -> Fallback:
    """The steps `snapshot` and `stale`."""
    schema, max_ages = rules.schema, rules.plan.max_ages[rules.policies]
    older, ages = snapshot or (before.values, np.full(before.lost.shape, np.nan))
    used = (rules.steps & TRY_SNAPSHOT != 0) & (ages <= np.minimum(schema.ttls, max_ages))
    from_snapshot, sources = used, _mark(before.sources, used, SNAPSHOT)
    if (wanted := before.lost & ~used & (rules.steps & TRY_STALE != 0)).any():
        in_store = np.where(rules.outcomes == EXPIRED, lookup.ages, np.nan)
        newest = np.fmin(in_store, np.where(ages > schema.ttls, ages, np.nan))
        stale = wanted & (newest <= max_ages)
        from_snapshot, used = used | (stale & (newest != in_store)), used | stale
        ages, sources = np.where(stale, newest, ages), _mark(sources, stale, STALE)
    cells = from_snapshot[schema.view_of_column]
    values, lost = before.values.replace_where(cells, older), before.lost & ~used
    missing = np.where(cells, values.missing() & rules.needs.required, lookup.missing)
    return Fallback(values, sources, lost, missing | lost[schema.view_of_column], ages)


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
