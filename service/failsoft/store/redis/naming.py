"""The names that Feast gives to keys and hash fields in Redis.

Each entity has one hash, whose key is the entity key of `failsoft.store.keys` and then a suffix.
`table` is the name under which a view is stored, as in `View.table`.
"""

import mmh3
from feast.repo_config import RepoConfig


def key_suffix(config: RepoConfig) -> bytes:
    return config.project.encode()


def feature_field(table: str, feature: str) -> bytes:
    return mmh3.hash(f"{table}:{feature}", signed=False).to_bytes(4, "little")


def event_time_field(table: str) -> bytes:
    return f"_ts:{table}".encode()
