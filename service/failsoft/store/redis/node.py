"""One Redis server: a connection behind a circuit breaker."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from failsoft.store.breaker import BreakerConfig, CircuitBreaker
from failsoft.store.redis.connection import RedisConnection
from failsoft.store.redis.protocol import pack_command


class Node:
    def __init__(
        self,
        name: str,
        connection: RedisConnection,
        breaker_config: BreakerConfig,
        probe_key: bytes,
    ) -> None:
        probe = [pack_command(b"HMGET", probe_key, b"probe")]
        self.breaker = CircuitBreaker(
            name, breaker_config, partial(connection.round_trip, probe), connection.connect
        )
        self.connection = connection

    @property
    def breakers(self) -> Sequence[CircuitBreaker]:
        return [self.breaker]

    @property
    def connected_at(self) -> float:
        return self.connection.connected_at

    def primaries(self) -> list[Node]:
        return [self]

    def primary_of(self, key: bytes) -> Node:
        return self

    async def open(self) -> None:
        await self.breaker.start()

    async def close(self) -> None:
        self.breaker.stop()
        await self.connection.close()

    async def fetch(
        self, keys: Sequence[bytes], commands: Sequence[bytes], arrived: float
    ) -> list[Any] | int:
        """Return a reply or an exception for each command, or one outcome code for them all."""
        return await self.breaker.call(partial(self.connection.round_trip, commands), arrived)
