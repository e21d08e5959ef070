"""Ids in, feature values out, with the lookup and the source of each view."""

import time
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property, partial

import msgspec

from failsoft.chaos.registry import FaultRegistry
from failsoft.core.columns import Columns, Floats
from failsoft.core.outcomes import Mask
from failsoft.core.schema import Ids, Schema
from failsoft.features.batch import Batch
from failsoft.features.copies import Copies
from failsoft.features.fallback import Fallback, Requirements, apply_fallback
from failsoft.features.live.copy import LiveCopy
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
    now: float = 0
    """The clock that the fallback's ages were measured by."""


@dataclass(frozen=True, eq=False)
class FeatureResolver:
    schema: Schema
    reader: Reader
    snapshot: Snapshot | None = None
    forgotten: Forgotten = field(default_factory=Forgotten)
    owns_store: bool = False
    """Whether forgotten ids are hidden in the store too, and not only in the snapshot."""
    chaos: FaultRegistry | None = None
    as_of: datetime | None = None
    copy: LiveCopy | None = None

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
        rows, outdated = await self._read(batch.ids, arrived)
        now = self.now()
        faults = self.chaos.row_faults(schema) if self.chaos else ()
        if not (faults or batch.has_extras) and outdated is None and is_all_ok(schema, rows, now):
            return Resolved(rows.values, [self._provenance.healthy] * count, rows.times)
        lookup = classify(schema, needs.required, rows, now, outdated)
        for fault in faults:
            lookup = apply_row_fault(lookup, fault, batch.ids, slice(None))
        for request, own in batch.with_rows() if batch.has_extras else ():
            for fault in request.faults:
                lookup = apply_row_fault(lookup, fault, request.ids, own)
        if not batch.has_extras and not lookup.outcomes.any():
            return Resolved(rows.values, [self._provenance.healthy] * count, rows.times)
        read_snapshot = partial(self.copies.older_rows, batch.ids, now)
        fallback = apply_fallback(schema, needs, batch, lookup, read_snapshot)
        provenance = self._provenance.of(lookup.outcomes, fallback)
        return Resolved(fallback.values, provenance, rows.times, fallback, now)

    async def _read(self, ids: Ids, arrived: float) -> tuple[Rows, Mask | None]:
        """The store's rows, and which of them are outdated."""
        reader, copy = self.reader, self.copy
        if copy and copy.state.method == "reads":
            rows = await self._read_and_offer(copy, ids, arrived)
        else:
            rows = await reader.read(ids, arrived)
        if self.owns_store and self.forgotten.hashes:
            times = self.forgotten.without(self.schema, ids, rows.times)
            rows = Rows(rows.values, times, rows.failures)
        if copy or (self.owns_store and self.snapshot):
            return rows, self.copies.outdated(ids, rows.times, reader.connected_at)
        return rows, None

    async def _read_and_offer(self, copy: LiveCopy, ids: Ids, arrived: float) -> Rows:
        """The copy needs whole rows, also where a request asks for only some features."""
        (whole, reader), began = self._whole_views, time.time()
        rows = await reader.read(ids, arrived)
        copy.offer(whole, ids, rows, began)
        if whole is self.schema:
            return rows
        own = [whole.column_index[feature.name] for feature in self.schema.stored_columns]
        return Rows(rows.values.select(own), rows.times, rows.failures)

    @cached_property
    def _whole_views(self) -> tuple[Schema, Reader]:
        assert self.copy
        whole = self.copy.layout.with_whole_views(self.schema)
        return whole, self.reader if whole is self.schema else self.reader.for_schema(whole)

    @cached_property
    def copies(self) -> Copies:
        return Copies(self.schema, self.snapshot, self.copy, self.forgotten, self.owns_store)

    @cached_property
    def _provenance(self) -> ProvenanceCache:
        return ProvenanceCache([view.name for view in self.schema.views])
