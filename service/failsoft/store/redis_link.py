"""A connection to one Redis server that is never out of step with its replies."""

import asyncio
import ssl
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from redis import exceptions
from redis.asyncio import Connection, Redis, SSLConnection
from redis.asyncio.connection import RedisSSLContext
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from failsoft.errors import CredentialsError, MisconfiguredError, SettingsError, StoreError
from failsoft.store.redis_wire import Wire
from failsoft.vigil import Vigil

Address = tuple[str, int]

_CONNECT_SECONDS = 1.0
"""A handshake may take several round trips, so it has more time than a lookup."""
_ALERT_SECONDS = 0.1
_FEW_COMMANDS = 4
"""More come from a crowd or a batch, and then the loop has better things to do than poll."""

_tls_contexts: dict[str, RedisSSLContext] = {}
"""By options. Making one blocks for 20 ms, and a Cluster makes new links while it serves."""


def name_of(address: Address) -> str:
    return "{}:{}".format(*address)


class Link:
    """One caller at a time. It raises only `StoreError`."""

    def __init__(
        self, address: Address | StoreError, options: Mapping[str, Any], in_cluster: bool = False
    ) -> None:
        self.address = address
        """Where the next round trip goes, or why that is not known."""
        self._in_cluster = in_cluster
        self._connection = _new_connection(options)
        self._connected_to: Address | None = None
        self._connecting: asyncio.Task[StoreError | None] | None = None
        self._is_closed = self._has_tried = False
        self._wire: Wire | None = None
        self._vigil = Vigil()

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
            raise _translated(error) from None

    async def ask(self, command: bytes, seconds: float) -> Any:
        """One reply, for a question that no lookup is waiting on."""
        try:
            async with asyncio.timeout(seconds):
                return (await self.round_trip([command]))[0]
        except TimeoutError:
            raise StoreError("no reply in time") from None

    async def _exchange(self, commands: Sequence[bytes]) -> list[Any]:
        assert self._wire
        try:
            replies = self._wire.exchange(commands)
            if len(commands) > _FEW_COMMANDS:
                return await replies
            with self._vigil:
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
            if isinstance(self._connection, SSLConnection):
                is_suspect = self._has_tried and not (self._wire and self._wire.has_replied)
                self._connection.redis_connect_func = _listen_first if is_suspect else None
            self._has_tried = True
            async with asyncio.timeout(_CONNECT_SECONDS):
                await self._connection.connect()
            assert self._connection._writer
            self._wire = Wire(self._connection._writer.transport, self._is_about_one_key)
            self._connected_to = address
        except (exceptions.RedisError, OSError) as error:
            await self._disconnect()
            return _translated(error)
        finally:
            self._connecting = None
        return None

    async def _disconnect(self) -> None:
        self._connected_to = None
        await self._connection.disconnect(nowait=True)


async def _listen_first(connection: Any) -> None:
    """Redis hangs up on a certificate that it refuses. A command would turn that into a reset."""
    try:
        with suppress(TimeoutError):
            await asyncio.wait_for(connection._reader.read(1), _ALERT_SECONDS)
    except OSError as error:
        raise exceptions.ConnectionError("Redis closed the connection") from error
    await connection.on_connect()


def _new_connection(options: Mapping[str, Any]) -> Connection:
    """For the options in Feast's connection string, with no timeout, retry or small talk."""
    ours = {
        "decode_responses": False,
        "driver_info": None,
        "health_check_interval": 0,
        "protocol": 2,
        "retry": Retry(NoBackoff(), 0),
        "socket_timeout": None,
    }
    try:
        connection = Redis(**{**options, **ours}).connection_pool.make_connection()
        if isinstance(connection, SSLConnection):
            connection.ssl_context = _tls_contexts.setdefault(repr(options), connection.ssl_context)
            connection.ssl_context.get()  # Left for later, a wrong file would pass for an outage.
    except OSError as error:
        raise SettingsError(
            f"A TLS file in Feast's connection_string cannot be used: {error.strerror}. "
            "Check ssl_ca_certs, ssl_certfile and ssl_keyfile."
        ) from None
    except (TypeError, exceptions.RedisError) as error:
        raise SettingsError(
            f"redis-py refuses the options in Feast's connection_string ({type(error).__name__}). "
            "Check their names, and that no value holds a comma."
        ) from None
    assert isinstance(connection, Connection)
    return connection


def _translated(error: Exception) -> StoreError:
    """Redis's own error replies may quote a key, so only their kind is passed on."""
    cause = error.__cause__ or error.__context__
    match error:
        case exceptions.AuthenticationError():
            return CredentialsError("Redis refused the user name or the password")
        case exceptions.NoPermissionError():
            return CredentialsError("the Redis user may not read these keys")
        case _ if isinstance(cause, ssl.SSLCertVerificationError):
            return CredentialsError(f"Redis's certificate was refused: {cause.verify_message}")
        case _ if isinstance(cause, ssl.SSLError) and "ALERT" in str(cause):
            return CredentialsError(f"Redis refused the client's certificate: {cause.reason}")
        case exceptions.AskError():
            return MisconfiguredError("Redis is a Cluster, so set redis_type: redis_cluster")
        case exceptions.ResponseError() if "DB index" in str(error) or "SELECT" in str(error):
            return MisconfiguredError("Redis has no database of that number")
        case exceptions.ResponseError() if str(error).startswith("unknown command"):
            return MisconfiguredError("the server is not what redis_type says")
        case exceptions.ResponseError():
            kind = error.status_code or str(error).partition(" ")[0]
            return StoreError(f"Redis refused the read ({kind})")
    return StoreError(str(error) or "no connection could be made in time")
