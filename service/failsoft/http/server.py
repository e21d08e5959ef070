"""Runs the service under uvicorn: in this process, in several, or on a thread."""

import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NoReturn

from failsoft.errors import SettingsError
from failsoft.http.app import App
from failsoft.http.shutdown import on_stop_signal, send_signals_to_watchdog
from failsoft.http.supervisor import supervise
from failsoft.http.uvicorn.server import BACKLOG, Runner
from failsoft.http.worker import run_worker, tune_interpreter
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

    `flags` are settings, and `on_ready` is given the URL.
    """
    log_to_stdout()
    send_signals_to_watchdog()
    # uvicorn raises the signal again once it has shut down, and there is more to tidy.
    on_stop_signal(_interrupt)
    with suppress(KeyboardInterrupt), _prepared(workspace, flags) as (service, state, listener):
        workers = service.settings.workers
        log.info("listening", url=_url(listener), workers=workers)
        if on_ready:
            on_ready(_url(listener))
        if workers == 1:
            tune_interpreter()
            Runner(App(service), has_watchdog=True).run([listener])
        else:
            # `service` has shown that the workspace loads. Each worker loads its own.
            supervise(partial(run_worker, workspace, flags, state, listener), workers)


def _interrupt() -> NoReturn:
    raise KeyboardInterrupt


@contextmanager
def embedded(workspace: Workspace, **flags: Any) -> Iterator[tuple[Service, str]]:
    """The service and its URL, on a thread and a free port, for the length of a block."""
    with _prepared(workspace, {"host": "127.0.0.1", "http_port": 0} | flags) as prepared:
        service, _, listener = prepared
        server = Runner(App(service), timeout_lame_duck=0)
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
        listener = socket.create_server(
            (settings.host, settings.http_port), family=family, backlog=BACKLOG
        )
    except OSError as error:
        raise SettingsError(
            f"Cannot listen on {settings.host}:{settings.http_port}: {error.strerror}. "
            "Choose another --port or --host."
        ) from None
    if sys.platform == "linux":  # Or it keeps megabytes for each client that does not read.
        listener.setsockopt(socket.IPPROTO_TCP, _TCP_NOTSENT_LOWAT, _UNSENT_BYTES)
    return listener


def _url(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
