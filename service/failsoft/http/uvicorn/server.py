"""uvicorn's server, with failsoft's connection class, timeouts and signal handling."""

from collections.abc import Generator
from contextlib import contextmanager
from types import FrameType
from typing import Any

import uvicorn

from failsoft.http.app import App
from failsoft.http.shutdown import (
    GRACE_SECONDS,
    LAME_DUCK_SECONDS,
    send_signals_to_watchdog,
    start_countdown,
)
from failsoft.http.uvicorn.fast_path import FastPathProtocol

BACKLOG = 2048
_KEEP_ALIVE_SECONDS = 75
"""Longer than a load balancer's minute, or it would reuse connections as they close."""


class Runner(uvicorn.Server):
    def __init__(self, app: App, *, has_watchdog: bool = False, **options: Any) -> None:
        """`options` are those of `uvicorn.Config`."""
        defaults: dict[str, Any] = {
            "http": FastPathProtocol,
            "interface": "asgi3",
            "lifespan": "on",
            "ws": "none",
            "log_config": None,
            "access_log": False,
            "proxy_headers": False,
            "server_header": False,
            "backlog": BACKLOG,
            "timeout_keep_alive": _KEEP_ALIVE_SECONDS,
            "timeout_lame_duck": LAME_DUCK_SECONDS,
            "timeout_graceful_shutdown": GRACE_SECONDS,
        }
        super().__init__(uvicorn.Config(app, **defaults | options))
        self._has_watchdog = has_watchdog

    @contextmanager
    def capture_signals(self) -> Generator[None]:
        if self._has_watchdog:
            send_signals_to_watchdog()
        with super().capture_signals():
            yield

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        start_countdown()
        super().handle_exit(sig, frame)
