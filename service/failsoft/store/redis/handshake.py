"""Connects through redis-py, and turns its errors into `StoreError`s."""

import asyncio
import ssl
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from redis import exceptions
from redis.asyncio import Connection, Redis, SSLConnection
from redis.asyncio.connection import RedisSSLContext
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from failsoft.errors import CredentialsError, MisconfiguredError, SettingsError, StoreError

_CONNECT_SECONDS = 1.0
"""A handshake may take several round trips, so it has more time than a lookup."""
_ALERT_SECONDS = 0.1

_tls_contexts: dict[str, RedisSSLContext] = {}
"""By options. Making one blocks for 20 ms, and a Cluster makes new connections while it serves."""


def new_connection(options: Mapping[str, Any]) -> Connection:
    """Build a connection from Feast's options, with no timeouts, retries or health checks."""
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
            connection.ssl_context.get()  # Later, a wrong file would look like an outage.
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


async def open_transport(connection: Connection) -> asyncio.WriteTransport:
    async with asyncio.timeout(_CONNECT_SECONDS):
        if isinstance(connection, SSLConnection):
            await _connect_over_tls(connection)
        else:
            await connection.connect()
    assert connection._writer
    return connection._writer.transport


async def _connect_over_tls(connection: SSLConnection) -> None:
    """Under TLS 1.3, Redis refuses a certificate after the handshake, with an alert."""
    with suppress(exceptions.ConnectionError):
        connection.redis_connect_func = _send_hello
        await connection.connect()
        return
    # Redis also closes the socket, and sending HELLO can turn that into a reset with no cause.
    connection.redis_connect_func = _wait_for_alert
    await connection.connect()


async def _send_hello(connection: Any) -> None:
    await connection.on_connect()
    await connection.send_command("HELLO")  # No ACL forbids it, and any reply will do.
    with suppress(exceptions.ResponseError):
        await connection.read_response()


async def _wait_for_alert(connection: Any) -> None:
    try:
        with suppress(TimeoutError):
            await asyncio.wait_for(connection._reader.read(1), _ALERT_SECONDS)
    except OSError as error:
        raise exceptions.ConnectionError("Redis closed the connection") from error
    await _send_hello(connection)


def to_store_error(error: Exception) -> StoreError:
    """Convert a redis-py error. Error replies may quote a key, so only their kind is kept."""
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
