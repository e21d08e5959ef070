"""Where a view's rows are, when they are not where the configuration says."""

import sqlite3
import struct
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from feast.infra.key_encoding_utils import serialize_entity_key_prefix
from feast.infra.online_stores.redis import RedisOnlineStore, RedisType
from feast.infra.online_stores.sqlite import _quote_id
from feast.protos.feast.types.Value_pb2 import ValueType
from feast.repo_config import RepoConfig
from redis.exceptions import RedisClusterException, RedisError

from failsoft.core.schema import Schema, View
from failsoft.store.sqlite import connect

_MOST_KEYS_SEEN = 100_000
"""In each database: a Redis in production must not be walked from end to end."""
_PAGE = 1000
_TYPES = {ValueType.STRING: "string", ValueType.INT32: "int32", ValueType.INT64: "int64"}
_VALUE_HEAD = struct.Struct("<II")


@dataclass(frozen=True)
class Place:
    """All that must agree for a lookup to find a row."""

    project: str
    database: int
    version: int
    key_types: tuple[str, ...]


def places_of(config: RepoConfig, view: View) -> list[Place] | None:
    """Where the store has rows of the view. None if it cannot be searched."""
    search = {"redis": _in_redis, "sqlite": _in_sqlite}.get(config.online_store.type)
    try:
        return list(search(config, view)) if search and view.keys else None
    except RedisError, RedisClusterException, sqlite3.Error:
        return None


def misplacements(places: list[Place], config: RepoConfig, schema: Schema, view: View) -> list[str]:
    """How the nearest of those places differs from the right one, and the remedies."""
    types = {key.name: key.type for key in schema.keys}
    in_order = sorted(zip(view.join_keys, view.keys, strict=True))
    expected = Place(
        config.project,
        _database(config),
        min(config.entity_key_serialization_version, 3),
        tuple(types[name] for _, name in in_order),
    )
    return min((list(_differences(place, expected)) for place in places), key=len, default=[])


def _differences(found: Place, expected: Place) -> Iterator[str]:
    if found.project != expected.project:
        yield (
            f"Its rows are under the project {found.project}, and `project` in feature_store.yaml "
            f"is {expected.project}. Correct that, or materialize this project."
        )
    if found.database != expected.database:
        yield (
            f"Its rows are in Redis database {found.database}, and failsoft reads database "
            f"{expected.database}. Correct `db` in connection_string, or FAILSOFT_REDIS_URL."
        )
    if found.version != expected.version:
        yield (
            f"Its keys were written with entity_key_serialization_version {found.version}, and "
            f"feature_store.yaml has {expected.version}. Correct that, or materialize again."
        )
    if found.key_types != expected.key_types:
        yield (
            f"Its rows have the key type {', '.join(found.key_types)}, and the model asks with "
            f"{', '.join(expected.key_types)}. Materialize again, or correct the entity's "
            "value_type and adopt again."
        )


def _in_redis(config: RepoConfig, view: View) -> Iterator[Place]:
    with closing(_client(config, _database(config))) as client:
        databases = {_database(config)}
        if config.online_store.redis_type != RedisType.redis_cluster:
            databases |= {int(name.removeprefix("db")) for name in client.info("keyspace")}
    for database in sorted(databases):
        with closing(_client(config, database)) as client:
            keys = islice(client.scan_iter(count=_PAGE), _MOST_KEYS_SEEN)
            parsed = {key: parts for key in keys if (parts := _parse(key, view.join_keys))}
            by_place: dict[Place, list[bytes]] = {}
            for key, (version, types, project) in parsed.items():
                place = Place(project.decode(errors="replace"), database, version, types)
                by_place.setdefault(place, []).append(key)
            for place, own in by_place.items():
                if any(_holding(client, own, view)):
                    yield place


def _holding(client: Any, keys: Sequence[bytes], view: View) -> Iterator[bool]:
    """Views of one entity share its keys, and one of them may be in only a few."""
    for start in range(0, len(keys), _PAGE):
        questions = client.pipeline(transaction=False)
        for key in keys[start : start + _PAGE]:
            questions.hexists(key, f"_ts:{view.table}")
        yield from questions.execute()


def _in_sqlite(config: RepoConfig, view: View) -> Iterator[Place]:
    with closing(connect(config)) as database:
        tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        for (table,) in tables:
            if (project := table.removesuffix(f"_{view.table}")) != table:
                for (key,) in database.execute(
                    f"SELECT entity_key FROM {_quote_id(table)} LIMIT 1"
                ):
                    if parts := _parse(key, view.join_keys):
                        yield Place(project, 0, *parts[:2])


def _parse(key: bytes, join_keys: Sequence[str]) -> tuple[int, tuple[str, ...], bytes] | None:
    """The version, the key types and what follows them, if it is a key of these entities."""
    for version in (3, 2):
        if key.startswith(prefix := serialize_entity_key_prefix(list(join_keys), version)):
            rest, types = key[len(prefix) :], []
            with suppress(struct.error, KeyError):
                for _ in join_keys:
                    code, size = _VALUE_HEAD.unpack_from(rest)
                    types.append(_TYPES[code])
                    rest = rest[_VALUE_HEAD.size + size :]
                return version, tuple(types), rest
    return None


def _database(config: RepoConfig) -> int:
    if config.online_store.type != "redis":
        return 0
    _, options = RedisOnlineStore._parse_connection_string(config.online_store.connection_string)
    return int(options.get("db", 0))


def _client(config: RepoConfig, database: int) -> Any:
    options = ",socket_timeout=5" + (f",db={database}" if database != _database(config) else "")
    store = config.online_store
    moved = store.model_copy(update={"connection_string": store.connection_string + options})
    return RedisOnlineStore()._get_client(moved)
