"""Reads Redis directly, in Feast's layout and by Feast's configuration."""

import asyncio
from collections.abc import Sequence
from typing import Any

from feast.infra.online_stores.redis import RedisOnlineStore, RedisOnlineStoreConfig, RedisType
from feast.repo_config import RepoConfig

from failsoft.core.schema import Ids, Schema
from failsoft.errors import SettingsError
from failsoft.store.breaker import BreakerConfig, CircuitBreaker
from failsoft.store.reader import LargeReadLimit, Rows, join_rows
from failsoft.store.redis.cluster import Cluster
from failsoft.store.redis.connection import RedisConnection, name_of
from failsoft.store.redis.layout import HashLayout, decode_replies
from failsoft.store.redis.node import Node
from failsoft.store.redis.sentinel import SentinelPrimary

_FIELDS_PER_ROUND_TRIP, _WIDE_FIELDS_PER_ROUND_TRIP = 12_000, 8000
"""A few milliseconds of Redis's time, so that a large batch does not miss the deadline.

A field of a wide row takes longer to find.
"""
_ROWS_PER_ROUND_TRIP = 1000


class RedisReader:
    def __init__(
        self,
        config: RepoConfig,
        schema: Schema,
        breaker_config: BreakerConfig,
        shared: RedisReader | None = None,
    ) -> None:
        """With `shared`, it uses that reader's connections and breakers."""
        self._config, self._schema, self._breaker_config = config, schema, breaker_config
        self._layouts = [HashLayout(schema, group, config) for group in schema.key_groups]
        self._is_wide = any(layout.wide for layout in self._layouts)
        fields = sum(len(layout.blank_reply) for layout in self._layouts)
        most_fields = _WIDE_FIELDS_PER_ROUND_TRIP if self._is_wide else _FIELDS_PER_ROUND_TRIP
        self._chunk_rows = min(max(1, most_fields // fields), _ROWS_PER_ROUND_TRIP)
        self._limit: LargeReadLimit = (
            shared._limit.for_chunks_of(self._chunk_rows)
            if shared
            else LargeReadLimit(self._chunk_rows, round_trips=2)
        )
        # A key shaped like the real ones, since an ACL may allow those alone.
        (probe_key,) = self._layouts[0].keys(schema.nobody, slice(0, 1))
        self.servers: Node | Cluster = (
            shared.servers if shared else _servers(config.online_store, breaker_config, probe_key)
        )

    def for_schema(self, schema: Schema) -> RedisReader:
        return RedisReader(self._config, schema, self._breaker_config, self)

    @property
    def breakers(self) -> Sequence[CircuitBreaker]:
        return self.servers.breakers

    @property
    def connected_at(self) -> float:
        return self.servers.connected_at

    async def open(self) -> None:
        await self.servers.open()

    async def close(self) -> None:
        await self.servers.close()

    async def read(self, ids: Ids, arrived: float) -> Rows:
        count, servers = len(ids[0]), self.servers
        if isinstance(servers, Node) and (outcome := servers.breaker.fail_fast(arrived)):
            return Rows.failed(self._schema, count, outcome)  # No need to build the keys.
        if count <= self._chunk_rows:
            return await self._read_chunk(ids, 0, arrived)
        starts = range(0, count, self._chunk_rows)
        unread, chunks = iter(starts), {}

        async def read_chunks() -> None:
            for start in unread:
                chunks[start] = await self._read_chunk(ids, start, arrived)

        # Two take turns, so that one prepares or decodes while Redis works for the other.
        await asyncio.gather(read_chunks(), read_chunks())
        return join_rows([chunks[start] for start in starts])

    async def _read_chunk(self, ids: Ids, start: int, arrived: float) -> Rows:
        chunk = slice(start, min(start + self._chunk_rows, len(ids[0])))
        if self._is_wide:
            replies = await self._fetch_wide(ids, chunk, arrived)
        else:
            commands: list[bytes] = []
            for layout in self._layouts:
                commands += layout.commands(ids, chunk)
            async with self._limit.for_rows(len(ids[0])):
                replies = await self.servers.fetch(self._keys(ids, chunk), commands, arrived)
        if isinstance(replies, int):
            return Rows.failed(self._schema, chunk.stop - start, replies)
        return decode_replies(self._schema, self._layouts, replies)

    async def _fetch_wide(self, ids: Ids, chunk: slice, arrived: float) -> list[Any] | int:
        """Read some rows with HGETALL, and return all replies as HMGET would give them."""
        count, whole = chunk.stop - chunk.start, []
        commands: list[bytes] = []
        for layout in self._layouts:
            rows = layout.wide.rows_to_read_whole(count) if layout.wide else 0
            if layout.wide and rows:
                whole.append((layout.wide, slice(len(commands), len(commands) + rows)))
                commands += layout.whole_commands(ids, slice(chunk.start, chunk.start + rows))
            if rows < count:
                commands += layout.commands(ids, slice(chunk.start + rows, chunk.stop))
        async with self._limit.for_rows(len(ids[0])):
            replies = await self.servers.fetch(self._keys(ids, chunk), commands, arrived)
        if isinstance(replies, int):
            return replies
        for wide, own in whole:
            if (fields := wide.as_fields(replies[own])) is None:
                return await self._fetch_wide(ids, chunk, arrived)
            replies[own] = fields
        return replies

    def _keys(self, ids: Ids, chunk: slice) -> Sequence[bytes]:
        """Only a cluster needs them, to choose each command's node."""
        if isinstance(self.servers, Node):
            return ()
        return [key for layout in self._layouts for key in layout.keys(ids, chunk)]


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
