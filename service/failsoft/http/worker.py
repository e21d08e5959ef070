"""What each of several workers runs."""

import gc
import multiprocessing
import os
import signal
import socket
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from failsoft.errors import FailsoftError
from failsoft.http.app import App
from failsoft.http.uvicorn.server import Runner
from failsoft.log import log, log_to_stdout
from failsoft.runtime.service import Service
from failsoft.runtime.state import State
from failsoft.workspace.paths import Workspace


def run_worker(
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
            app = App(Service(workspace, flags, state))
        except FailsoftError as error:
            log.error("worker_not_started", cause=str(error))
            sys.exit(1)
        tune_interpreter()
        Runner(app, callback_notify=send_heartbeat, timeout_notify=0).run([listener])


def _stop_with_the_supervisor() -> None:
    """A worker that outlived a killed supervisor would keep the port from its successor."""
    if supervisor := multiprocessing.parent_process():
        supervisor.join()
        os.kill(os.getpid(), signal.SIGTERM)


def tune_interpreter() -> None:
    """Call it once everything is loaded."""
    # A full collection over Feast's and pandas' objects would pause every request for 200 ms.
    gc.collect()
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
    # A reload runs on a thread, and the event loop waits this long for each turn it gets.
    sys.setswitchinterval(0.0005)
