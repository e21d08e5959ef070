"""The local copy of the store's rows: one memory-mapped Arrow file.

Rows are sorted by a 128-bit hash of their key, and the file holds no ids. Each view has a column
of event times, NaN where it has no row, and one column per feature. From format 2 on, it may also
have a column of the times at which its rows were seen in the online store.
"""

import time
import zlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import mmh3
import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from failsoft.core.cells import cells_of, seconds_of
from failsoft.core.columns import Columns, Floats
from failsoft.core.ids import row_labels
from failsoft.core.schema import Feature, Id, Ids, Schema, View
from failsoft.errors import SnapshotError
from failsoft.files.atomic import replacing
from failsoft.files.formats import check_format

FORMAT = 2
EVENT_TIME = Feature("event_timestamp", "timestamp")
SEEN = "failsoft:seen"
"""A frame's column for `CopiedRows.seen`."""
_HASH_COLUMNS = ("hash_high", "hash_low")
_ARROW_TYPES = {"int64": pa.int64()}


class CopiedRows(msgspec.Struct, frozen=True):
    """What a copy of the store holds for some ids."""

    values: Columns
    """The columns of `Schema.stored_columns`."""
    times: Floats
    """Event times. Where one is NaN there is no row: ignore its values. Shape (n_views, n_rows)."""
    seen: Floats
    """When each row was last known to be the store's current one, by the wall clock, or NaN."""


class Header(msgspec.Struct, frozen=True):
    format: int
    schema: Schema
    written: float
    """Seconds since 1970, by the wall clock."""
    rows: dict[str, int]
    """By view."""
    newest: dict[str, float]
    """The latest event time of each view that has rows, in seconds since 1970."""
    checksum: int
    seen: dict[str, float] = {}
    """The latest time at which a row of each view was seen in the online store."""
    accepts_losses: bool = False
    """Whether the rows that the store had lost by then are to count as deleted."""


class Snapshot:
    def __init__(self, path: Path, *, shown_as: Path | None = None, mapped: bool = True) -> None:
        """Open and verify the file, or raise `SnapshotError`.

        Args:
            path: The file.
            shown_as: Its name in errors, if it is a copy.
            mapped: False reads it into memory, so that it may be overwritten while in use.
        """
        self._name = shown_as or path
        try:
            with (pa.memory_map if mapped else pa.OSFile)(str(path)) as file:
                self.size: int = file.size()
                self._table = pa.ipc.open_file(file).get_batch(0)
            header = self._table.schema.metadata[b"failsoft"]
            check_format(self._name, msgspec.json.decode(header)["format"], FORMAT, SnapshotError)
            self.header = msgspec.json.decode(header, type=Header)
            if self.header.checksum != _checksum(self._table):
                raise ValueError("its checksum is wrong")
        except (OSError, ValueError, KeyError, TypeError, pa.ArrowException) as cause:
            raise SnapshotError(
                f"{self._name} is damaged: {cause}. Run `failsoft snapshot` to write it again."
            ) from cause
        self._columns = {
            name: column.to_numpy() if column.type in (pa.float64(), pa.uint64()) else column
            for name, column in zip(self._table.schema.names, self._table.columns, strict=True)
        }

    def check_fits(self, schema: Schema) -> None:
        """Raise unless it holds every view of the schema, with the same keys and features."""
        user = "the model" if schema.has_model else "the service"
        for view in schema.views:
            if view.name not in self.header.rows or not self._holder(schema, view):
                raise SnapshotError(
                    f"{self._name} does not hold {view.name} as {user} needs it. "
                    "Run `failsoft snapshot` to write it again."
                )

    def rows_since(self, view: str, seconds: float) -> int:
        """How many of a view's rows have that event time, or a later one."""
        return int((self._columns[view] >= seconds).sum()) if view in self.header.rows else 0

    def read(self, schema: Schema, ids: Ids) -> CopiedRows:
        count = len(ids[0])
        values = Columns.empty(schema.stored_columns, count)
        times, seen = np.full((2, len(schema.views), count), np.nan)
        cells = []
        for keys, positions in schema.key_groups if self._table.num_rows else ():
            searched = {}
            for position in positions:
                view = schema.views[position]
                if (held := self._holder(schema, view)) is None:
                    continue
                if (names := (held.keys, held.join_keys)) not in searched:
                    own = [ids[keys[view.join_keys.index(name)]] for name in held.join_keys]
                    searched[names] = self._find(_hashes(held.keys, own, count))
                places, found = searched[names]
                np.copyto(times[position], self._columns[held.name][places], where=found)
                if held.name in self.header.seen:
                    np.copyto(seen[position], self._columns[_seen_name(held)][places], where=found)
                for feature in view.features:
                    own = self._take(_column_name(held, feature), places)
                    cells.append((schema.column_index[feature.name], own))
        return CopiedRows(values.with_cells(cells), times, seen)

    def sample(self, schema: Schema, count: int = 256) -> Columns | None:
        """Some rows of each view, side by side. None unless it has rows of every view."""
        cells = []
        for view in schema.views:
            if (held := self._holder(schema, view)) is None or not self.header.rows[held.name]:
                return None
            places = np.resize(np.flatnonzero(np.isfinite(self._columns[held.name]))[:count], count)
            cells += [self._take(_column_name(held, feature), places) for feature in view.features]
        return Columns.empty(schema.stored_columns, count).with_cells(enumerate(cells))

    def _holder(self, schema: Schema, view: View) -> View | None:
        """The file's view that has these rows, perhaps under another alias. None if it has none."""
        wanted = _contents(schema, view)
        holders = [it for it, held in self._by_table.get(view.table, ()) if wanted <= held]
        return max(
            holders,
            key=lambda it: (self.header.rows[it.name] > 0, it.name == view.name),
            default=None,
        )

    @cached_property
    def _by_table(self) -> dict[str, list[tuple[View, set[object]]]]:
        views: dict[str, list[tuple[View, set[object]]]] = {}
        for view in self.header.schema.views:
            views.setdefault(view.table, []).append((view, _contents(self.header.schema, view)))
        return views

    def _find(self, hashes: NDArray[np.uint64]) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        high, low = (self._columns[name] for name in _HASH_COLUMNS)
        places = high[:-1].searchsorted(hashes[0])  # Without the last, every place is a row.
        return places, (high[places] == hashes[0]) & (low[places] == hashes[1])

    def _take(self, name: str, places: NDArray[np.intp]) -> Any:
        column = self._columns[name]
        return column[places] if isinstance(column, np.ndarray) else column.take(places).to_pylist()


def write_snapshot(
    path: Path, schema: Schema, frames: Mapping[str, pd.DataFrame], *, accepts_losses: bool = False
) -> Header:
    """Replace the snapshot.

    Each view's frame has one row per entity: the view's `keys`, its features by `name`,
    `EVENT_TIME`, and perhaps `SEEN`. A model's row with an infinite value is left out, as a lookup
    would refuse it.
    """
    hashes = {}
    for view in schema.views:
        frame = frames[view.name]
        hashes[view.name] = _hashes(
            view.keys, [frame[key].tolist() for key in view.keys], len(frame)
        )
    every = np.concatenate(list(hashes.values()), axis=1)
    high, first = np.unique(every[0], return_index=True)
    columns = dict(zip(_HASH_COLUMNS, map(pa.array, (high, every[1][first])), strict=True))
    rows, newest, seen = {}, {}, {}
    for view in schema.views:
        frame = frames[view.name]
        places = high.searchsorted(hashes[view.name][0])
        times = _spread(seconds_of(frame[EVENT_TIME.name]), places, len(high))
        for feature in view.features:
            cells = _spread(cells_of(feature, frame[feature.name]), places, len(high))
            if schema.has_model or not feature.type.startswith("float"):
                infinite = (cells == np.inf) | (cells == -np.inf)
                times[infinite] = cells[infinite] = np.nan
            kind = pa.large_string() if feature.is_text else _ARROW_TYPES.get(feature.type)
            columns[_column_name(view, feature)] = pa.array(cells, kind, from_pandas=bool(kind))
        columns[view.name] = pa.array(times)
        rows[view.name] = int(np.isfinite(times).sum())
        if rows[view.name]:
            newest[view.name] = float(np.nanmax(times))
        if SEEN in frame and frame[SEEN].notna().any():
            seen[view.name] = float(frame[SEEN].max())
            columns[_seen_name(view)] = pa.array(
                _spread(frame[SEEN].to_numpy(float), places, len(high))
            )
    table = pa.record_batch(columns)
    header = Header(
        FORMAT, schema, time.time(), rows, newest, _checksum(table), seen, accepts_losses
    )
    table = table.replace_schema_metadata({"failsoft": msgspec.json.encode(header)})
    with replacing(path) as draft, pa.ipc.new_file(str(draft), table.schema) as writer:
        writer.write_batch(table)
    return header


def _hashes(names: Sequence[str], ids: Sequence[Sequence[Id]], count: int) -> NDArray[np.uint64]:
    """The high and the low half of each row's hash. Shape (2, n_rows)."""
    seed = mmh3.hash(" ".join(names), signed=False)
    digests = [mmh3.mmh3_x64_128_digest(label, seed) for label in row_labels(ids, count)]
    return np.frombuffer(b"".join(digests), dtype="<u8").reshape(-1, 2).T


def _spread(cells: NDArray[Any], places: NDArray[np.intp], size: int) -> NDArray[Any]:
    spread = np.full(size, np.nan, dtype=cells.dtype)
    spread[places] = cells
    return spread


def _column_name(view: View, feature: Feature) -> str:
    return f"{view.name}:{feature.feast_name}"


def _seen_name(view: View) -> str:
    return f"{view.name}:{SEEN}"


def _contents(schema: Schema, view: View) -> set[object]:
    """What a view's rows must have been written with, to be read as `schema` describes them."""
    types = {key.name: key.type for key in schema.keys}
    keys = zip(view.join_keys, map(types.__getitem__, view.keys), strict=True)
    identity = (view.feast_name, view.version, frozenset(keys))
    return {identity, *((feature.feast_name, feature.type) for feature in view.features)}


def _checksum(table: pa.RecordBatch) -> int:
    checksum = 0
    for column in table.columns:
        for content in _contents_of(column):
            checksum = zlib.crc32(content, checksum)
    return checksum


def _contents_of(column: pa.Array) -> Iterable[memoryview]:
    """A column's bytes, without the padding that differs between memory and file."""
    column.validate()
    validity, *buffers = column.buffers()
    if column.null_count:
        yield memoryview(validity)[: len(column) // 8]
    if len(column):
        yield memoryview(buffers[0])[: len(column) * 8]
    if len(column) and column.type == pa.large_string():
        yield memoryview(buffers[1])[: np.frombuffer(buffers[0], np.int64)[len(column)]]
