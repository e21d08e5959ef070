"""Finds forgotten customers in a shop's online store, as after Redis restarts from an old RDB.

The workspace has only their hashes, so it has to list the store's ids and hash each one.
"""

import struct
from collections.abc import Iterator
from contextlib import closing
from itertools import batched

import pandas as pd
from feast.infra.key_encoding_utils import serialize_entity_key_prefix
from feast.repo_config import RepoConfig

from failsoft.store.sqlite import connect, sqlite_file
from failsoft.workspace.forgotten import Forgotten
from failsoft_offline.shop.features import KEY
from failsoft_offline.shop.online_store import _TABLES_OF_ROWS, _redis

_PAGE = 1000
_TYPE_AND_LENGTH = struct.Struct("<II")


def forgotten_in_store(config: RepoConfig, forgotten: Forgotten) -> list[str]:
    """The forgotten ids that have rows in the store. It reads nothing if none is forgotten."""
    found: set[str] = set()
    for page in batched(_stored_ids(config) if forgotten.hashes else (), _PAGE, strict=False):
        ids = pd.Series(page)
        found.update(ids[forgotten.among(KEY, ids)])
    return sorted(found)


def _stored_ids(config: RepoConfig) -> Iterator[str]:
    prefix = serialize_entity_key_prefix([KEY], config.entity_key_serialization_version)
    start = len(prefix) + _TYPE_AND_LENGTH.size
    suffix = config.project.encode() if config.online_store.type == "redis" else b""
    for key in _stored_keys(config):
        if key.startswith(prefix) and len(key) > start:
            _, length = _TYPE_AND_LENGTH.unpack_from(key, len(prefix))
            if key[start + length :] == suffix:
                yield key[start : start + length].decode(errors="replace")


def _stored_keys(config: RepoConfig) -> Iterator[bytes]:
    if config.online_store.type == "redis":
        with _redis(config) as client:
            yield from client.scan_iter(match=f"*{config.project}", count=_PAGE)
    elif config.online_store.type == "sqlite" and sqlite_file(config).exists():
        with closing(connect(config)) as database:
            for (table,) in database.execute(_TABLES_OF_ROWS).fetchall():
                for (key,) in database.execute(f'SELECT DISTINCT entity_key FROM "{table}"'):
                    yield key
