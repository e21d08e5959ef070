"""Feast's SQLite driver, held to reading."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from feast.infra.online_stores.sqlite import SqliteOnlineStore
from feast.repo_config import RepoConfig


class ReadOnlySqlite(SqliteOnlineStore):
    """Feast's own would create a missing file, and go on reading one that has been replaced."""

    def online_read(self, config: RepoConfig, *arguments: Any, **options: Any) -> Any:
        driver = SqliteOnlineStore()
        # Left open, a connection holds its file until the collector runs, thousands of calls later.
        with closing(connect(config)) as driver._conn:
            return driver.online_read(config, *arguments, **options)


def connect(config: RepoConfig) -> sqlite3.Connection:
    path = Path(SqliteOnlineStore._get_db_path(config)).absolute()
    types = sqlite3.PARSE_DECLTYPES | sqlite3.PARSE_COLNAMES
    return sqlite3.connect(f"{path.as_uri()}?mode=ro", detect_types=types, uri=True)
