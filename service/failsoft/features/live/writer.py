"""Decides what each row that was read from the store does to the live copy, and writes that."""

import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from failsoft.core.columns import Columns, Floats
from failsoft.core.outcomes import ERROR, OK
from failsoft.core.schema import Ids, Schema
from failsoft.features.live.budget import let_requests_run
from failsoft.features.live.copy import LiveCopy
from failsoft.features.live.database import NO_CONTENT, CopyDatabase, Row
from failsoft.features.live.layout import MAX_VIEWS, RowHashes
from failsoft.features.live.state import (
    CURRENT,
    DELETED,
    LOST,
    OUTDATED,
    VANISHED,
    CopyState,
    ViewState,
)
from failsoft.features.snapshot import CopiedRows
from failsoft.store.reader import Rows
from failsoft.workspace.forgotten import Forgotten

_USABLE, _ABSENT, _CORRUPT, _UNKNOWN = range(4)
"""What a read found for a row. _UNKNOWN: the store did not answer."""
_CLOCK_ERROR_SECONDS = 1
_RENEW_MS = 1000
"""Where no pass vouches for the rows, an unchanged one is written again after this long."""

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[Any]).decode
_split = msgspec.msgpack.Decoder(list[msgspec.Raw]).decode


class Observation(msgspec.Struct, frozen=True):
    """What the store gave for some ids."""

    schema: Schema
    """Its views have all the features that the copy holds."""
    ids: Ids
    rows: Rows
    at: float
    """When the read began."""
    connected_at: float
    """When its reader last connected."""
    expiries: Sequence[float | None] | None = None
    was_answering: bool = False
    """Whether a row with a failure is therefore corrupt."""
    materialized: CopiedRows | None = None
    """What failsoft itself has written to the store for these ids."""


@dataclass(frozen=True)
class CopyWriter:
    copy: LiveCopy
    database: CopyDatabase
    state: CopyState

    def apply(self, seen: Observation, forgotten: Forgotten) -> list[RowHashes]:
        """Update the copy. Returns the hashes of the ids, for each of the schema's key groups."""
        schema, count = seen.schema, len(seen.ids[0])
        rows = np.ones(seen.rows.times.shape, bool)
        if forgotten.hashes:
            rows = ~forgotten.rows(schema, seen.ids)
        changes: list[Row] = []
        all_hashes = []
        # One long commit would delay requests, so it is used only where several workers write.
        is_shared = self.state.method == "reads"
        with self.database.transaction() if is_shared else nullcontext():
            for group in schema.key_groups:
                all_hashes.append(hashes := RowHashes.of(forgotten, schema, group, seen.ids))
                for position in group.views:
                    if schema.views[position].table in self.state.views:
                        wanted = np.arange(count)[rows[position]].tolist()
                        changes += self._changes(seen, position, hashes, wanted)
            let_requests_run()
            self.database.write(changes)
        return all_hashes

    def mark_vanished(self, keys: list[int], unless_seen_after: float) -> None:
        """Record that the store no longer has these rows."""
        views = {view.number: view for view in self.state.views.values()}
        with self.database.transaction():
            held = (it for it in self._held(keys).values() if it.seen < unless_seen_after * 1000)
            gone = (_without_row(row, views[row.key % MAX_VIEWS]) for row in held)
            self.database.write([row for row in gone if row])

    def _held(self, keys: list[int]) -> dict[int, Row]:
        """By position among the keys."""
        let_requests_run()
        entries, contents = self.database.find(keys)
        let_requests_run()
        return {
            entry[0]: Row(keys[entry[0]], bytes(content), *entry[1:])
            for entry, content in zip(entries, _split(contents), strict=True)
        }

    def _changes(
        self, seen: Observation, position: int, hashes: RowHashes, wanted: list[int]
    ) -> Iterator[Row]:
        """The rows of one view that must be written."""
        table = seen.schema.views[position].table
        view, at = self.state.views[table], int(seen.at * 1000)
        keys = (hashes.prefixes | view.number).tolist()
        held = self._materialized(seen, position, hashes, keys) | self._held(keys)
        times = seen.rows.times[position]
        contents = self._contents(seen.schema, position, hashes, times, seen.rows.values)
        findings = _findings(seen, position)
        view.newest = float(times.max(initial=view.newest, where=findings == _USABLE))
        doubtful_before = self.state.doubtful_before(seen.connected_at)
        follows_reads = self.state.method == "reads"
        renew_before = at - _RENEW_MS if follows_reads else 0
        found, expiries = findings.tolist(), seen.expiries or [None] * len(keys)
        let_requests_run()
        for row in wanted:
            before, after = held.get(row), None
            if follows_reads and before and before.seen > at:  # Another worker has read it since.
                continue
            if found[row] == _USABLE:
                expires = expiries[row]
                after = Row(
                    keys[row], contents[row], at, CURRENT, int(expires) if expires else None
                )
                if before and before.content != after.content:
                    after = _with_other_row(before, after, view, doubtful_before)
                elif before and before.state == CURRENT and before.expires == after.expires:
                    after = after if before.seen < renew_before else None
            elif before and found[row] == _ABSENT:
                after = _without_row(before, view)
            elif before and found[row] == _CORRUPT and before.state == CURRENT:
                after = before._replace(seen=_known_at(before, view), state=LOST)
            if after:
                yield after._replace(parts=hashes.parts[row]) if hashes.parts else after

    def _materialized(
        self, seen: Observation, position: int, hashes: RowHashes, keys: list[int]
    ) -> dict[int, Row]:
        """The materialized rows that are newer than the store's, as if the copy held them."""
        if (own := seen.materialized) is None:
            return {}
        times, known = own.times[position], own.seen[position]
        contents = self._contents(seen.schema, position, hashes, times, own.values)
        rows = np.flatnonzero((times > seen.rows.times[position]) & ~np.isnan(known)).tolist()
        return {row: Row(keys[row], contents[row], int(known[row] * 1000), LOST) for row in rows}

    def _contents(
        self, schema: Schema, position: int, hashes: RowHashes, times: Floats, values: Columns
    ) -> list[bytes]:
        view = schema.views[position]
        columns = [schema.column_index[feature.name] for feature in view.features]
        in_order = sorted(zip(self.copy.layout.columns_of(view), columns, strict=True))
        cells = [values.cells(column).tolist() for _, column in in_order]
        checks = (hashes.checks ^ self.copy.salts[view.table]).tolist()
        return list(map(_encode, zip(checks, times.tolist(), *cells, strict=True)))


def _findings(seen: Observation, position: int) -> NDArray[np.int64]:
    """What the read says about each row of one view. Shape (n_rows,)."""
    schema, rows = seen.schema, seen.rows
    findings = np.where(np.isnan(rows.times[position]), _ABSENT, _USABLE)
    if rows.failures is not None:
        findings[rows.failures[position] != OK] = _UNKNOWN
        findings[(rows.failures[position] == ERROR) & seen.was_answering] = _CORRUPT
    if schema.has_model:
        is_infinite = np.isinf(rows.values.numbers[schema.view_of_column == position]).any(axis=0)
        findings[is_infinite] = _CORRUPT
    return findings


def _known_at(row: Row, view: ViewState) -> int:
    """When a copied row was last known to be the store's current one, in ms."""
    return max(row.seen, int(view.current_at * 1000)) if row.state == CURRENT else row.seen


def _with_other_row(before: Row, new: Row, view: ViewState, doubtful_before: float) -> Row | None:
    """Take the store's row, unless the store has gone back in time."""
    held, given = _decode(before.content), _decode(new.content)
    if held[:1] != given[:1] or held[1] <= given[1]:  # It was deleted, or is not newer.
        return new
    checksum, known_at = zlib.crc32(new.content), _known_at(before, view)
    if (before.store_seen or known_at) < doubtful_before * 1000:
        return Row(new.key, before.content, known_at, OUTDATED, new.expires, checksum, new.seen)
    return None if before.store_checksum == checksum else new


def _without_row(before: Row, view: ViewState) -> Row | None:
    """What becomes of a row that the store does not have. None if nothing changes."""
    now = time.time()
    if before.expires and before.expires <= now + _CLOCK_ERROR_SECONDS:
        return Row(before.key, NO_CONTENT, int(now * 1000), DELETED)
    if before.state in (CURRENT, OUTDATED):
        return Row(before.key, before.content, _known_at(before, view), VANISHED, before.expires)
    return None
