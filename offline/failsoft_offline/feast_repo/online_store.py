"""Blocking access to a Feast online store, for the commands that list, write or delete its keys."""

import sqlite3
from typing import Any

from feast.infra.online_stores.redis import RedisOnlineStore
from feast.repo_config import RepoConfig
from redis.backoff import NoBackoff
from redis.exceptions import RedisClusterException, RedisError
from redis.retry import Retry

STORE_ERRORS = (RedisError, RedisClusterException, sqlite3.Error)
REDIS_TIMEOUTS = "socket_connect_timeout=5,socket_timeout=10"
"""Options for a connection string. Feast sets no timeout, so it waits for ever on a hung Redis."""


def redis_client(config: RepoConfig, *options: str) -> Any:
    """Open Feast's own client, which supports clusters and Sentinel. `options` are like `db=2`."""
    store = config.online_store
    address = ",".join([REDIS_TIMEOUTS, store.connection_string, *options])
    client = RedisOnlineStore()._get_client(store.model_copy(update={"connection_string": address}))
    # With the default retries, a Redis that hangs takes minutes to report.
    client.set_retry(Retry(NoBackoff(), 1))
    return client


def sqlite_tables(database: sqlite3.Connection) -> dict[str, str]:
    """Map the name of each table that holds a view's rows to that name, quoted for SQL."""
    query = """SELECT name, printf('"%w"', name) FROM sqlite_master
        WHERE type = 'table' AND sql LIKE '%entity_key%'"""
    return dict(database.execute(query))
