"""Finds forgotten customers in a shop's online store, as after Redis restarts from an old RDB.

The workspace has only their hashes, so it has to list the store's ids and hash each one.
"""

from collections.abc import Iterator
from contextlib import closing
from itertools import batched

import pandas as pd
from feast.repo_config import RepoConfig

from failsoft.store.keys import parse_key
from failsoft.store.redis.naming import key_suffix
from failsoft.store.sqlite import connect, sqlite_file
from failsoft.workspace.forgotten import Forgotten
from failsoft_offline.feast_repo.online_store import redis_client, sqlite_tables
from failsoft_offline.shop.features import KEY

_PAGE = 1000


def forgotten_in_store(config: RepoConfig, forgotten: Forgotten) -> list[str]:
    """List the forgotten ids that have rows in the store. It reads nothing if none is forgotten."""
    found: set[str] = set()
    for page in batched(_stored_ids(config) if forgotten.hashes else (), _PAGE, strict=False):
        ids = pd.Series(page)
        found.update(ids[forgotten.among(KEY, ids)])
    return sorted(found)


def _stored_ids(config: RepoConfig) -> Iterator[str]:
    suffix = key_suffix(config) if config.online_store.type == "redis" else b""
    for key in _stored_keys(config):
        parsed = parse_key(key, (KEY,), config.entity_key_serialization_version)
        if parsed and parsed.suffix == suffix:
            yield parsed.ids[0].decode(errors="replace")


def _stored_keys(config: RepoConfig) -> Iterator[bytes]:
    if config.online_store.type == "redis":
        with redis_client(config) as client:
            yield from client.scan_iter(match=b"*" + key_suffix(config), count=_PAGE)
    elif config.online_store.type == "sqlite" and sqlite_file(config).exists():
        with closing(connect(config)) as database:
            for table in sqlite_tables(database).values():
                for (key,) in database.execute(f"SELECT DISTINCT entity_key FROM {table}"):
                    yield key
