"""What each of several workers runs first.

It imports the service late: uvicorn kills a worker that misses a ping, and a worker can answer
pings only once this module has loaded.
"""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from typing import Any

from starlette.types import ASGIApp

from failsoft.errors import FailsoftError
from failsoft.log import log, log_to_stdout
from failsoft.state import State
from failsoft.workspace import Workspace


def worker_app(workspace: Workspace, flags: dict[str, Any], state: State) -> ASGIApp:
    from failsoft.http.app import App
    from failsoft.service import Service

    log_to_stdout()
    threading.Thread(target=_stop_with_the_supervisor, daemon=True).start()
    try:
        app = App(Service(workspace, flags, state))
    except FailsoftError as error:
        # Exiting with uvicorn's own code for this would stop the workers that still serve.
        log.error("worker_not_started", cause=str(error))
        sys.exit(1)
    tune_interpreter()
    return app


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
