"""Runs the service under uvicorn: in this process or in several workers."""

import gc
import multiprocessing
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from failsoft.errors import FailsoftError, SettingsError
from failsoft.http.app import App
from failsoft.http.shutdown import on_stop_signal, send_signals_to_watchdog
from failsoft.http.supervisor import supervise
from failsoft.http.uvicorn.server import BACKLOG, HttpServer, uvicorn_config
from failsoft.log import log, log_to_stdout
from failsoft.runtime.access import check_safe_to_serve
from failsoft.runtime.service import Service
from failsoft.runtime.state import State, claim_state
from failsoft.workspace.paths import Workspace
from failsoft.workspace.settings import Settings, load_settings

_UNSENT_BYTES = 2**18
_TCP_NOTSENT_LOWAT = 25
"""Linux's number for it. Not every build of Python has the constant."""


def serve(
    workspace: Workspace, on_ready: Callable[[str], None] | None = None, **flags: Any
) -> None:
    """Serve until SIGINT or SIGTERM, after which the process has 21 s to exit.

    `flags` override the settings, and `on_ready` is called with the URL. It raises a
    `FailsoftError` if the workspace does not load or the port is in use.
    """
    log_to_stdout()
    send_signals_to_watchdog()
    # uvicorn raises the signal again once it has shut down, and the clean-up must still run.
    on_stop_signal(signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        load_and_listen(workspace, flags) as (service, state, listener),
    ):
        workers = service.settings.workers
        log.info("listening", url=url_of(listener), workers=workers)
        if on_ready:
            on_ready(url_of(listener))
        if workers == 1:
            _run(service, listener)
        else:
            # `service` has shown that the workspace loads. Each worker loads its own.
            supervise(partial(_run_worker, workspace, flags, state, listener), workers)


def _run_worker(
    workspace: Workspace,
    flags: dict[str, Any],
    state: State,
    listener: socket.socket,
    heartbeats: Connection,
) -> None:
    async def send_heartbeat() -> None:
        with suppress(OSError):  # The supervisor is gone, or has not read the earlier ones.
            heartbeats.send_bytes(b"")

    log_to_stdout()
    os.set_blocking(heartbeats.fileno(), False)
    threading.Thread(target=_stop_with_the_supervisor, daemon=True).start()
    with suppress(KeyboardInterrupt):
        try:
            service = Service.load(workspace, flags, state)
        except FailsoftError as error:
            log.error("worker_not_started", cause=str(error))
            sys.exit(1)
        _run(service, listener, callback_notify=send_heartbeat, timeout_notify=0)


def _stop_with_the_supervisor() -> None:
    """Stop this worker if the supervisor is killed, so that a new server can have the port."""
    if supervisor := multiprocessing.parent_process():
        supervisor.join()
        os.kill(os.getpid(), signal.SIGTERM)


def _run(service: Service, listener: socket.socket, **options: Any) -> None:
    server = HttpServer(uvicorn_config(App(service), **options))
    # A full collection over Feast's and pandas' objects would pause every request for 200 ms.
    gc.collect()
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
    # A reload runs on a thread, and the event loop then waits this long each time for the GIL.
    sys.setswitchinterval(0.0005)
    server.run([listener])


@contextmanager
def load_and_listen(
    workspace: Workspace, flags: dict[str, Any]
) -> Iterator[tuple[Service, State, socket.socket]]:
    """Check the settings, claim a state directory, load the service and bind the port."""
    workspace.facts()
    settings = load_settings(workspace, **flags)
    check_safe_to_serve(settings)
    with claim_state(settings.state_dir or workspace.state_dir) as state:
        service = Service.load(workspace, flags, state)
        with _listen(settings) as listener:
            yield service, state, listener


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server(
            (settings.host, settings.http_port), family=family, backlog=BACKLOG
        )
    except OSError as error:
        raise SettingsError(
            f"Cannot listen on {settings.host}:{settings.http_port}: {error.strerror}. "
            "Choose another --port or --host."
        ) from None
    if sys.platform == "linux":  # Otherwise it keeps megabytes for each client that does not read.
        listener.setsockopt(socket.IPPROTO_TCP, _TCP_NOTSENT_LOWAT, _UNSENT_BYTES)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
