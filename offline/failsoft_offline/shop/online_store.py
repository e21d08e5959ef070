"""Writing a shop's rows to its online store, and deleting them, which Feast never does."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import repeat
from pathlib import Path
from typing import Any, Literal

import pandas as pd
import redis
from feast import FeatureStore
from feast.infra.key_encoding_utils import serialize_entity_key
from feast.infra.online_stores.helpers import _mmh3, _redis_key
from feast.infra.online_stores.redis import RedisOnlineStore, _versioned_fv_name
from feast.infra.online_stores.sqlite import SqliteOnlineStore
from feast.protos.feast.types.EntityKey_pb2 import EntityKey
from feast.protos.feast.types.Value_pb2 import Value
from feast.repo_config import RepoConfig
from google.protobuf.timestamp_pb2 import Timestamp
from redis.backoff import NoBackoff
from redis.retry import Retry

from failsoft.core.schema import Schema
from failsoft.errors import CredentialsError, SettingsError, StoreError
from failsoft.features.snapshot import EVENT_TIME
from failsoft.store.sqlite import is_damage, sqlite_file
from failsoft_offline.feast_repo.offline_rows import Frames
from failsoft_offline.feast_repo.online_store import STORE_ERRORS
from failsoft_offline.jobs.progress import track
from failsoft_offline.shop.features import KEY

# Small enough that a service reading the same store waits only milliseconds for a batch.
_BATCH_ROWS = 1000
_TIMEOUTS = "socket_connect_timeout=5,socket_timeout=10"
_TABLES_OF_ROWS = "SELECT name FROM sqlite_master WHERE type = 'table' AND sql LIKE '%entity_key%'"


@contextmanager
def writing_to(config: RepoConfig) -> Iterator[None]:
    """Check that the store answers, and explain its refusals."""
    store = config.online_store
    place = f"The {store.type} store"
    try:
        if store.type == "redis":
            # Feast sets no timeout, and would wait for ever on a Redis that hangs.
            store.connection_string = f"{_TIMEOUTS},{store.connection_string}"
            nodes = (each for each in store.connection_string.split(",") if "=" not in each)
            place = f"Redis at {next(nodes, 'no address')}"
            _ping(config, place)
        yield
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
        with _redis(config) as client:
            client.ping()
    except TypeError, ValueError, LookupError, redis.DataError:
        # The cause may quote a piece of the password.
        raise SettingsError(
            f"{place} has an address or an option that the Redis client does not take. Correct "
            f"connection_string in {config.repo_path}/feature_store.yaml. A password with "
            "punctuation can go in FAILSOFT_REDIS_URL, percent-encoded."
        ) from None


def write_rows(store: FeatureStore, schema: Schema, frames: Frames) -> None:
    """Each customer's views go out together, so that no lookup mixes two nights."""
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
    """It keeps the rollback journal: a read-only mount cannot open a file in WAL mode."""
    database = sqlite3.connect(path, timeout=30, factory=_ExplicitCommitConnection)
    # A spill would lock readers out from then until the commit.
    database.execute("PRAGMA cache_spill = OFF")
    return database


def _write_to_redis(store: FeatureStore, schema: Schema, rows: pd.DataFrame) -> None:
    """The bytes that Feast writes, by column and with one HSET a customer, in a third of the time.

    It also takes a correction, which Feast would drop for being no newer than the stored row.
    """
    config = store.config
    with _redis(config) as client, client.pipeline(transaction=False) as pipeline:
        for batch in _batches(len(rows), "Writing to Redis"):
            keys = _redis_keys(config, rows.index[batch].tolist())
            columns: list[Iterable[bytes]] = [keys]
            for view in schema.views:
                own = rows[view.name].iloc[batch]
                table = _versioned_fv_name(store.get_feature_view(view.name, True), config)
                columns += [repeat(f"_ts:{table}".encode()), _timestamps(own[EVENT_TIME.name])]
                for feature in view.features:
                    columns += [
                        repeat(_mmh3(f"{table}:{feature.name}")),
                        _doubles(own[feature.name]),
                    ]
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
        delete_from_sqlite(sqlite_file(config), ids, scrub=scrub)
    elif store.type == "redis":
        with _redis(config) as client, client.pipeline(transaction=False) as pipeline:
            for batch in _batches(len(ids), "Removing customers"):
                for key in _redis_keys(config, ids[batch]):
                    pipeline.delete(key)
                pipeline.execute()
    else:
        raise StoreError(
            f"failsoft can delete customers from Redis and SQLite, and this store is {store.type}. "
            "Move the shop to one of those with `failsoft ingest --redis URL`."
        )


def delete_from_sqlite(path: Path, ids: Sequence[str], *, scrub: bool) -> None:
    """`scrub` rebuilds the file, whose free space would still hold the rows' bytes."""
    if not path.exists():
        return
    keys = [(serialize_entity_key(_entity_key(each)),) for each in ids]
    with closing(_connect_to_write(path)) as database:
        tables = database.execute(_TABLES_OF_ROWS).fetchall()
        for batch in _batches(len(keys), "Removing customers"):
            for (table,) in tables:
                database.executemany(f'DELETE FROM "{table}" WHERE entity_key = ?', keys[batch])
            database.commit()
        if scrub:
            database.execute("VACUUM")


def _batches(count: int, doing: str) -> Iterator[slice]:
    for start in track(range(0, count, _BATCH_ROWS), doing):
        yield slice(start, start + _BATCH_ROWS)


def _doubles(values: pd.Series[Any]) -> list[bytes]:
    return [
        Value(double_val=each).SerializeToString() if each == each else b""
        for each in values.tolist()
    ]


def _timestamps(times: pd.Series[Any]) -> list[bytes]:
    positions, distinct = pd.factorize(pd.to_datetime(times, utc=True))
    stamps = [Timestamp(seconds=each.value // 10**9, nanos=each.value % 10**9) for each in distinct]
    spelled = [stamp.SerializeToString() for stamp in stamps]
    return [spelled[position] for position in positions.tolist()]


def _redis_keys(config: RepoConfig, ids: Sequence[str]) -> list[bytes]:
    version = config.entity_key_serialization_version
    return [_redis_key(config.project, _entity_key(each), version) for each in ids]


def _entity_key(customer: str) -> EntityKey:
    return EntityKey(join_keys=[KEY], entity_values=[Value(string_val=customer)])


def _redis(config: RepoConfig) -> Any:
    """Feast's own client, which knows of clusters and sentinels."""
    client = RedisOnlineStore()._get_client(config.online_store)
    # With the default retries, a Redis that hangs takes minutes to report.
    client.set_retry(Retry(NoBackoff(), 1))
    return client
