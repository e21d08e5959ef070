"""Which reader a store gets."""

from feast.repo_config import RepoConfig

from failsoft.schema import Schema
from failsoft.store.feast_reader import FeastReader
from failsoft.store.guard import Terms
from failsoft.store.reader import Reader
from failsoft.store.redis_reader import RedisReader
from failsoft.store.sqlite_reader import SqliteReader


def reader_for(config: RepoConfig, schema: Schema, terms: Terms) -> Reader:
    match config.online_store.type:
        case "redis":
            return RedisReader(config, schema, terms)
        case "sqlite" | "feast.infra.online_stores.sqlite.SqliteOnlineStore":
            return SqliteReader(config, schema, terms)
    return FeastReader(config, schema, terms)
