"""Redis Cluster: each key goes to its own node, and each node has its own deadline and breaker."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot
from redis.exceptions import AskError, ClusterDownError, MovedError

from failsoft.errors import StoreError
from failsoft.store.breaker import BreakerConfig, CircuitBreaker
from failsoft.store.redis.connection import Address, RedisConnection, name_of
from failsoft.store.redis.node import Node
from failsoft.store.redis.protocol import pack_command

_Routes = dict[Node, list[int]]
"""Which of a batch's commands go to which node."""

_ASKING = pack_command(b"ASKING")
_CLUSTER_SLOTS = pack_command(b"CLUSTER", b"SLOTS")
_REFRESH_PAUSE_SECONDS = 0.25
_REFRESH_TIMEOUT_SECONDS = 1.0
_CLUSTER_ONLY_OPTIONS = (
    "cluster_error_retry_attempts",
    "dynamic_startup_nodes",
    "load_balancing_strategy",
    "read_from_replicas",
    "reinitialize_steps",
    "require_full_coverage",
    "skip_full_coverage_check",
)


class Cluster:
    def __init__(
        self,
        seeds: Sequence[Address],
        options: Mapping[str, Any],
        breaker_config: BreakerConfig,
        probe_key: bytes,
    ) -> None:
        self._options = {
            name: options[name] for name in options if name not in _CLUSTER_ONLY_OPTIONS
        }
        self._config = breaker_config
        self._probe_key = probe_key
        self._seeds = seeds
        self._nodes: dict[Address, Node] = {}
        self._owners = [self._node(seeds[0])] * REDIS_CLUSTER_HASH_SLOTS
        self._primaries: list[Node] = []
        """The nodes that own slots. It is empty until the map has been loaded."""
        self._map_is_stale = True
        self._refreshing: asyncio.Task[None] | None = None

    @property
    def breakers(self) -> Sequence[CircuitBreaker]:
        return [node.breaker for node in self._nodes.values()]

    @property
    def connected_at(self) -> float:
        return max([node.connected_at for node in self._nodes.values()])

    def primaries(self) -> list[Node]:
        return self._primaries

    def primary_of(self, key: bytes) -> Node:
        return self._owners[key_slot(key)]

    def expire_slot_map(self) -> None:
        """Have the map loaded again, for a caller that sends too few reads to be redirected."""
        self._map_is_stale = True

    async def open(self) -> None:
        await self._refresh_slots()
        await asyncio.gather(*(node.open() for node in self._nodes.values()))
        self._refreshing = asyncio.create_task(self._keep_refreshing())

    async def close(self) -> None:
        if self._refreshing:
            self._refreshing.cancel()
        for node in list(self._nodes.values()):
            await node.close()

    async def fetch(
        self, keys: Sequence[bytes], commands: Sequence[bytes], arrived: float
    ) -> list[Any]:
        """Send each command to its key's node. Return a reply, error or outcome code for each."""
        replies: list[Any] = [None] * len(keys)
        owners = self._owners
        routes: _Routes = defaultdict(list)
        for index, key in enumerate(keys):
            routes[owners[key_slot(key)]].append(index)

        async def send(node: Node, indexes: list[int], asking: bool = False) -> None:
            picked = [commands[index] for index in indexes]
            if asking:
                picked = [each for command in picked for each in (_ASKING, command)]
            answer = await node.fetch((), picked, arrived)
            if isinstance(answer, int):
                answer = [answer] * len(picked)
            for index, reply in zip(indexes, answer[1::2] if asking else answer, strict=True):
                replies[index] = reply

        if len(routes) == 1:
            await send(*next(iter(routes.items())))
        else:
            await asyncio.gather(*(send(*route) for route in routes.items()))
        if redirected := self._redirected(routes, replies):
            await asyncio.gather(*(send(*route, asking=True) for route in redirected.items()))
        return replies

    def _redirected(self, asked: _Routes, replies: list[Any]) -> _Routes:
        """Group the commands that got MOVED or ASK by the node that the reply names."""
        routes: _Routes = defaultdict(list)
        for node, indexes in asked.items():
            for index in indexes:
                if isinstance(reply := replies[index], list):
                    continue
                if isinstance(reply, AskError):
                    # Behind a load balancer, a node gives a port alone, and means its own host.
                    host = reply.host or node.breaker.name.rpartition(":")[0]
                    routes[self._node((host, reply.port))].append(index)
                self._map_is_stale |= isinstance(reply, MovedError | ClusterDownError)
        return routes

    async def _keep_refreshing(self) -> None:
        while True:
            await asyncio.sleep(_REFRESH_PAUSE_SECONDS)
            if self._map_is_stale or any(breaker.failure for breaker in self.breakers):
                await self._refresh_slots()

    async def _refresh_slots(self) -> None:
        """Reload the slot map, on a separate connection so that no lookup waits."""
        healthy = [address for address, node in self._nodes.items() if not node.breaker.failure]
        for address in dict.fromkeys([*healthy, *self._seeds, *self._nodes]):
            connection = RedisConnection(address, self._options)
            try:
                with suppress(StoreError):
                    if ranges := await connection.ask(_CLUSTER_SLOTS, _REFRESH_TIMEOUT_SECONDS):
                        return await self._assign_slots(ranges, asked=address)
            finally:
                await connection.close()
        return None

    async def _assign_slots(self, ranges: list[Any], asked: Address) -> None:
        for first, last, (host, port, *_), *_ in ranges:
            owner = self._node((host.decode() if host else asked[0], port))
            self._owners[first : last + 1] = [owner] * (last + 1 - first)
        self._map_is_stale = False
        owners = set(self._owners)
        self._primaries = list(owners)
        for address in [address for address, node in self._nodes.items() if node not in owners]:
            # One that still answers may be taking a slot over, with a lookup in flight.
            breaker = self._nodes[address].breaker
            if breaker.failure or not breaker.has_answered:
                await self._nodes.pop(address).close()

    def _node(self, address: Address) -> Node:
        if address not in self._nodes:
            connection = RedisConnection(address, self._options, in_cluster=True)
            self._nodes[address] = Node(name_of(address), connection, self._config, self._probe_key)
        return self._nodes[address]
