"""One Redis server: a connection that is never out of step, behind a guard."""

import asyncio
import ssl
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import Any, Self

from redis import exceptions
from redis.asyncio import Connection, Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from failsoft.errors import CredentialsError, SettingsError, StoreError
from failsoft.store.guard import Guard, Terms
from failsoft.store.resp import packed
from failsoft.store.vigil import Vigil

Address = tuple[str, int]

CONNECT_SECONDS = 1.0
"""A handshake takes several round trips, so it has more time than a lookup."""


def new_connection(options: Mapping[str, Any]) -> Connection:
    """A connection for the options in Feast's connection string, with no timeout or retry."""
    ours = {
        "decode_responses": False,
        "health_check_interval": 0,
        "protocol": 2,
        "retry": Retry(NoBackoff(), 0),
        "socket_timeout": None,
    }
    # Feast reads options as JSON, which turns a password of digits into a number.
    texts = {name: str(options[name]) for name in ("username", "password") if name in options}
    try:
        connection = Redis(**{**options, **texts, **ours}).connection_pool.make_connection()
    except (TypeError, exceptions.RedisError) as error:
        raise SettingsError(
            f"redis-py refuses the options in Feast's connection_string ({type(error).__name__}). "
            "Check their names, and that no value holds a comma."
        ) from None
    assert isinstance(connection, Connection)
    return connection


class Node:
    def __init__(
        self,
        name: str,
        locate: Callable[[], Awaitable[Address]],
        options: Mapping[str, Any],
        terms: Terms,
        probe_key: bytes,
    ) -> None:
        """`locate` is asked before each connection, since Sentinel's answer changes."""
        probe = [packed(b"HMGET", probe_key, b"probe")]
        self.guard = Guard(name, terms, partial(self.round_trip, probe), self.connect)
        self._locate = locate
        self._vigil = Vigil()
        self._connection = new_connection(options)
        self._connecting: asyncio.Task[StoreError | None] | None = None

    @classmethod
    def at(
        cls, address: Address, options: Mapping[str, Any], terms: Terms, probe_key: bytes
    ) -> Self:
        async def locate() -> Address:
            return address

        return cls("{}:{}".format(*address), locate, options, terms, probe_key)

    async def open(self) -> None:
        await self.guard.start()

    async def fetch(
        self, keys: Sequence[bytes], commands: Sequence[bytes], arrived: float
    ) -> list[Any] | int:
        """A reply or an exception for each command, or one outcome for them all."""
        return await self.guard.call(partial(self.round_trip, commands), arrived)

    @property
    def guards(self) -> Sequence[Guard]:
        return [self.guard]

    async def close(self) -> None:
        self.guard.stop()
        if self._connecting:
            self._connecting.cancel()
        await self._connection.disconnect(nowait=True)

    async def connect(self) -> None:
        """Connecting goes on when its caller gives up, so that the next one finds it done."""
        if not self._connecting and not self._connection.is_connected:
            self._connecting = asyncio.create_task(self._shake_hands())
        if self._connecting and (error := await asyncio.shield(self._connecting)):
            raise error

    async def round_trip(self, commands: Sequence[bytes]) -> list[Any]:
        try:
            if self._connection.is_connected and not self._connecting:
                try:
                    return await self._exchange(commands)
                except exceptions.ConnectionError:
                    pass  # A server may close an idle connection, and that is no outage.
            await self.connect()
            return await self._exchange(commands)
        except (exceptions.RedisError, OSError) as error:
            raise _translated(error) from None

    async def _exchange(self, commands: Sequence[bytes]) -> list[Any]:
        read = self._connection.read_response
        replies: list[Any] = []
        try:
            await self._connection.send_packed_command(b"".join(commands), check_health=False)
            with self._vigil:
                for _ in commands:
                    try:
                        replies.append(await read())
                    except exceptions.ResponseError as error:
                        if not _is_about_one_key(error):
                            raise
                        replies.append(error.with_traceback(None))
        except BaseException:
            # Replies that are left unread would be taken for the next customers'.
            await self._connection.disconnect(nowait=True)
            raise
        return replies

    async def _shake_hands(self) -> StoreError | None:
        try:
            address = await self._locate()
            self._connection.host, self._connection.port = address
            async with asyncio.timeout(CONNECT_SECONDS):
                await self._connection.connect()
        except (exceptions.RedisError, OSError) as error:
            await self._connection.disconnect(nowait=True)
            return _translated(error)
        finally:
            self._connecting = None
        return None


def _is_about_one_key(error: exceptions.ResponseError) -> bool:
    """Any other error reply is about the whole server."""
    return isinstance(error, exceptions.AskError) or "WRONGTYPE" in str(error)


def _translated(error: Exception) -> StoreError:
    """Redis's own error replies may quote a key, so only their kind is passed on."""
    if isinstance(error, exceptions.AuthenticationError):
        return CredentialsError("Redis refused the user name or the password")
    if isinstance(error, exceptions.NoPermissionError):
        return CredentialsError("the Redis user may not read these keys")
    cause = error.__cause__ or error.__context__
    if isinstance(cause, ssl.SSLCertVerificationError):
        return CredentialsError(f"Redis's certificate was refused: {cause.verify_message}")
    if isinstance(error, exceptions.ResponseError):
        return StoreError(f"Redis refused the read ({error.status_code or type(error).__name__})")
    return StoreError(str(error) or "no connection could be made in time")
