"""Ids in, feature values out, with the lookup and the source of each view."""

import time
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, partial

import msgspec
import numpy as np

from failsoft.chaos.registry import FaultRegistry
from failsoft.core.columns import Columns, Floats
from failsoft.core.outcomes import Mask
from failsoft.core.schema import Ids, Schema
from failsoft.features.batch import Batch
from failsoft.features.fallback import Fallback, OlderRows, Requirements, apply_fallback
from failsoft.features.lookup import apply_row_fault, classify, is_all_ok
from failsoft.features.provenance import Provenance, ProvenanceCache
from failsoft.features.snapshot import Snapshot
from failsoft.store.reader import Reader, Rows
from failsoft.workspace.forgotten import Forgotten


class Resolved(msgspec.Struct, frozen=True):
    values: Columns
    """The columns of `Schema.columns`."""
    provenance: list[Provenance]
    """One for each row."""
    times: Floats
    """The event times that the store gave. Shape (n_views, n_rows)."""
    fallback: Fallback | None = None
    """None if all values came from the store."""


@dataclass(frozen=True, eq=False)
class FeatureResolver:
    schema: Schema
    reader: Reader
    snapshot: Snapshot | None = None
    forgotten: Forgotten | None = None
    owns_store: bool = False
    """Whether forgotten ids are hidden in the store too, and not only in the snapshot."""
    chaos: FaultRegistry | None = None
    as_of: datetime | None = None

    def now(self) -> float:
        """The clock that ages are measured by, in seconds since 1970."""
        return self.as_of.timestamp() if self.as_of else time.time()

    async def resolve(self, batch: Batch, needs: Requirements, arrived: float) -> Resolved:
        """Read the store, and apply each request's policy to the empty lookups.

        Args:
            batch: The requests, with their ids, policies and supplied values.
            needs: Which features may be null, and which views may be left out.
            arrived: When the oldest request began to wait, by `time.monotonic`.

        Returns:
            A value for every feature and row. A failure of the store raises nothing.
        """
        schema, count = self.schema, len(batch.ids[0])
        rows = await self.reader.read(batch.ids, arrived)
        if self.owns_store:
            rows = Rows(rows.values, self._without_forgotten(rows.times, batch.ids), rows.failures)
        now = self.now()
        faults = self.chaos.row_faults(schema) if self.chaos else ()
        if not faults and not batch.has_extras and is_all_ok(schema, rows, now):
            return Resolved(rows.values, [self._provenance.healthy] * count, rows.times)
        lookup = classify(schema, needs.required, rows, now)
        for fault in faults:
            lookup = apply_row_fault(lookup, fault, batch.ids, slice(None))
        for request, own in batch.with_rows() if batch.has_extras else ():
            for fault in request.faults:
                lookup = apply_row_fault(lookup, fault, request.ids, own)
        if not batch.has_extras and not lookup.outcomes.any():
            return Resolved(rows.values, [self._provenance.healthy] * count, rows.times)
        read_snapshot = partial(self._read_snapshot, batch.ids, now)
        fallback = apply_fallback(schema, needs, batch, lookup, read_snapshot)
        provenance = self._provenance.of(lookup.outcomes, fallback)
        return Resolved(fallback.values, provenance, rows.times, fallback)

    def _read_snapshot(self, ids: Ids, now: float, lost: Mask) -> OlderRows | None:
        """Reads only the rows with a lost view, so that one new customer does not slow a batch."""
        if self.snapshot is None:
            return None
        is_wanted = lost.any(axis=0)
        if not (is_all := is_wanted.all()):
            positions = np.flatnonzero(is_wanted).tolist()
            ids = [list(map(column.__getitem__, positions)) for column in ids]
        rows = self.snapshot.read(self.schema, ids)
        ages = now - self._without_forgotten(rows.times, ids)
        lags = np.where(np.isnan(rows.seen), ages, time.time() - rows.seen)
        if is_all:
            return OlderRows(rows.values, ages, lags)
        dates = np.full((2, *lost.shape), np.nan)
        dates[:, :, is_wanted] = ages, lags
        return OlderRows(rows.values.take(is_wanted.cumsum() - 1), *dates)

    def _without_forgotten(self, times: Floats, ids: Ids) -> Floats:
        """A restored store, or a snapshot that could not be reloaded, may still hold them."""
        if not self.forgotten or not self.forgotten.hashes:
            return times
        return np.where(self.forgotten.rows(self.schema, ids), np.nan, times)

    @cached_property
    def _provenance(self) -> ProvenanceCache:
        return ProvenanceCache([view.name for view in self.schema.views])
