"""Finds a view's rows when they are not where the configuration says."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import batched, islice
from typing import Any

from feast.infra.online_stores.redis import RedisOnlineStore, RedisType
from feast.repo_config import RepoConfig

from failsoft.core.schema import Schema, View
from failsoft.store.keys import parse_key
from failsoft.store.redis.naming import event_time_field
from failsoft.store.sqlite import connect
from failsoft_offline.feast_repo.online_store import STORE_ERRORS, redis_client, sqlite_tables

_MOST_KEYS_SEEN = 100_000
"""In each database. Scanning all of a production Redis would load it."""
_PAGE = 1000


@dataclass(frozen=True)
class Place:
    """The settings that must match for a lookup to find a row."""

    project: str
    database: int
    version: int
    key_types: tuple[str, ...]


def places_of(config: RepoConfig, view: View) -> list[Place] | None:
    """List the places where the store has rows of the view. None if it cannot be searched."""
    search = {"redis": _in_redis, "sqlite": _in_sqlite}.get(config.online_store.type)
    try:
        return list(search(config, view)) if search and view.keys else None
    except STORE_ERRORS:
        return None


def misplacements(places: list[Place], config: RepoConfig, schema: Schema, view: View) -> list[str]:
    """Describe how the most similar place differs from the configured one, with remedies."""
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
    configured = _database(config)
    databases = {configured}
    if config.online_store.redis_type != RedisType.redis_cluster:
        with redis_client(config) as client:
            databases |= {int(name.removeprefix("db")) for name in client.info("keyspace")}
    for database in sorted(databases):
        options = [] if database == configured else [f"db={database}"]
        with redis_client(config, *options) as client:
            by_place = defaultdict(list)
            for key in islice(client.scan_iter(count=_PAGE), _MOST_KEYS_SEEN):
                if place := _place_of(key, view, database):
                    by_place[place].append(key)
            yield from (place for place, keys in by_place.items() if _has_view(client, keys, view))


def _has_view(client: Any, keys: Sequence[bytes], view: View) -> bool:
    """Whether any key has a row of the view. Views of one entity share their keys."""
    for page in batched(keys, _PAGE, strict=False):
        pipeline = client.pipeline(transaction=False)
        for key in page:
            pipeline.hexists(key, event_time_field(view.table))
        if any(pipeline.execute()):
            return True
    return False


def _in_sqlite(config: RepoConfig, view: View) -> Iterator[Place]:
    with closing(connect(config)) as database:
        for table, quoted in sqlite_tables(database).items():
            if (project := table.removesuffix(f"_{view.table}")) != table:
                for (key,) in database.execute(f"SELECT entity_key FROM {quoted} LIMIT 1"):
                    if place := _place_of(key, view, 0):
                        yield replace(place, project=project)


def _place_of(key: bytes, view: View, database: int) -> Place | None:
    for version in (3, 2):
        if parsed := parse_key(key, view.join_keys, version):
            return Place(parsed.suffix.decode(errors="replace"), database, version, parsed.types)
    return None


def _database(config: RepoConfig) -> int:
    if config.online_store.type != "redis":
        return 0
    _, options = RedisOnlineStore._parse_connection_string(config.online_store.connection_string)
    return int(options.get("db", 0))
