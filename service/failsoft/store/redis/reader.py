"""Reads Redis directly, in Feast's layout and by Feast's configuration."""

import asyncio
from collections.abc import Sequence
from typing import Any

from feast.infra.online_stores.redis import RedisOnlineStore, RedisOnlineStoreConfig, RedisType
from feast.repo_config import RepoConfig

from failsoft.core.outcomes import ERROR, OK
from failsoft.core.schema import Ids, Schema
from failsoft.errors import SettingsError
from failsoft.store.breaker import BreakerConfig, CircuitBreaker
from failsoft.store.reader import LargeReadLimit, Rows
from failsoft.store.redis.cluster import Cluster
from failsoft.store.redis.connection import RedisConnection, name_of
from failsoft.store.redis.layout import HashLayout
from failsoft.store.redis.node import Node
from failsoft.store.redis.sentinel import SentinelPrimary

_FIELDS_PER_ROUND_TRIP = 8000
"""A few milliseconds of Redis's time, so that a large batch does not miss the deadline."""


class RedisReader:
    def __init__(self, config: RepoConfig, schema: Schema, breaker_config: BreakerConfig) -> None:
        self._schema = schema
        self._layouts = [HashLayout(schema, group, config) for group in schema.key_groups]
        fields = sum(len(layout.blank_reply) for layout in self._layouts)
        self._chunk_rows = max(1, _FIELDS_PER_ROUND_TRIP // fields)
        self._limit = LargeReadLimit(self._chunk_rows, round_trips=2)
        # A key shaped like the real ones, since an ACL may allow those alone.
        (probe_key,) = self._layouts[0].keys(schema.nobody, slice(0, 1))
        self._servers = _servers(config.online_store, breaker_config, probe_key)

    @property
    def breakers(self) -> Sequence[CircuitBreaker]:
        return self._servers.breakers

    async def open(self) -> None:
        await self._servers.open()

    async def close(self) -> None:
        await self._servers.close()

    async def read(self, ids: Ids, arrived: float) -> Rows:
        count = len(ids[0])
        rows = Rows.blank(self._schema, count)
        if isinstance(self._servers, Node) and (
            refusal := self._servers.breaker.fail_fast(arrived)
        ):
            rows.fail(slice(None), slice(None), refusal)  # No need to spell out the keys.
            return rows
        starts = range(0, count, self._chunk_rows)
        if len(starts) <= 2:
            await self._read_chunks(ids, starts, rows, arrived)
        else:  # Two take turns, so that one prepares or decodes while Redis works for the other.
            await asyncio.gather(
                self._read_chunks(ids, starts[::2], rows, arrived),
                self._read_chunks(ids, starts[1::2], rows, arrived),
            )
        return rows

    async def _read_chunks(self, ids: Ids, starts: range, rows: Rows, arrived: float) -> None:
        for start in starts:
            chunk = slice(start, min(start + self._chunk_rows, len(ids[0])))
            keys: list[bytes] = []
            commands: list[bytes] = []
            for layout in self._layouts:
                own = layout.keys(ids, chunk)
                keys += own
                commands += layout.commands(own)
            async with self._limit.for_rows(len(ids[0])):
                replies = await self._servers.fetch(keys, commands, arrived)
            if isinstance(replies, int):
                rows.fail(slice(None), chunk, replies)
                continue
            size = chunk.stop - start
            for position, layout in enumerate(self._layouts):
                _decode(layout, replies[position * size : (position + 1) * size], rows, chunk)


def _decode(layout: HashLayout, replies: list[Any], rows: Rows, chunk: slice) -> None:
    if set(map(type, replies)) != {list}:
        rows.fail(layout.views, chunk, [_failure_in(reply) for reply in replies])
        replies = [reply if isinstance(reply, list) else layout.blank_reply for reply in replies]
    layout.decode(replies, rows, chunk)


def _failure_in(reply: object) -> int:
    if isinstance(reply, list):
        return OK
    return reply if isinstance(reply, int) else ERROR


def _servers(
    store: RedisOnlineStoreConfig, breaker_config: BreakerConfig, probe_key: bytes
) -> Node | Cluster:
    nodes, options = RedisOnlineStore._parse_connection_string(store.connection_string)
    if not nodes or not all(node.get("port", "").isdecimal() for node in nodes):
        raise SettingsError(
            "Feast's connection_string must be host:port[,option=value...]. Correct it, "
            "set the variables that it names, or set FAILSOFT_REDIS_URL."
        )
    addresses = [(node["host"].strip(), int(node["port"])) for node in nodes]
    if store.redis_type == RedisType.redis_cluster:
        return Cluster(addresses, options, breaker_config, probe_key)
    if store.redis_type == RedisType.redis_sentinel:
        return SentinelPrimary(store.sentinel_master, addresses, options, breaker_config, probe_key)
    return Node(
        name_of(addresses[0]), RedisConnection(addresses[0], options), breaker_config, probe_key
    )
