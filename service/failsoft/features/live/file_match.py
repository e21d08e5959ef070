"""Finds the views whose rows in the store are exactly those of the snapshot file.

That is usual between two materializations. The file is about ten times as quick to read as the
live copy, so requests then read the file, and take only the lag from the copy.
"""

from collections import Counter

import numpy as np

from failsoft.core.columns import Columns
from failsoft.core.outcomes import Mask
from failsoft.core.schema import Ids, Schema
from failsoft.features.live.state import CURRENT, LOST, OUTDATED, VANISHED, CopyState
from failsoft.features.snapshot import Snapshot
from failsoft.store.reader import Rows
from failsoft.workspace.forgotten import Forgotten

_TIME_ERROR_SECONDS = 1e-3


class FileMatch:
    """Keeps `ViewState.same_as_file` true, from the start of one pass until the next."""

    def __init__(self, state: CopyState, snapshot: Snapshot | None) -> None:
        self._state, self._snapshot = state, snapshot
        self._written = snapshot.header.written if snapshot else None
        self._candidates = set(state.views) if snapshot else set()
        """The views in which no row has differed."""

    def is_for(self, snapshot: Snapshot | None) -> bool:
        return snapshot is self._snapshot

    def compare(self, schema: Schema, ids: Ids, rows: Rows, forgotten: Forgotten) -> None:
        """Take note of rows that were read from the store."""
        names = [view.name for view in schema.views]
        same = np.zeros(len(names), bool)
        if self._snapshot and not self._candidates.isdisjoint(names):
            file, times = (
                self._snapshot.read(schema, ids),
                forgotten.without(schema, ids, rows.times),
            )
            is_equal = np.abs(times - file.times) < _TIME_ERROR_SECONDS
            is_equal &= ~schema.any_by_view(_differing_cells(rows.values, file.values))
            same = (is_equal | np.isnan(times) & np.isnan(file.times)).all(axis=1)
        for name, is_same in zip(names, same, strict=True):
            if not is_same:
                self._candidates.discard(name)
            if not is_same or self._state.views[name].same_as_file != self._written:
                self._state.views[name].same_as_file = None

    def end_pass(self, counts: Counter[tuple[int, int]]) -> None:
        """Every row of the store has been compared. The file must have no others."""
        for name, view in self._state.views.items():
            view.same_as_file = None
            has_others = any(counts[view.number, state] for state in (VANISHED, LOST, OUTDATED))
            if self._snapshot and name in self._candidates and not has_others:
                header = self._snapshot.header
                in_file = [header.rows[it.name] for it in header.schema.views if it.table == name]
                if set(in_file) == {counts[view.number, CURRENT]}:
                    view.same_as_file = header.written


def _differing_cells(one: Columns, other: Columns) -> Mask:
    differs = [one.cells(column) != other.cells(column) for column in range(len(one.features))]
    return np.asarray(np.array(differs) & ~(one.missing() & other.missing()))
