"""Chooses the reader and the scanner for the type of online store.

The libraries for Postgres, MySQL and DynamoDB are optional, so their modules are imported late.
"""

from feast.repo_config import RepoConfig

from failsoft.core.schema import Schema
from failsoft.store.breaker import BreakerConfig
from failsoft.store.config import store_type
from failsoft.store.feast_drivers import FeastReader
from failsoft.store.hybrid import HybridReader, config_of
from failsoft.store.reader import Reader
from failsoft.store.redis.reader import RedisReader
from failsoft.store.redis.scanner import RedisScanner
from failsoft.store.remote import RemoteReader
from failsoft.store.scanner import Scanner
from failsoft.store.sqlite import SqliteReader, SqliteScanner

_READ_BY_TABLE_NAME = ("redis", "sqlite", "postgres", "mysql", "dynamodb", "remote")
_ADDRESS_OPTIONS = (
    "connection_string", "sentinel_master", "host", "hosts", "port", "database", "db_schema",
    "path", "region", "endpoint_url", "table_name_template", "project_id", "instance", "keyspace",
)  # fmt: skip


def store_address(config: RepoConfig) -> object:
    """What says which store this is, as JSON. A new password or time-out leaves it the same."""
    options = config.online_store.model_dump(mode="json")
    if store_type(config) == "redis":
        parts = options["connection_string"].split(",")
        options["connection_string"] = [it for it in parts if "=" not in it or it[:3] == "db="]
    place = {name: options[name] for name in _ADDRESS_OPTIONS if name in options}
    return store_type(config), config.project, config.entity_key_serialization_version, place


def needs_definitions(config: RepoConfig) -> bool:
    """Whether the store's reader uses `View.definition`."""
    return store_type(config) not in _READ_BY_TABLE_NAME


def reader_for(config: RepoConfig, schema: Schema, breaker_config: BreakerConfig) -> Reader:
    match store_type(config):
        case "redis":
            return RedisReader(config, schema, breaker_config)
        case "sqlite":
            return SqliteReader(config, schema, breaker_config)
        case "postgres":
            from failsoft.store.postgres.reader import PostgresReader

            return PostgresReader(config, schema, breaker_config)
        case "mysql":
            from failsoft.store.mysql import MysqlReader

            return MysqlReader(config, schema, breaker_config)
        case "dynamodb":
            from failsoft.store.dynamodb import DynamodbReader

            return DynamodbReader(config, schema, breaker_config)
        case "remote":
            return RemoteReader(config, schema, breaker_config)
        case "hybrid":
            return HybridReader(
                config,
                schema,
                lambda store, part: reader_for(config_of(config, store), part, breaker_config),
            )
    return FeastReader(config, schema, breaker_config)


def scanner_for(config: RepoConfig, schema: Schema, reader: Reader) -> Scanner | None:
    """None for a store that bills by the read, or cannot be listed.

    `reader` is one for the same store, which knows where its servers are.
    """
    if isinstance(reader, RedisReader):
        return RedisScanner(config, schema, reader.servers)
    match store_type(config):
        case "sqlite":
            return SqliteScanner(config, schema)
        case "postgres":
            from failsoft.store.postgres.scanner import PostgresScanner

            return PostgresScanner(config, schema)
        case "mysql":
            from failsoft.store.mysql import KEY_VERSION, MysqlScanner

            if config.entity_key_serialization_version == KEY_VERSION:
                return MysqlScanner(config, schema)
    return None
