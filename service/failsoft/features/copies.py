"""The workspace's snapshot and the live copy, read as one."""

import math
import time
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from failsoft.core.columns import Floats
from failsoft.core.outcomes import Mask
from failsoft.core.schema import Ids, Schema, View
from failsoft.features.fallback import OlderRows
from failsoft.features.live.copy import LiveCopy
from failsoft.features.live.state import CURRENT, LOST, OUTDATED, VANISHED
from failsoft.features.snapshot import CopiedRows, Snapshot
from failsoft.workspace.forgotten import Forgotten


@dataclass(frozen=True, eq=False)
class Copies:
    schema: Schema
    snapshot: Snapshot | None
    live: LiveCopy | None
    forgotten: Forgotten
    is_materialized: bool
    """Whether failsoft wrote the snapshot's rows to the store, which has therefore held them."""

    def older_rows(self, ids: Ids, now: float, wanted: Mask) -> OlderRows | None:
        """The copied rows for the fallback. `now` is the clock that ages are measured by."""
        if (rows := self._read(ids, wanted, self.snapshot)) is None:
            return None
        ages = now - rows.times
        lags = np.where(np.isnan(rows.seen), ages, time.time() - rows.seen)
        return OlderRows(rows.values, ages, lags)

    def outdated(self, ids: Ids, times: Floats, connected_at: float) -> Mask | None:
        """Where the store gave an older row than it held before a restart. None if nowhere.

        Args:
            ids: The ids that were read.
            times: The event times that the store gave. Shape (n_views, n_rows).
            connected_at: When the reader last connected.
        """
        newest, doubtful_before = self._newest_materialized, connected_at
        if live := self.live:
            if not live.may_be_ahead(connected_at):
                return None
            doubtful_before = live.state.doubtful_before(connected_at)
            newest = np.maximum(newest, [[live.view(it.table).newest] for it in self.schema.views])
        if not (is_old := times < newest).any():
            return None
        held = self._read(ids, is_old, self.snapshot if self.is_materialized else None)
        if held is None:
            return None
        outdated = (times < held.times) & (held.seen < doubtful_before)
        return outdated if outdated.any() else None

    def rows(self, view: View) -> int:
        """How many rows of a view the larger of the two copies has."""
        in_live = self.live.count(view.table, CURRENT, VANISHED, LOST, OUTDATED) if self.live else 0
        return max(in_live, self.snapshot.header.rows.get(view.name, 0) if self.snapshot else 0)

    def newest(self, view: View) -> float | None:
        """The latest event time among a view's rows."""
        in_file = self.snapshot.header.newest.get(view.name, 0) if self.snapshot else 0
        return max(in_file, self.live.view(view.table).newest if self.live else 0) or None

    def lag(self, view: View, now: float) -> float | None:
        """Seconds since all of a view's rows were last known to match the store.

        If they never were, it is the age of the snapshot's newest row.
        """
        header = self.snapshot.header if self.snapshot else None
        current_at = self.live.view(view.table).current_at if self.live else 0
        if known_at := max(current_at, header.seen.get(view.name, 0) if header else 0):
            return time.time() - known_at
        return now - header.newest[view.name] if header and view.name in header.newest else None

    def _read(self, ids: Ids, wanted: Mask, snapshot: Snapshot | None) -> CopiedRows | None:
        """Reads only the rows with a wanted view, so that one new id does not slow a batch."""
        is_wanted = wanted.any(axis=0)
        if not (is_all := is_wanted.all()):
            positions = np.flatnonzero(is_wanted).tolist()
            ids = [list(map(column.__getitem__, positions)) for column in ids]
        if (rows := self._newer_of_both(ids, snapshot)) is None:
            return None
        times = self.forgotten.without(self.schema, ids, rows.times)
        if is_all:
            return CopiedRows(rows.values, times, rows.seen)
        dates = np.full((2, *wanted.shape), np.nan)
        dates[:, :, is_wanted] = times, rows.seen
        return CopiedRows(rows.values.take(is_wanted.cumsum() - 1), *dates)

    def _newer_of_both(self, ids: Ids, snapshot: Snapshot | None) -> CopiedRows | None:
        if snapshot and self.live:
            views = [self.live.view(view.table) for view in self.schema.views]
            if all(view.same_as_file == snapshot.header.written for view in views):
                file = snapshot.read(self.schema, ids)
                seen = np.fmax(file.seen, [[view.current_at] for view in views])
                return CopiedRows(file.values, file.times, seen)
        live = self.live.read(self.schema, ids, self.forgotten) if self.live else None
        if snapshot is None or (live and live.seen.min() > snapshot.header.written):
            return live
        file = snapshot.read(self.schema, ids)
        if live is None:
            return file
        known_at = np.where(np.isnan(file.seen), file.times, file.seen)
        from_file = np.isnan(live.seen) | (known_at > live.seen) & ~(file.times < live.times)
        return CopiedRows(
            live.values.replace_where(from_file[self.schema.view_of_column], file.values),
            np.where(from_file, file.times, live.times),
            np.where(from_file, file.seen, live.seen),
        )

    @cached_property
    def _newest_materialized(self) -> Floats:
        """Shape (n_views, 1)."""
        newest = self.snapshot.header.newest if self.snapshot and self.is_materialized else {}
        return np.array([[newest.get(view.name, -math.inf)] for view in self.schema.views])
