"""Chooses the reader for the type of online store."""

from feast.repo_config import RepoConfig

from failsoft.core.schema import Schema
from failsoft.store.breaker import BreakerConfig
from failsoft.store.feast_drivers import FeastReader
from failsoft.store.reader import Reader
from failsoft.store.redis.reader import RedisReader
from failsoft.store.sqlite import SqliteReader


def reader_for(config: RepoConfig, schema: Schema, breaker_config: BreakerConfig) -> Reader:
    match config.online_store.type:
        case "redis":
            return RedisReader(config, schema, breaker_config)
        case "sqlite" | "feast.infra.online_stores.sqlite.SqliteOnlineStore":
            return SqliteReader(config, schema, breaker_config)
    return FeastReader(config, schema, breaker_config)
