"""Writing a shop's rows to its online store, and deleting them, which Feast never does."""

import gc
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import redis
from feast import FeatureStore, FeatureView
from feast.infra.key_encoding_utils import serialize_entity_key
from feast.infra.online_stores.helpers import _redis_key
from feast.infra.online_stores.redis import RedisOnlineStore
from feast.protos.feast.types.EntityKey_pb2 import EntityKey
from feast.protos.feast.types.Value_pb2 import Value
from feast.repo_config import RepoConfig

from failsoft.errors import CredentialsError, StoreError
from failsoft_offline.progress import track
from failsoft_offline.shop.features import KEY

# Small enough that a service reading the same store waits only milliseconds for a batch.
_BATCH_ROWS = 2000
_TIMEOUTS = "socket_connect_timeout=5,socket_timeout=30"


@contextmanager
def writing_to(config: RepoConfig) -> Iterator[None]:
    """Make the store take corrections, check that it answers, and explain its refusals."""
    store = config.online_store
    place = f"The {store.type} store"
    try:
        if store.type == "redis":
            # Feast drops a row that is no newer than the stored one, and waits for ever.
            store.skip_dedup = True
            store.connection_string = f"{_TIMEOUTS},{store.connection_string}"
            nodes = [each for each in store.connection_string.split(",") if "=" not in each]
            place = f"Redis at {nodes[0]}"
            with _redis(config) as client:
                client.ping()
        yield
    except redis.AuthenticationError:
        raise CredentialsError(
            f"{place} refused the user name or the password. "
            "Set FAILSOFT_REDIS_PASSWORD, or the whole address in FAILSOFT_REDIS_URL."
        ) from None
    except (redis.RedisError, redis.exceptions.RedisClusterException, sqlite3.Error) as cause:
        # A pipeline's error quotes the command, and so a customer's id.
        reason = str(cause).rpartition("caused error: ")[2].rstrip(".")
        raise StoreError(
            f"{place} cannot be written to: {reason}. Put that right, and run the command again."
        ) from None


def write_rows(store: FeatureStore, view: FeatureView, rows: pd.DataFrame) -> None:
    gc.disable()  # Feast makes millions of objects and no cycles; collecting takes a third longer.
    try:
        for start in track(range(0, len(rows), _BATCH_ROWS), f"Writing {view.name}"):
            store.write_to_online_store(view.name, rows.iloc[start : start + _BATCH_ROWS])
    finally:
        gc.enable()


def delete_customers(config: RepoConfig, ids: Sequence[str]) -> None:
    if not ids:
        return
    store = config.online_store
    if store.type == "sqlite":
        delete_from_sqlite(Path(config.repo_path or "") / store.path, ids)
    elif store.type == "redis":
        version = config.entity_key_serialization_version
        with _redis(config) as client, client.pipeline(transaction=False) as pipeline:
            for start in track(range(0, len(ids), _BATCH_ROWS), "Removing customers"):
                for each in ids[start : start + _BATCH_ROWS]:
                    pipeline.delete(_redis_key(config.project, _entity_key(each), version))
                pipeline.execute()
    else:
        raise StoreError(
            f"failsoft can delete customers from Redis and SQLite, and this store is {store.type}. "
            "Move the shop to one of those with `failsoft ingest --redis URL`."
        )


def delete_from_sqlite(path: Path, ids: Sequence[str]) -> None:
    """Delete the rows, then rebuild the file, whose free space would still hold their bytes."""
    if not path.exists():
        return
    keys = [(serialize_entity_key(_entity_key(each)),) for each in ids]
    with closing(sqlite3.connect(path, timeout=30)) as database:
        with database:
            for (table,) in database.execute(_TABLES_OF_ROWS).fetchall():
                database.executemany(f'DELETE FROM "{table}" WHERE entity_key = ?', keys)
        database.execute("VACUUM")


_TABLES_OF_ROWS = "SELECT name FROM sqlite_master WHERE type = 'table' AND sql LIKE '%entity_key%'"


def _entity_key(customer: str) -> EntityKey:
    return EntityKey(join_keys=[KEY], entity_values=[Value(string_val=customer)])


def _redis(config: RepoConfig) -> Any:
    """Feast's own client, which knows of clusters and sentinels."""
    return RedisOnlineStore()._get_client(config.online_store)
