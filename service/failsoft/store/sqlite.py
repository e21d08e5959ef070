"""Feast's SQLite driver, held to reading."""

import sqlite3
from pathlib import Path

from feast.infra.online_stores.sqlite import SqliteOnlineStore
from feast.repo_config import RepoConfig


class ReadOnlySqlite(SqliteOnlineStore):
    """Feast's own would create a missing file, and go on reading one that has been replaced."""

    def _get_conn(self, config: RepoConfig) -> sqlite3.Connection:
        return connect(config)


def connect(config: RepoConfig) -> sqlite3.Connection:
    path = Path(SqliteOnlineStore._get_db_path(config)).absolute()
    types = sqlite3.PARSE_DECLTYPES | sqlite3.PARSE_COLNAMES
    return sqlite3.connect(f"{path.as_uri()}?mode=ro", detect_types=types, uri=True)
