"""Writes a shop's rows to its online store, and deletes them, which Feast never does."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import repeat
from pathlib import Path
from typing import Any, Literal

import pandas as pd
import redis
from feast import FeatureStore
from feast.infra.online_stores.helpers import compute_versioned_name
from feast.infra.online_stores.sqlite import SqliteOnlineStore
from feast.protos.feast.types.Value_pb2 import Value
from feast.repo_config import RepoConfig
from google.protobuf.timestamp_pb2 import Timestamp

from failsoft.core.schema import Schema
from failsoft.errors import CredentialsError, SettingsError, StoreError
from failsoft.features.snapshot import EVENT_TIME
from failsoft.store.config import load_feast_config
from failsoft.store.keys import text_keys
from failsoft.store.redis.naming import event_time_field, feature_field, key_suffix
from failsoft.store.sqlite import is_damage, sqlite_file
from failsoft_offline.feast_repo.offline_rows import Frames
from failsoft_offline.feast_repo.online_store import (
    REDIS_TIMEOUTS,
    STORE_ERRORS,
    redis_client,
    sqlite_tables,
)
from failsoft_offline.jobs.progress import track
from failsoft_offline.shop.features import KEY
from failsoft_offline.shop.layout import Shop

# Small enough that a service reading the same store waits only milliseconds for a batch.
_BATCH_ROWS = 1000


@contextmanager
def writable_store(shop: Shop) -> Iterator[RepoConfig]:
    """Check that the online store responds, and yield its configuration, with timeouts added.

    The store's errors inside the block become `StoreError` or `CredentialsError`, with a remedy.
    """
    config = load_feast_config(shop.workspace, shop.settings)
    store = config.online_store
    place = f"The {store.type} store"
    try:
        if store.type == "redis":
            store.connection_string = f"{REDIS_TIMEOUTS},{store.connection_string}"
            nodes = (each for each in store.connection_string.split(",") if "=" not in each)
            place = f"Redis at {next(nodes, 'no address')}"
            _ping(config, place)
        yield config
    except redis.AuthenticationError:
        raise CredentialsError(
            f"{place} refused the user name or the password. "
            "Set FAILSOFT_REDIS_PASSWORD, or the whole address in FAILSOFT_REDIS_URL."
        ) from None
    except STORE_ERRORS as cause:
        # A pipeline's error quotes the command, and so a customer's id.
        reason = str(cause).rpartition("caused error: ")[2].rstrip(".")
        remedy = f"Move {sqlite_file(config)} aside" if is_damage(cause) else "Put that right"
        raise StoreError(
            f"{place} cannot be written to: {reason}. {remedy}, and run the command again."
        ) from None


def _ping(config: RepoConfig, place: str) -> None:
    try:
        with redis_client(config) as client:
            client.ping()
    except TypeError, ValueError, LookupError, redis.DataError:
        # The cause may quote a piece of the password.
        raise SettingsError(
            f"{place} has an address or an option that the Redis client does not take. Correct "
            f"connection_string in {config.repo_path}/feature_store.yaml. A password with "
            "punctuation can go in FAILSOFT_REDIS_URL, percent-encoded."
        ) from None


def write_rows(store: FeatureStore, schema: Schema, frames: Frames) -> None:
    """Write all views of a customer atomically, so that no lookup mixes old and new rows."""
    rows = pd.concat({name: frame.set_index(KEY) for name, frame in frames.items()}, axis=1)
    if store.config.online_store.type == "redis":
        _write_to_redis(store, schema, rows)
        return
    with _transactions(store) as commit:
        for batch in _batches(len(rows), "Writing to the store"):
            for view in schema.views:
                store.write_to_online_store(view.name, rows[view.name].iloc[batch].reset_index())
            commit()


class _ExplicitCommitConnection(sqlite3.Connection):
    """Does not commit at the end of a `with` block, as Feast would after each view."""

    def __exit__(self, *_: object) -> Literal[False]:
        return False


@contextmanager
def _transactions(store: FeatureStore) -> Iterator[Callable[[], None]]:
    """Yield a function that commits what Feast has written to SQLite. The rest is rolled back."""
    driver = store._get_provider().online_store
    if not isinstance(driver, SqliteOnlineStore):
        yield lambda: None
        return
    with closing(_connect_to_write(sqlite_file(store.config))) as database:
        own, driver._conn = driver._conn, database
        try:
            yield database.commit
        finally:
            driver._conn = own


def _connect_to_write(path: Path) -> sqlite3.Connection:
    """Connect without WAL mode, because a read-only mount cannot open a WAL file."""
    database = sqlite3.connect(path, timeout=30, factory=_ExplicitCommitConnection)
    # A spill would lock readers out from then until the commit.
    database.execute("PRAGMA cache_spill = OFF")
    return database


def _write_to_redis(store: FeatureStore, schema: Schema, rows: pd.DataFrame) -> None:
    """Write the same bytes as Feast, with one HSET per customer, in a third of the time.

    It also writes corrections. Feast drops a row that is not newer than the stored one.
    """
    config = store.config
    versioned = config.registry.enable_online_feature_view_versioning
    with redis_client(config) as client, client.pipeline(transaction=False) as pipeline:
        for batch in _batches(len(rows), "Writing to Redis"):
            keys = _redis_keys(config, rows.index[batch].tolist())
            columns: list[Iterable[bytes]] = [keys]
            for view in schema.views:
                own = rows[view.name].iloc[batch]
                table = compute_versioned_name(store.get_feature_view(view.name, True), versioned)
                columns += [repeat(event_time_field(table)), _timestamps(own[EVENT_TIME.name])]
                for name in (feature.name for feature in view.features):
                    columns += [repeat(feature_field(table, name)), _doubles(own[name])]
            for words in zip(*columns, strict=False):
                pipeline.execute_command("HSET", *words)
            if seconds := config.online_store.key_ttl_seconds:
                for key in keys:
                    pipeline.expire(key, seconds)
            pipeline.execute()


def delete_customers(config: RepoConfig, ids: Sequence[str], *, scrub: bool = False) -> None:
    if not ids:
        return
    store = config.online_store
    if store.type == "sqlite":
        delete_from_sqlite(
            sqlite_file(config), ids, config.entity_key_serialization_version, scrub=scrub
        )
    elif store.type == "redis":
        with redis_client(config) as client, client.pipeline(transaction=False) as pipeline:
            for batch in _batches(len(ids), "Removing customers"):
                for key in _redis_keys(config, ids[batch]):
                    pipeline.delete(key)
                pipeline.execute()
    else:
        raise StoreError(
            f"failsoft can delete customers from Redis and SQLite, and this store is {store.type}. "
            "Move the shop to one of those with `failsoft ingest --redis URL`."
        )


def delete_from_sqlite(path: Path, ids: Sequence[str], version: int, *, scrub: bool) -> None:
    """`scrub` rebuilds the file, whose free space would still hold the rows' bytes."""
    if not path.exists():
        return
    keys = [(key,) for key in text_keys(KEY, ids, version)]
    with closing(_connect_to_write(path)) as database:
        tables = sqlite_tables(database).values()
        for batch in _batches(len(keys), "Removing customers"):
            for table in tables:
                database.executemany(f"DELETE FROM {table} WHERE entity_key = ?", keys[batch])
            database.commit()
        if scrub:
            database.execute("VACUUM")


def _batches(count: int, description: str) -> Iterator[slice]:
    for start in track(range(0, count, _BATCH_ROWS), description):
        yield slice(start, start + _BATCH_ROWS)


def _doubles(values: pd.Series[Any]) -> list[bytes]:
    return [
        Value(double_val=each).SerializeToString() if each == each else b""
        for each in values.tolist()
    ]


def _timestamps(times: pd.Series[Any]) -> list[bytes]:
    positions, distinct = pd.factorize(pd.to_datetime(times, utc=True))
    stamps = [Timestamp(seconds=each.value // 10**9, nanos=each.value % 10**9) for each in distinct]
    encoded = [stamp.SerializeToString() for stamp in stamps]
    return [encoded[position] for position in positions.tolist()]


def _redis_keys(config: RepoConfig, ids: Sequence[str]) -> list[bytes]:
    suffix = key_suffix(config)
    return [key + suffix for key in text_keys(KEY, ids, config.entity_key_serialization_version)]
