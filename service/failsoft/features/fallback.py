"""Applies policies to a batch's empties: snapshot, stale, reduced, then the last step."""

import numpy as np
from numpy.typing import NDArray

from failsoft.core.outcomes import (
    EXPIRED,
    FILL,
    INJECTED,
    NULL,
    REDUCED,
    REJECTED,
    REQUEST,
    SNAPSHOT,
    STALE,
    Mask,
)
from failsoft.core.schema import Ids, Values
from failsoft.features.batch import Batch
from failsoft.features.lookup import Lookup
from failsoft.features.snapshot import Snapshot
from failsoft.model.runner import FULL_MODEL, NO_MODEL, Runner
from failsoft.scoring.policies import REJECT, TRY_REDUCED, TRY_SNAPSHOT, TRY_STALE
from failsoft.workspace.forgotten import Forgotten


class Needs:
    """What a model asks of the stored columns, shaped to broadcast over rows."""

    def __init__(self, runner: Runner) -> None:
        manifest = runner.manifest
        self.schema = schema = manifest.schema
        stored = [feature for view in schema.views for feature in view.features]
        self.required = np.array([[each.name not in manifest.nullable] for each in stored])
        self.reduced_views = runner.reduced_views
        typical = manifest.typical_row
        self.medians = np.array([[typical.get(each.name, np.nan)] for each in stored], schema.dtype)
        self.views = np.arange(len(schema.views))[:, np.newaxis]
        self.columns = np.arange(len(stored))[:, np.newaxis]


class Fallback:
    """Mends `lookup.values` in place, and records how. Each step works on the whole batch."""

    def __init__(
        self,
        needs: Needs,
        batch: Batch,
        lookup: Lookup,
        snapshot: Snapshot | None,
        forgotten: Forgotten,
        now: float,
    ) -> None:
        self._forgotten = forgotten
        self._needs, self._schema, self._lookup = needs, needs.schema, lookup
        self._stored = self._schema.stored(lookup.values)
        self._outcomes = lookup.outcomes % INJECTED
        self._plan, self._policies = batch.plans()
        self._steps = self._plan.steps[self._policies, needs.views, self._outcomes]
        self._lost = self._outcomes > NULL
        self._holes = lookup.holes
        self._supplied: Mask | None = None

        self.sources = np.zeros_like(self._outcomes)
        self.ages: NDArray[np.float64] | None = None
        """Of the rows that `snapshot` and `stale` used; elsewhere meaningless."""
        self.routes: NDArray[np.intp] | None = None
        self.unseen: Mask | None = None
        """The stored cells that a row's reduced model does without."""
        self.filled: Mask | None = None
        """The rows in which the last step filled a cell."""

        if (self._steps & (TRY_SNAPSHOT | TRY_STALE)).any():
            self._use_older_rows(batch, snapshot, now)
        self._holes |= self._lost[self._schema.view_of_column]
        if supplied := batch.supplied(self._schema):
            self._use_supplied(*supplied)
        if self._holes.any():
            self._use_reduced_models()
            self._take_last_step()

    def _use_older_rows(self, batch: Batch, snapshot: Snapshot | None, now: float) -> None:
        schema = self._schema
        if snapshot:
            kept, times = self._lost_rows_in(snapshot, batch.ids)
            self.ages = now - times
        else:
            kept, self.ages = self._lookup.values, np.full(self._lost.shape, np.nan)
        max_ages = self._plan.max_ages[self._policies]
        is_usable = self.ages <= np.minimum(schema.ttls, max_ages)
        from_snapshot = (self._steps & TRY_SNAPSHOT != 0) & is_usable
        self._settle(from_snapshot, SNAPSHOT)
        if (wanted := self._lost & (self._steps & TRY_STALE != 0)).any():
            in_store = np.where(self._outcomes == EXPIRED, self._lookup.ages, np.nan)
            newest = np.fmin(in_store, np.where(self.ages > schema.ttls, self.ages, np.nan))
            stale = wanted & (newest <= max_ages)
            from_snapshot |= stale & (newest != in_store)
            np.copyto(self.ages, newest, where=stale)
            self._settle(stale, STALE)
        cells = from_snapshot[schema.view_of_column]
        np.copyto(self._stored, schema.stored(kept), where=cells)
        np.copyto(self._holes, (self._stored != self._stored) & self._needs.required, where=cells)

    def _lost_rows_in(self, snapshot: Snapshot, ids: Ids) -> tuple[Values, NDArray[np.float64]]:
        """As `Snapshot.read`, without making a whole batch pay for one new customer."""
        if self._lost.all():
            return self._read(snapshot, ids)
        rows = np.flatnonzero(self._lost.any(axis=0))
        kept, times = self._schema.empty_values(len(ids[0])), np.full(self._lost.shape, np.nan)
        lost = [list(map(column.__getitem__, rows.tolist())) for column in ids]
        kept[:, rows], times[:, rows] = self._read(snapshot, lost)
        return kept, times

    def _read(self, snapshot: Snapshot, ids: Ids) -> tuple[Values, NDArray[np.float64]]:
        """The snapshot in use may be older than the last `forget`."""
        values, times = snapshot.read(self._schema, ids)
        if self._forgotten.hashes:
            times[self._forgotten.rows(self._schema, ids)] = np.nan
        return values, times

    def _use_supplied(self, values: Values, where: Mask) -> None:
        np.copyto(self._lookup.values, values, where=where)
        self._supplied = self._schema.stored(where)
        empty = (self._stored != self._stored) & self._needs.required
        np.copyto(self._holes, empty, where=self._supplied)
        self._settle(~self._schema.any_by_view(~self._supplied), REQUEST)

    def _use_reduced_models(self) -> None:
        wanted = self._lost & (self._steps & TRY_REDUCED != 0) & ~self._lost.all(axis=0)
        if self._supplied is not None:  # A reduced model would ignore what was supplied.
            wanted &= ~self._schema.any_by_view(self._supplied)
        if not self._needs.reduced_views or not wanted.any():
            return
        self.routes = np.full(wanted.shape[1], FULL_MODEL)
        for route, views in enumerate(self._needs.reduced_views, start=1):
            self.routes[(wanted == views).all(axis=0)] = route
        reduced = wanted & (self.routes != FULL_MODEL)
        self._settle(reduced, REDUCED)
        self.unseen = reduced[self._schema.view_of_column]
        np.copyto(self._stored, self._needs.medians, where=self.unseen)
        self._holes &= ~self.unseen

    def _take_last_step(self) -> None:
        outcomes = self._outcomes[self._schema.view_of_column]
        fills = self._plan.fills[self._policies, self._needs.columns, outcomes]
        np.copyto(self._stored, fills, where=self._holes)
        views = self._schema.any_by_view(self._holes)
        self.filled = np.logical_or.reduce(views)
        # An older row with a null in it is still reported as that row.
        self.sources[views & (self.sources <= REQUEST)] = FILL
        if (rejected := views & (self._steps & REJECT != 0)).any():
            self.sources[rejected] = REJECTED
            routes = FULL_MODEL if self.routes is None else self.routes
            self.routes = np.where(rejected.any(axis=0), NO_MODEL, routes)

    def _settle(self, views: Mask, source: int) -> None:
        self.sources[views] = source
        self._lost &= ~views
