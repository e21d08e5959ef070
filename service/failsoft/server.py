"""Runs the service under uvicorn: in this process, in several, or on a thread."""

import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import uvicorn
from uvicorn.supervisors import Multiprocess

from failsoft.errors import SettingsError
from failsoft.http.access import check_safe_to_serve
from failsoft.http.app import App
from failsoft.http.shortcut import Shortcut
from failsoft.log import log, log_to_stdout
from failsoft.service import Service
from failsoft.settings import Settings, load_settings
from failsoft.state import State, claim_state
from failsoft.worker import tune_interpreter, worker_app
from failsoft.workspace import Workspace

_BACKLOG = 2048
_KEEP_ALIVE_SECONDS = 75
"""Longer than a load balancer's minute, or it would reuse connections as they close."""


def serve(
    workspace: Workspace, on_ready: Callable[[str], None] | None = None, **flags: Any
) -> None:
    """Serve until SIGINT or SIGTERM. `flags` are settings, and `on_ready` is given the URL."""
    log_to_stdout()
    with suppress(KeyboardInterrupt), _prepared(workspace, flags) as (service, state, listener):
        workers = service.settings.workers
        log.info("listening", url=_url(listener), workers=workers)
        # uvicorn raises the signal again once it has shut down, and there is more to tidy.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        if on_ready:
            on_ready(_url(listener))
        if workers == 1:
            tune_interpreter()
            uvicorn.Server(_config(App(service))).run([listener])
        else:
            # `service` has shown that the workspace loads. Each worker loads its own.
            worker = partial(worker_app, workspace, flags, state)
            Multiprocess(_config(worker, factory=True, workers=workers), [listener]).run()


@contextmanager
def embedded(workspace: Workspace, **flags: Any) -> Iterator[tuple[Service, str]]:
    """The service and its URL, on a thread and a free port, for the length of a block."""
    with _prepared(workspace, {"host": "127.0.0.1", "http_port": 0} | flags) as prepared:
        service, _, listener = prepared
        server = uvicorn.Server(_config(App(service), timeout_lame_duck=0))
        thread = threading.Thread(target=server.run, args=([listener.dup()],), daemon=True)
        thread.start()
        try:
            yield service, _url(listener)
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def _prepared(
    workspace: Workspace, flags: dict[str, Any]
) -> Iterator[tuple[Service, State, socket.socket]]:
    workspace.facts()
    settings = load_settings(workspace, **flags)
    check_safe_to_serve(settings)
    with claim_state(settings.state_dir or workspace.state_dir) as state:
        service = Service(workspace, flags, state)
        with _listen(settings) as listener:
            yield service, state, listener


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server(
            (settings.host, settings.http_port), family=family, backlog=_BACKLOG
        )
    except OSError as error:
        raise SettingsError(
            f"Cannot listen on {settings.host}:{settings.http_port}: {error.strerror}. "
            "Choose another --port or --host."
        ) from None


def _url(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _config(app: Any, **options: Any) -> uvicorn.Config:
    defaults: dict[str, Any] = {
        "http": Shortcut,
        "interface": "asgi3",
        "lifespan": "on",
        "ws": "none",
        "log_config": None,
        "access_log": False,
        "proxy_headers": False,
        "server_header": False,
        "date_header": False,
        "backlog": _BACKLOG,
        "timeout_keep_alive": _KEEP_ALIVE_SECONDS,
        "timeout_lame_duck": 1,
        "timeout_graceful_shutdown": 20,
        "timeout_worker_healthcheck": 10,
    }
    return uvicorn.Config(app, **defaults | options)
