"""A connection to one Redis server that is never out of step with its replies."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

from redis import exceptions

from failsoft.concurrency.busy_poll import BusyPoll
from failsoft.errors import StoreError
from failsoft.store.redis.handshake import new_connection, shake_hands, translated
from failsoft.store.redis.protocol import RespProtocol

Address = tuple[str, int]

_FEW_COMMANDS = 4
"""More come from a crowd or a batch, and then the loop has better things to do than poll."""


def name_of(address: Address) -> str:
    return "{}:{}".format(*address)


class RedisConnection:
    """One caller at a time. It raises only `StoreError`."""

    def __init__(
        self, address: Address | StoreError, options: Mapping[str, Any], in_cluster: bool = False
    ) -> None:
        self.address = address
        """Where the next round trip goes, or why that is not known."""
        self._in_cluster = in_cluster
        self._connection = new_connection(options)
        self._connected_to: Address | None = None
        self._connecting: asyncio.Task[StoreError | None] | None = None
        self._is_closed = False
        self._protocol: RespProtocol | None = None
        self._busy_poll = BusyPoll()

    async def close(self) -> None:
        self._is_closed = True
        if self._connecting:
            self._connecting.cancel()
        await self._disconnect()

    async def connect(self) -> None:
        """Connecting goes on when its caller gives up, so that the next one finds it done."""
        if self._connected_to != self.address:
            self._start_connecting()
        if handshake := self._connecting:
            await asyncio.wait([handshake])
            if not handshake.cancelled() and (error := handshake.result()):
                raise error
        if self._is_closed:
            raise StoreError("the server has left the store")

    async def round_trip(self, commands: Sequence[bytes]) -> list[Any]:
        """A reply for each command, or an exception where Redis refused that one key."""
        try:
            if self._connected_to == self.address:
                try:
                    return await self._exchange(commands)
                except exceptions.ConnectionError:
                    pass  # A server may close an idle connection, and that is no outage.
            await self.connect()
            return await self._exchange(commands)
        except (exceptions.RedisError, OSError) as error:
            raise translated(error) from None

    async def ask(self, command: bytes, seconds: float) -> Any:
        """One reply, for a question that no lookup is waiting on."""
        try:
            async with asyncio.timeout(seconds):
                return (await self.round_trip([command]))[0]
        except TimeoutError:
            raise StoreError("no reply in time") from None

    async def _exchange(self, commands: Sequence[bytes]) -> list[Any]:
        assert self._protocol
        try:
            replies = self._protocol.exchange(commands)
            if len(commands) > _FEW_COMMANDS:
                return await replies
            with self._busy_poll:
                return await replies
        except BaseException:
            # Replies that are left unread would be taken for the next customers'.
            await self._disconnect()
            self._start_connecting()
            raise

    def _is_about_one_key(self, error: Exception) -> bool:
        """Any other error reply is about the whole server."""
        if isinstance(error, exceptions.AskError):
            return self._in_cluster
        return "WRONGTYPE" in str(error) or "Hash slot not served" in str(error)

    def _start_connecting(self) -> None:
        if not self._connecting and not self._is_closed:
            self._connecting = asyncio.create_task(self._shake_hands())

    async def _shake_hands(self) -> StoreError | None:
        try:
            await self._disconnect()
            if isinstance(address := self.address, StoreError):
                return type(address)(*address.args)
            self._connection.host, self._connection.port = address
            self._protocol = RespProtocol(
                await shake_hands(self._connection), self._is_about_one_key
            )
            self._connected_to = address
        except (exceptions.RedisError, OSError) as error:
            await self._disconnect()
            return translated(error)
        finally:
            self._connecting = None
        return None

    async def _disconnect(self) -> None:
        self._connected_to = None
        await self._connection.disconnect(nowait=True)
