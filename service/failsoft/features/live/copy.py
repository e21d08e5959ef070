"""The live copy as requests see it. Reading never fails: a copy that is unusable has no rows."""

import sqlite3
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from feast.repo_config import RepoConfig

from failsoft.core.columns import Cells, Columns
from failsoft.core.schema import Ids, Schema
from failsoft.features.live.database import CopyDatabase
from failsoft.features.live.layout import Layout, RowHashes
from failsoft.features.live.state import DELETED, OUTDATED, CopyState, ViewState
from failsoft.features.snapshot import CopiedRows
from failsoft.store.reader import Rows
from failsoft.workspace.forgotten import Forgotten

_MOST_QUEUED_CELLS = 100_000
_WAIT_SECONDS = 0.02
_ERRORS = (sqlite3.Error, OSError, msgspec.DecodeError, LookupError, TypeError, ValueError)
"""The last three come from a damaged row that is still MessagePack."""
_DISTRUST_SECONDS = 1
_decode_contents = msgspec.msgpack.Decoder(list[list[Any]]).decode


class Read(NamedTuple):
    """Rows that a request read from the store."""

    schema: Schema
    ids: Ids
    rows: Rows
    at: float


class LiveCopy:
    def __init__(
        self,
        config: RepoConfig,
        layout: Layout,
        identity: int,
        hash_key: int,
        files: Callable[[], Iterable[Path]],
    ) -> None:
        """`files` lists where it may be. The other arguments are as in `CopyState`."""
        self.config, self.layout, self.identity, self.hash_key = config, layout, identity, hash_key
        self.state = CopyState(identity)
        """As of the last `refresh`, and with only the views that are as the layout has them."""
        self.counts: Counter[tuple[int, int]] = Counter()
        self.reads: deque[Read] = deque()
        """What `offer` has queued for the follower."""
        self.error: str | None = None
        """Why this worker's follower cannot write the copy, if it cannot."""
        self.read_failed_at = 0.0
        self._files = files
        self._database: CopyDatabase | None = None
        self._queued_cells = 0
        self._matched_at = 0.0
        """When all rows last matched the store, or 0 if some are known not to."""

    @property
    def is_complete(self) -> bool:
        """Whether each view has had a full pass, so that an id it lacks was not in the store."""
        is_readable = time.time() - self.read_failed_at > _DISTRUST_SECONDS
        is_open = self._database is not None  # A reload closes it while requests still use it.
        return is_open and is_readable and all(self.view(it).current_at for it in self.layout.views)

    @property
    def size(self) -> int:
        """In bytes, as of the last `refresh`."""
        return self._database.size if self._database else 0

    def view(self, table: str) -> ViewState:
        return self.state.views.get(table) or ViewState(-1, 0)

    def count(self, table: str, *states: int) -> int:
        return sum(self.counts[self.view(table).number, state] for state in states)

    @cached_property
    def salts(self) -> dict[str, int]:
        """Mixed into each view's checks, so that rows of another store or shape never match."""
        return {name: each ^ self.identity for name, each in self.layout.fingerprints.items()}

    def refresh(self) -> None:
        """Read what the follower has last saved about the copy."""
        state = None
        with suppress(*_ERRORS):
            state = self._own_state()
        if state is None:
            self.close()
            state = CopyState(self.identity)
        self.state = state
        self._matched_at = min(
            0 if self.count(name, OUTDATED) else self.view(name).current_at
            for name in self.layout.views
        )

    def state_in(self, database: CopyDatabase) -> CopyState | None:
        """The file's state, with only the views that fit the layout. None if it is another's."""
        if (state := database.load_state()) is None or state.identity != self.identity:
            return None
        fingerprints = self.layout.fingerprints
        state.views = {
            name: each
            for name, each in state.views.items()
            if each.fingerprint == fingerprints.get(name)
        }
        return state

    def close(self) -> None:
        if self._database:
            self._database.close()
        self._database, self.counts = None, Counter()

    def may_be_ahead(self, connected_at: float) -> bool:
        """Whether the store may have gone back in time, behind some row that was seen in it."""
        return self._matched_at < self.state.doubtful_before(connected_at)

    def offer(self, schema: Schema, ids: Ids, rows: Rows, at: float) -> None:
        """Queue rows to be copied. While the follower is behind, they are dropped."""
        if not self.reads:
            self._queued_cells = 0
        if self._queued_cells < _MOST_QUEUED_CELLS:
            self._queued_cells += rows.values.numbers.size
            self.reads.append(Read(schema, ids, rows, at))

    def read(self, schema: Schema, ids: Ids, forgotten: Forgotten) -> CopiedRows | None:
        """The rows with these ids. A deleted row has a `seen` and no event time."""
        if not self._database or not self.state.views:
            return None
        try:
            return self._read(self._database, schema, ids, forgotten)
        except _ERRORS:
            self.read_failed_at = time.time()
            return None

    def _own_state(self) -> CopyState | None:
        for database in self._candidates():
            if state := self.state_in(database):
                self.counts = database.counts()
                return state
        return None

    def _candidates(self) -> Iterator[CopyDatabase]:
        if self._database and not self._database.is_replaced():
            yield self._database
        for file in self._files():
            self.close()
            self._database = CopyDatabase.open(file, writable=False, wait_seconds=_WAIT_SECONDS)
            yield self._database

    def _read(
        self, database: CopyDatabase, schema: Schema, ids: Ids, forgotten: Forgotten
    ) -> CopiedRows:
        count = len(ids[0])
        times, seen = np.full((2, len(schema.views), count), np.nan)
        columns: list[tuple[int, Cells]] = []
        for group in schema.key_groups:
            hashes = RowHashes.of(forgotten, schema, group, ids)
            for position in group.views:
                view = schema.views[position]
                if (state := self.state.views.get(view.table)) is None:
                    continue
                found = database.find((hashes.prefixes | state.number).tolist())
                checks = (hashes.checks ^ self.salts[view.table]).tolist()
                width = 2 + len(self.layout.views[view.table].features)
                rows: list[list[Any]] = [[None] * width] * count
                known: list[float | None] = [None] * count
                contents = _decode_contents(found.contents)
                for (row, at, kind, *_), content in zip(found.entries, contents, strict=False):
                    if kind == DELETED or content[0] == checks[row]:
                        known[row] = max(at / 1000, state.current_at if kind <= DELETED else 0)
                        rows[row] = content or rows[row]
                _, times[position], *cells = zip(*rows, strict=True)
                seen[position] = known
                for feature, place in zip(view.features, self.layout.columns_of(view), strict=True):
                    columns.append((schema.column_index[feature.name], cells[place]))
        values = Columns.empty(schema.stored_columns, count).with_cells(columns)
        return CopiedRows(values, times, seen)
