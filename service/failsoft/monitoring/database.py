"""The counts of all workers, in one SQLite file in the state directory."""

import json
import os
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Literal

import msgspec
from filelock import FileLock

from failsoft.errors import WorkspaceError
from failsoft.files.formats import check_format
from failsoft.log import log
from failsoft.scoring.counters import Counts, summed

FORMAT = 1
RECENT_STEP_SECONDS = 5
RECENT_SECONDS = 600
_WORKER_SILENCE_SECONDS = 3

Scope = Literal["run", "recent", "hour", "unlogged"]
"""Counts since the server started, in 5 s steps, by the hour, or not yet logged.

Only the hours outlive a restart, and they hold lookups and sources alone.
"""

_decode_pairs = msgspec.json.Decoder(list[tuple[tuple[str, ...], float]]).decode

_TABLES = f"""
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    PRAGMA user_version = {FORMAT};
    CREATE TABLE IF NOT EXISTS counts (
        scope TEXT, start INTEGER, key TEXT, count REAL, PRIMARY KEY (scope, start, key)
    ) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS workers (pid INTEGER PRIMARY KEY, seen REAL, health BLOB);
"""
_CORRUPTION_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def start_run(path: Path) -> None:
    """Prepare the file for a new server."""
    try:
        with closing(CountsDatabase(path)) as database:
            database.clear_run()
    except sqlite3.Error as error:
        raise WorkspaceError(f"{path} cannot be written: {error}. Use --state-dir.") from error


class CountsDatabase:
    """Every method blocks, and only one thread may use it at a time.

    A file that is damaged is renamed, and all workers continue with a new one.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = FileLock(path.with_suffix(".lock"), timeout=5)
        """Held to open or replace the file, so that no worker opens half of a replaced one."""
        self._database: sqlite3.Connection | None = None
        self._opened_inode: int | None = None

    def close(self) -> None:
        if self._database:
            self._database.close()
            self._database = None

    def clear_run(self) -> None:
        script = "DELETE FROM counts WHERE scope != 'hour'; DELETE FROM workers;"
        self._run(lambda database: database.executescript(script))

    def add(self, counts: Counts, health: bytes) -> None:
        now = int(time.time())
        scopes = [("run", 0), ("recent", now - now % RECENT_STEP_SECONDS)]
        lookup_scopes = [*scopes, ("hour", now - now % 3600), ("unlogged", now)]
        rows = [
            (scope, start, json.dumps(key), count)
            for key, count in counts.items()
            for scope, start in (lookup_scopes if key[0] in ("lookups", "sources") else scopes)
        ]

        def write(database: sqlite3.Connection) -> None:
            database.executemany(
                "INSERT INTO counts VALUES (?, ?, ?, ?) "
                "ON CONFLICT DO UPDATE SET count = count + excluded.count",
                rows,
            )
            database.execute(
                "DELETE FROM counts WHERE scope = 'recent' AND start < ?", [now - RECENT_SECONDS]
            )
            database.execute("REPLACE INTO workers VALUES (?, ?, ?)", [os.getpid(), now, health])

        self._in_transaction(write)

    def read(self, scope: Scope, since: float = 0) -> dict[int, Counts]:
        """Counts by the start of their period, in seconds since 1970, oldest first."""
        return self._run(lambda database: _read(database, scope, since))

    def take_unlogged(self, older_than: float) -> Counts:
        """Remove and return the unlogged counts, once the oldest is `older_than` seconds old.

        Whichever worker asks first gets it, so each interval is logged once.
        """

        def take(database: sqlite3.Connection) -> Counts:
            seconds = _read(database, "unlogged", 0)
            if seconds and min(seconds) <= time.time() - older_than:
                database.execute("DELETE FROM counts WHERE scope = 'unlogged'")
                return summed(seconds.values())
            return {}

        return self._in_transaction(take)

    def other_workers(self) -> list[bytes]:
        """The health that each other live worker last saved."""
        query = "SELECT health FROM workers WHERE pid != ? AND seen >= ?"
        values = [os.getpid(), time.time() - _WORKER_SILENCE_SECONDS]
        return self._run(lambda database: [health for (health,) in database.execute(query, values)])

    def _in_transaction[T](self, work: Callable[[sqlite3.Connection], T]) -> T:
        def transact(database: sqlite3.Connection) -> T:
            database.execute("BEGIN IMMEDIATE")
            with database:
                return work(database)

        return self._run(transact)

    def _run[T](self, work: Callable[[sqlite3.Connection], T]) -> T:
        try:
            return work(self._connection())
        except sqlite3.Error as error:
            self.close()
            if getattr(error, "sqlite_errorcode", 0) & 0xFF not in _CORRUPTION_CODES:
                raise
        self._rename_damaged()
        return work(self._connection())

    def _connection(self) -> sqlite3.Connection:
        if self._database and self._inode() == self._opened_inode:
            return self._database
        self.close()
        with self._lock:
            if self._inode() is None:  # A deleted file's WAL would damage the new one.
                for suffix in ("-wal", "-shm"):
                    Path(f"{self._path}{suffix}").unlink(missing_ok=True)
            database = sqlite3.connect(self._path, isolation_level=None, check_same_thread=False)
            self._database, self._opened_inode = database, self._inode()
            (found,) = database.execute("PRAGMA user_version").fetchone()
            check_format(self._path, found, FORMAT, WorkspaceError)
            database.executescript(_TABLES)
        return database

    def _rename_damaged(self) -> None:
        with self._lock:
            if self._inode() == self._opened_inode:  # Otherwise another worker has done it.
                moved = self._path.rename(self._path.with_suffix(f".damaged-{time.time():.0f}"))
                log.error("counts_damaged", moved_to=str(moved))

    def _inode(self) -> int | None:
        try:
            return self._path.stat().st_ino
        except FileNotFoundError:
            return None


def _read(database: sqlite3.Connection, scope: Scope, since: float) -> dict[int, Counts]:
    # One row a period: fetching each row takes the GIL from the event loop.
    query = (
        "SELECT start, json_group_array(json_array(json(key), count)) FROM counts "
        "WHERE scope = ? AND start >= ? GROUP BY start ORDER BY start"
    )
    rows = database.execute(query, [scope, since])
    return {start: dict(_decode_pairs(pairs)) for start, pairs in rows}
