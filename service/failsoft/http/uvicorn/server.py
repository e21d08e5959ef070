"""Configures and runs uvicorn. This file uses only its public interface."""

import asyncio
import socket
from typing import Any

import uvicorn

from failsoft.http.app import App
from failsoft.http.shutdown import GRACE_SECONDS, LAME_DUCK_SECONDS, enforce_stop_deadline
from failsoft.log import log

BACKLOG = 2048
_OPTIONS: dict[str, Any] = {
    "interface": "asgi3",
    "lifespan": "on",
    "ws": "none",
    "log_config": None,
    "access_log": False,
    "proxy_headers": False,
    "server_header": False,
    "backlog": BACKLOG,
    # Longer than a load balancer's minute, or it would reuse connections as they close.
    "timeout_keep_alive": 75,
    "timeout_lame_duck": LAME_DUCK_SECONDS,
    "timeout_graceful_shutdown": GRACE_SECONDS,
}


class HttpServer(uvicorn.Server):
    """A server that exits in time after SIGINT or SIGTERM. For the main thread only."""

    async def serve(self, sockets: list[socket.socket] | None = None) -> None:
        # It runs at the first `await`, after the loop and uvicorn have set up their own handlers.
        asyncio.get_running_loop().call_soon(enforce_stop_deadline)
        await super().serve(sockets)


def uvicorn_config(app: App, **options: Any) -> uvicorn.Config:
    """Configure the fast path if it works with this uvicorn, or else log why and do without it.

    `options` are those of `uvicorn.Config`. No event loop may be running on this thread.
    """
    try:
        from failsoft.http.uvicorn.self_test import tested_protocol

        options["http"] = asyncio.run(tested_protocol(_OPTIONS))
    except Exception as error:
        hint = "It is slower, with fewer limits on clients. Install the uvicorn that failsoft pins."
        log.warning("plain_uvicorn", version=uvicorn.__version__, cause=repr(error), hint=hint)
    return uvicorn.Config(app, **_OPTIONS | options)
