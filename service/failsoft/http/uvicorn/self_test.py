"""Checks at start-up that `FastPathProtocol` works with the installed uvicorn's internals."""

import asyncio
import re
import socket
from inspect import isfunction, signature
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from uvicorn import Config, Server

from failsoft.http.buffers import Buffers
from failsoft.http.uvicorn.fast_path import FastPathProtocol

_POST = b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 4\r\n\r\necho"
_UPGRADE = _POST.replace(b"Host", b"Connection: upgrade\r\nUpgrade: h2c\r\nHost")


class _EchoApp:
    """Replaces `App` and its scoring route, so that the test reads no store and counts nothing."""

    def __init__(self) -> None:
        self.scoring, self.buffers = {b"/": self}, Buffers()

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        await Response(await Request(scope, receive).body())(scope, receive, send)

    def take(self, headers: object, body: bytes, respond: Any) -> None:
        asyncio.get_running_loop().call_soon(respond, body)


async def tested_protocol(options: dict[str, Any]) -> type[FastPathProtocol]:
    """Run a connection through the class, with these `Config` options. Raise if anything fails."""
    server = Server(Config(_EchoApp(), **options))
    await server.on_tick(0)  # Sets the Date header.
    protocol = FastPathProtocol(
        config=server.config, server_state=server.server_state, app_state={}
    )
    ours, client = socket.socketpair()
    with ours, client:
        # The protocol is called from here, not by the transport, so that its errors are raised.
        transport, _ = await protocol.loop.connect_accepted_socket(asyncio.Protocol, ours)
        try:
            await _exercise(protocol, transport)
        finally:
            transport.abort()
        answers = client.recv(2**16, socket.MSG_DONTWAIT)
    if re.findall(rb"(?<=HTTP/1.1 )\d+|echo", answers) != [b"200", b"echo"] * 7 + [b"400"]:
        raise ValueError(f"the test requests got wrong answers, ending in {answers[-200:]!r}")
    # A parameter that uvicorn has added with a default would pass the calls above.
    for cls in (*FastPathProtocol.__mro__[:2], type(protocol.flow)):
        for name, method in vars(cls).items():
            if isfunction(base := getattr(cls.__mro__[1], name, None)) and name != "__init__":
                signature(method).bind(*signature(base).parameters)
    return FastPathProtocol


async def _exercise(protocol: FastPathProtocol, transport: asyncio.Transport) -> None:
    """Send new, repeated, pipelined, upgrading and invalid requests, and then shut down."""
    protocol.connection_made(transport)
    for data in (_POST, _POST, _POST * 2, _UPGRADE, _POST * 2 + b"invalid"):
        protocol.data_received(data)
        protocol.pause_writing()
        for _ in range(10):  # Turns of the loop, not seconds, so a busy machine cannot fail it.
            await asyncio.sleep(0)
            protocol.resume_writing()
    protocol.retire(within=0)
    protocol.timeout_keep_alive_handler()
    protocol.shutdown()
    protocol.connection_lost(None)
