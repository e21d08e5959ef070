"""One Redis server: a link, behind a guard."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from failsoft.store.guard import Guard, Terms
from failsoft.store.redis_link import Link
from failsoft.store.redis_wire import packed


class Node:
    def __init__(self, name: str, link: Link, terms: Terms, probe_key: bytes) -> None:
        probe = [packed(b"HMGET", probe_key, b"probe")]
        self.guard = Guard(name, terms, partial(link.round_trip, probe), link.connect)
        self._link = link

    @property
    def guards(self) -> Sequence[Guard]:
        return [self.guard]

    async def open(self) -> None:
        await self.guard.start()

    async def close(self) -> None:
        self.guard.stop()
        await self._link.close()

    async def fetch(
        self, keys: Sequence[bytes], commands: Sequence[bytes], arrived: float
    ) -> list[Any] | int:
        """A reply or an exception for each command, or one outcome for them all."""
        return await self.guard.call(partial(self._link.round_trip, commands), arrived)
