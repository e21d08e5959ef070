"""Checks at start-up that `FastPathProtocol` works with the installed uvicorn's internals."""

import asyncio
import re
import socket
from contextlib import closing
from inspect import isfunction, signature
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from uvicorn import Config, Server

from failsoft.http.buffers import Buffers
from failsoft.http.uvicorn.connection import BoundedProtocol, PipelineFlowControl
from failsoft.http.uvicorn.fast_path import FastCycle, FastPathProtocol

_POST = b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 4\r\n\r\necho"
_UPGRADE = _POST.replace(b"Host", b"Connection: upgrade\r\nUpgrade: h2c\r\nHost")


class _EchoApp:
    """Replaces `App` and its scoring route, so that the test reads no store and counts nothing."""

    def __init__(self) -> None:
        self.scoring, self.buffers = {b"/": self}, Buffers()

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        await Response(await Request(scope, receive).body())(scope, receive, send)

    def take(self, headers: object, body: bytes, respond: Any) -> None:
        if body != b"hang":
            asyncio.get_running_loop().call_soon(respond, body)


async def tested_protocol(options: dict[str, Any]) -> type[FastPathProtocol]:
    """Send requests through the class, with these `Config` options. Raise if anything is wrong."""
    for cls in (PipelineFlowControl, BoundedProtocol, FastPathProtocol, FastCycle):
        _check_subclass(cls, cls.__mro__[1:])
    server = Server(Config(_EchoApp(), **options))
    await server.on_tick(0)  # Sets the Date header.
    ours, client = socket.socketpair()
    with ours, client:
        # We call the protocol, and the transport does not, so that its errors are raised here.
        loop = asyncio.get_running_loop()
        transport, _ = await loop.connect_accepted_socket(asyncio.Protocol, ours)
        with closing(transport):
            await _send_requests(server, transport)
        ours.close()
        answers = client.recv(2**16)
    if re.findall(rb"(?<=HTTP/1.1 )\d+|echo", answers) != [b"200", b"echo"] * 7 + [b"400"]:
        raise ValueError(f"the test requests got wrong answers, ending in {answers[-200:]!r}")
    return FastPathProtocol


async def _send_requests(server: Server, transport: asyncio.Transport) -> None:
    """Shut down during a request. Then send repeated, pipelined, upgrading and invalid ones."""
    stopped, used = (FastPathProtocol(server.config, server.server_state, {}) for _ in range(2))
    stopped.connection_made(transport)
    stopped.data_received(_POST.replace(b"echo", b"hang"))
    stopped.retire(within=0)
    stopped.shutdown()
    stopped.connection_lost(ConnectionError())
    used.connection_made(transport)
    for data in (_POST, _POST, _POST * 2, _UPGRADE, _POST * 2 + b"invalid"):
        used.data_received(data)
        used.pause_writing()
        for _ in range(10):  # Turns of the loop, not seconds, so a busy machine cannot fail it.
            await asyncio.sleep(0)
            used.resume_writing()
    used.timeout_keep_alive_handler()


def _check_subclass(cls: Any, bases: tuple[type, ...]) -> None:
    """Find what no request shows: a new parameter, or an attribute that uvicorn no longer has.

    So the attributes that failsoft adds must start with an underscore.
    """
    inherited = {name for base in bases for name in getattr(base, "__static_attributes__", ())}
    for name, value in {**dict.fromkeys(cls.__static_attributes__), **vars(cls)}.items():
        method: Any = getattr(bases[0], name, None)
        if isfunction(method) and name != "__init__":
            signature(value).bind(*signature(method).parameters)
        elif not (isfunction(value) or name.startswith("_") or name in inherited):
            raise AttributeError(f"{bases[0].__name__} has no attribute {name}")
