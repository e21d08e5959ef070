"""The counts of all workers, in one SQLite file in the state directory."""

import json
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal

import msgspec

from failsoft.errors import WorkspaceError
from failsoft.formats import check_format
from failsoft.watch.tally import Counts, summed

FORMAT = 1
RECENT_STEP_SECONDS = 5
RECENT_SECONDS = 600
_WORKER_SILENCE_SECONDS = 3

Scope = Literal["run", "recent", "hour", "unlogged"]
"""Since the server started; in short steps; by the hour; since the log's last lines.

Only the hours outlive a restart, and they hold lookups and sources alone.
"""

_decode_pairs = msgspec.json.Decoder(list[tuple[tuple[str, ...], float]]).decode

_TABLES = f"""
    PRAGMA journal_mode = WAL;
    PRAGMA user_version = {FORMAT};
    CREATE TABLE IF NOT EXISTS counts (
        scope TEXT, start INTEGER, key TEXT, count REAL, PRIMARY KEY (scope, start, key)
    ) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS workers (pid INTEGER PRIMARY KEY, seen REAL, health BLOB);
    DELETE FROM counts WHERE scope != 'hour';
    DELETE FROM workers;
"""


def start_run(path: Path) -> Path | None:
    """Prepare the file for a new server. If it was damaged, return where it was set aside."""
    try:
        _reset(path)
    except sqlite3.OperationalError as error:
        raise WorkspaceError(f"{path} cannot be written: {error}. Use --state-dir.") from error
    except sqlite3.DatabaseError:
        aside = path.rename(path.with_suffix(f".damaged-{time.time():.0f}"))
        _reset(path)
        return aside
    return None


def _reset(path: Path) -> None:
    with closing(sqlite3.connect(path)) as database:
        (found,) = database.execute("PRAGMA user_version").fetchone()
        check_format(path, found, FORMAT, WorkspaceError)
        database.executescript(_TABLES)


class Ledger:
    """Every method blocks, and only one thread may use it at a time."""

    def __init__(self, path: Path) -> None:
        self._database = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        self._database.execute("PRAGMA synchronous = NORMAL")

    def close(self) -> None:
        self._database.close()

    def add(self, counts: Counts, health: bytes) -> None:
        now = int(time.time())
        everywhere = [("run", 0), ("recent", now - now % RECENT_STEP_SECONDS)]
        of_lookups = [*everywhere, ("hour", now - now % 3600), ("unlogged", now)]
        rows = [
            (scope, start, json.dumps(key), count)
            for key, count in counts.items()
            for scope, start in (of_lookups if key[0] in ("lookups", "sources") else everywhere)
        ]
        with self._transaction() as database:
            database.executemany(
                "INSERT INTO counts VALUES (?, ?, ?, ?) "
                "ON CONFLICT DO UPDATE SET count = count + excluded.count",
                rows,
            )
            database.execute(
                "DELETE FROM counts WHERE scope = 'recent' AND start < ?", [now - RECENT_SECONDS]
            )
            database.execute("REPLACE INTO workers VALUES (?, ?, ?)", [os.getpid(), now, health])

    def read(self, scope: Scope, since: float = 0) -> dict[int, Counts]:
        """Counts by the start of their period, in seconds since 1970, oldest first."""
        # One row a period: each row that is fetched takes the interpreter from the event loop.
        query = (
            "SELECT start, json_group_array(json_array(json(key), count)) FROM counts "
            "WHERE scope = ? AND start >= ? GROUP BY start ORDER BY start"
        )
        rows = self._database.execute(query, [scope, since])
        return {start: dict(_decode_pairs(pairs)) for start, pairs in rows}

    def take_unlogged(self, older_than: float) -> Counts:
        """All that is not yet logged, once its oldest count is that many seconds old.

        Whichever worker asks first gets it, so each interval is logged once.
        """
        with self._transaction() as database:
            seconds = self.read("unlogged")
            if seconds and min(seconds) <= time.time() - older_than:
                database.execute("DELETE FROM counts WHERE scope = 'unlogged'")
                return summed(seconds.values())
        return {}

    def other_workers(self) -> list[bytes]:
        """The health that each other live worker last saved."""
        query = "SELECT health FROM workers WHERE pid != ? AND seen >= ?"
        since = time.time() - _WORKER_SILENCE_SECONDS
        return [health for (health,) in self._database.execute(query, [os.getpid(), since])]

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        self._database.execute("BEGIN IMMEDIATE")
        with self._database:
            yield self._database
