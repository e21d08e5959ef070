"""A connection to one Redis server that never gives a reply to the wrong command."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from typing import Any

from redis import exceptions

from failsoft.concurrency.busy_poll import BusyPoll
from failsoft.errors import StoreError
from failsoft.store.redis.handshake import new_connection, open_transport, to_store_error
from failsoft.store.redis.protocol import OnPush, RespProtocol
from failsoft.store.redis.wide_rows import is_refused_hgetall

Address = tuple[str, int]

_FEW_COMMANDS = 4
"""Busy-poll only up to this many. With more, the event loop has other work to do."""


def name_of(address: Address) -> str:
    return "{}:{}".format(*address)


class RedisConnection:
    """Connects and reconnects as needed, for one caller at a time. It raises only `StoreError`."""

    def __init__(
        self,
        address: Address | StoreError,
        options: Mapping[str, Any],
        in_cluster: bool = False,
        on_push: OnPush | None = None,
    ) -> None:
        self.address = address
        """Where the next round trip goes, or why that is not known."""
        self.connected_at = 0.0
        """When it last connected, by the wall clock."""
        self._options, self._in_cluster, self._on_push = options, in_cluster, on_push
        self._connection = new_connection(options)
        self._connected_to: Address | None = None
        self._connecting: asyncio.Task[StoreError | None] | None = None
        self._is_closed = False
        self._protocol: RespProtocol | None = None
        self._busy_poll = BusyPoll()

    def another(self, address: Address, on_push: OnPush | None = None) -> RedisConnection:
        """A new connection with the same options."""
        return RedisConnection(address, self._options, self._in_cluster, on_push)

    async def close(self) -> None:
        self._is_closed = True
        if self._connecting:
            self._connecting.cancel()
        await self._disconnect()

    async def connect(self) -> None:
        """Wait until connected. If the caller is cancelled, connecting continues for the next."""
        if self._connected_to != self.address:
            self._start_connecting()
        if handshake := self._connecting:
            await asyncio.wait([handshake])
            if not handshake.cancelled() and (error := handshake.result()):
                raise error
        if self._is_closed:
            raise StoreError("the server has left the store")

    async def round_trip(self, commands: Sequence[bytes]) -> list[Any]:
        """Return a reply for each command, or an exception where Redis refused that one key."""
        try:
            if self._connected_to == self.address:
                try:
                    return await self._exchange(commands)
                except exceptions.ConnectionError:
                    pass  # A server may close an idle connection, and that is no outage.
            await self.connect()
            return await self._exchange(commands)
        except (exceptions.RedisError, OSError) as error:
            raise to_store_error(error) from None

    async def ask(self, command: bytes, seconds: float) -> Any:
        """Send one command that is not part of a lookup, and return its reply within `seconds`."""
        return (await self.ask_all([command], seconds))[0]

    async def ask_all(self, commands: Sequence[bytes], seconds: float) -> list[Any]:
        """As `ask`, for several commands in one round trip."""
        try:
            async with asyncio.timeout(seconds):
                return await self.round_trip(commands)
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
            # Replies that are left unread would be returned for the next lookup's ids.
            await self._disconnect()
            self._start_connecting()
            raise

    def _is_about_one_key(self, error: Exception) -> bool:
        """Whether an error reply concerns only its key, and not the whole server."""
        if isinstance(error, exceptions.AskError):
            return self._in_cluster
        if is_refused_hgetall(error):
            return True
        return "WRONGTYPE" in str(error) or "Hash slot not served" in str(error)

    def _start_connecting(self) -> None:
        if not self._connecting and not self._is_closed:
            self._connecting = asyncio.create_task(self._reconnect())

    async def _reconnect(self) -> StoreError | None:
        try:
            await self._disconnect()
            if isinstance(address := self.address, StoreError):
                return type(address)(*address.args)
            self._connection.host, self._connection.port = address
            self._protocol = RespProtocol(
                await open_transport(self._connection), self._is_about_one_key, self._on_push
            )
            self._connected_to, self.connected_at = address, time.time()
        except (exceptions.RedisError, OSError) as error:
            await self._disconnect()
            return to_store_error(error)
        finally:
            self._connecting = None
        return None

    async def _disconnect(self) -> None:
        self._connected_to = None
        await self._connection.disconnect(nowait=True)
