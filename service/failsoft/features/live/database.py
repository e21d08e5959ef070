"""The live copy's SQLite file, which all workers share.

Each read and write is one statement with one result row. `sqlite3` gives up the GIL for every row,
and getting it back from a busy event loop takes half a millisecond each time.
"""

import math
import sqlite3
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import batched, chain
from pathlib import Path
from typing import NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from failsoft.features.live.budget import let_requests_run
from failsoft.features.live.layout import MAX_VIEWS, PART_BYTES, RowHashes
from failsoft.features.live.state import DELETED, VANISHED, CopyState

FORMAT = 1
FILE = Path("live", "rows.db")
"""Its place in a server's state directory."""

_VIEW = f"(key & {MAX_VIEWS - 1})"
# Each changed row rewrites a whole page, so pages are small.
_TABLES = f"""
    PRAGMA page_size = 2048;
    PRAGMA journal_mode = WAL;
    BEGIN IMMEDIATE;
    CREATE TABLE rows (
        key INTEGER PRIMARY KEY, content BLOB, seen INTEGER, state INTEGER,
        expires INTEGER, store_checksum INTEGER, store_seen INTEGER, parts BLOB
    );
    CREATE INDEX vanished ON rows (key) WHERE state = {VANISHED};
    CREATE TABLE state (json BLOB);
    CREATE TABLE counts (view, state, count, PRIMARY KEY (view, state)) WITHOUT ROWID;
    CREATE VIEW changes (key, state, change) AS SELECT 0, 0, 0;
    CREATE TRIGGER count INSTEAD OF INSERT ON changes BEGIN
        INSERT INTO counts VALUES (new.key & {MAX_VIEWS - 1}, new.state, new.change)
        ON CONFLICT DO UPDATE SET count = count + new.change;
    END;
    CREATE TRIGGER added AFTER INSERT ON rows BEGIN
        INSERT INTO changes VALUES (new.key, new.state, 1);
    END;
    CREATE TRIGGER removed AFTER DELETE ON rows BEGIN
        INSERT INTO changes VALUES (old.key, old.state, -1);
    END;
    CREATE TRIGGER moved AFTER UPDATE ON rows WHEN old.state != new.state BEGIN
        INSERT INTO changes VALUES (old.key, old.state, -1), (new.key, new.state, 1);
    END;
    PRAGMA user_version = {FORMAT};
    COMMIT;
"""
# Frequent checkpoints are short, so requests do not wait long for one.
_OPTIONS = """
    PRAGMA synchronous = NORMAL; PRAGMA secure_delete = FAST; PRAGMA temp_store = MEMORY;
    PRAGMA cache_size = -8000; PRAGMA journal_size_limit = 5000000;
    PRAGMA wal_autocheckpoint = 80;
"""
_FIND = """
    SELECT
        json_group_array(json_array(wanted.key, seen, state, expires, store_checksum, store_seen)),
        CAST(group_concat(content, '') AS BLOB)
    FROM json_each(?) AS wanted CROSS JOIN rows ON rows.key = wanted.value
"""
_ERASE = f"""
    DELETE FROM rows WHERE key IN (
        SELECT rows.key FROM json_each(?1) AS gone
        CROSS JOIN rows ON rows.key BETWEEN gone.value AND gone.value | {MAX_VIEWS - 1}
        UNION ALL
        SELECT rows.key FROM rows CROSS JOIN json_each(?2) AS start
        WHERE parts IS NOT NULL AND hex(substr(parts, start.value, {PART_BYTES}))
            IN (SELECT value FROM json_each(?3)))
"""
_HAS_TRACES = "PRAGMA application_id"
"""A flag in the file: old pages and the log still have bytes of deleted rows."""
_ROWS_PER_WRITE = 16
NO_CONTENT = msgspec.msgpack.encode([])

_Entry = tuple[int, int, int, int | None, int | None, int | None]
_decode_entries = msgspec.json.Decoder(list[_Entry]).decode


class Row(NamedTuple):
    key: int
    content: bytes
    """MessagePack of the check, the event time and the cells. A DELETED row has none of them."""
    seen: int
    """When it was read from the store or, if it is no longer there, when it last was. In ms."""
    state: int
    expires: int | None = None
    """When the store will remove it, in seconds since 1970."""
    store_checksum: int | None = None
    """Of the store's older content, if the row is OUTDATED."""
    store_seen: int | None = None
    """When that older content was read, in ms."""
    parts: bytes | None = None
    """As in `RowHashes`. Writing None keeps those that the row has."""


class Found(NamedTuple):
    entries: list[_Entry]
    """For each key that has a row: its position, then `Row`'s `seen` to `store_seen`."""
    contents: bytes
    """Those rows' contents, as one MessagePack array."""


class CopyDatabase:
    """Its methods block, raise `sqlite3.Error`, and are for one thread at a time."""

    def __init__(self, connection: sqlite3.Connection, path: Path, inode: int) -> None:
        self._connection, self._path, self._inode = connection, path, inode
        self.size = 0
        """In bytes, as of the last `is_replaced`."""

    @classmethod
    def open(cls, path: Path, *, writable: bool, wait_seconds: float = 5) -> Self:
        """Open an existing file. Raises `sqlite3.DatabaseError` if it has another format."""
        inode, uri = path.stat().st_ino, f"{path.as_uri()}?mode={'rw' if writable else 'ro'}"
        connection = sqlite3.connect(
            uri, timeout=wait_seconds, uri=True, autocommit=True, check_same_thread=False
        )
        database = cls(connection, path, inode)
        try:
            connection.executescript(_OPTIONS)
            if connection.execute("PRAGMA user_version").fetchone() != (FORMAT,):
                raise sqlite3.DatabaseError("it has another format")
        except sqlite3.Error:
            database.close()
            raise
        return database

    @classmethod
    def create(cls, path: Path) -> Self:
        """Replace the file with an empty one that only this user can read."""
        remove(path)
        path.parent.mkdir(mode=0o700, exist_ok=True)
        path.touch(mode=0o600)
        connection = sqlite3.connect(path, autocommit=True)
        try:
            connection.executescript(_TABLES)
        finally:
            connection.close()
        return cls.open(path, writable=True)

    def close(self) -> None:
        self._connection.close()

    def is_replaced(self) -> bool:
        try:
            status = self._path.stat()
        except FileNotFoundError:
            return True
        self.size = status.st_size
        return status.st_ino != self._inode

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self._connection.execute("BEGIN IMMEDIATE")
        try:
            yield
            self._connection.execute("COMMIT")
        finally:
            if self._connection.in_transaction:
                self._connection.execute("ROLLBACK")

    def load_state(self) -> CopyState | None:
        [(json,)] = self._connection.execute("SELECT max(json) FROM state")
        try:
            return msgspec.json.decode(json, type=CopyState) if json else None
        except msgspec.DecodeError as error:
            raise sqlite3.DatabaseError("its state is damaged") from error

    def save_state(self, state: CopyState) -> None:
        json = msgspec.json.encode(state)
        self._connection.execute("REPLACE INTO state (rowid, json) VALUES (1, ?)", [json])

    def counts(self) -> Counter[tuple[int, int]]:
        """How many rows there are, by their view's number and their state."""
        query = "SELECT json_group_array(json_array(view, state, count)) FROM counts"
        [(json,)] = self._connection.execute(query)
        return Counter({(view, state): count for view, state, count in msgspec.json.decode(json)})

    def find(self, keys: list[int]) -> Found:
        [(json, contents)] = self._connection.execute(_FIND, [_json(keys)])
        entries = _decode_entries(json)
        return Found(entries, b"\xdd" + len(entries).to_bytes(4) + (contents or b""))

    def write(self, rows: Sequence[Row]) -> None:
        values = ", ".join(f"{name} = excluded.{name}" for name in Row._fields[1:-1])
        values += ", parts = coalesce(excluded.parts, parts)"
        one = f"({','.join('?' * len(Row._fields))})"
        for part in batched(rows, _ROWS_PER_WRITE, strict=False):
            # Repeating the last row keeps the statements few, so that each is prepared only once.
            size = -(-len(part) // 8) * 8
            padded = chain(*part, *[part[-1]] * (size - len(part)))
            statement = f"INSERT INTO rows VALUES {','.join([one] * size)} ON CONFLICT DO UPDATE"
            self._connection.execute(f"{statement} SET {values}", list(padded))
            let_requests_run()

    def keys_after(self, key: int, count: int, states: Sequence[int]) -> NDArray[np.int64]:
        """The next keys whose rows are in one of these states, in order."""
        query = """SELECT json_group_array(key) FROM (
            SELECT key FROM rows WHERE key > ? AND state IN (SELECT value FROM json_each(?))
            ORDER BY key LIMIT ?)"""
        [(json,)] = self._connection.execute(query, [key, _json(states), count])
        return np.array(msgspec.json.decode(json), np.int64)

    def move(self, view: int, old: int, new: int, seen: tuple[float, float] = (0, math.inf)) -> int:
        """Give a new state to a view's rows that were seen between two times. Returns how many."""
        content = f"x'{NO_CONTENT.hex()}'" if new == DELETED else "content"
        return self._connection.execute(
            f"UPDATE rows SET state = {new}, content = {content} "
            f"WHERE state = {old} AND {_VIEW} = ? AND seen >= ? AND seen < ?",
            [view, seen[0] * 1000, seen[1] * 1000],
        ).rowcount

    def remove_view(self, view: int, state: int | None = None) -> None:
        """Delete a view's rows, or only those in one state."""
        statement = f"DELETE FROM rows WHERE {_VIEW} = ? AND state = coalesce(?, state)"
        self._delete(statement, view, state)

    def erase(self, forgotten: Collection[bytes] | None) -> None:
        """Delete the rows that have one of these hashes, or all rows, and leave no trace."""
        with self.transaction():
            if forgotten is None:
                self._delete("DELETE FROM state")
                self._delete("DELETE FROM rows")
            elif forgotten:
                self._delete(
                    _ERASE,
                    _json(RowHashes.from_digests(forgotten).prefixes.tolist()),
                    _json(list(range(1, 16 * PART_BYTES, PART_BYTES))),
                    _json([each[:PART_BYTES].hex().upper() for each in forgotten]),
                )
        [(has_traces,)] = self._connection.execute(_HAS_TRACES)
        if has_traces:
            self._connection.execute("VACUUM")
            [(is_busy, *_)] = self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            if is_busy:
                raise sqlite3.OperationalError("another process is reading it")
            self._connection.execute(f"{_HAS_TRACES} = 0")

    def _delete(self, statement: str, *parameters: object) -> None:
        if self._connection.execute(statement, parameters).rowcount:
            self._connection.execute(f"{_HAS_TRACES} = 1")


def is_damage(error: Exception) -> bool:
    """Whether the file cannot be used again, unlike after a full disk or a lock."""
    return type(error) is sqlite3.DatabaseError or isinstance(error, msgspec.DecodeError)


def remove(path: Path) -> None:
    for suffix in ("", "-wal", "-shm"):
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def _json(values: Sequence[object]) -> str:
    return msgspec.json.encode(values).decode()
