"""Keeps several worker processes running, and stops them in time."""

import multiprocessing
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection

from failsoft.http.shutdown import EXIT_SECONDS, on_stop_signal
from failsoft.log import log

_CHECK_SECONDS = 0.1
_SILENT_SECONDS = 30
_SLOW_LOAD_SECONDS = 60
_STOP_SECONDS = EXIT_SECONDS - 0.5
"""Workers that are left must be killed before the supervisor's own forced exit."""

Work = Callable[[Connection], None]
"""Runs in a new process. Once it serves, it sends a heartbeat every few seconds."""


class _Worker:
    def __init__(self, work: Work) -> None:
        context = multiprocessing.get_context("spawn")
        self._heartbeats, sending = context.Pipe(duplex=False)
        self.process = context.Process(target=work, args=(sending,))
        self.process.start()
        sending.close()
        self._has_loaded = False
        self._silent_checks = 0
        """Counts checks, not seconds, so that no worker is killed after the machine was paused."""

    def failure(self) -> str | None:
        """Return why it must be replaced, or None. Slow loading is logged, but is no failure."""
        if (code := self.process.exitcode) is not None:
            return f"It was ended by signal {-code}." if code < 0 else f"It exited with {code}."
        self._silent_checks += 1
        with suppress(EOFError):
            while self._heartbeats.poll():
                self._heartbeats.recv_bytes()
                self._has_loaded, self._silent_checks = True, 0
        if not self._has_loaded:
            if self._silent_checks % round(_SLOW_LOAD_SECONDS / _CHECK_SECONDS) == 0:
                seconds = round(self._silent_checks * _CHECK_SECONDS)
                log.warning("worker_still_loading", pid=self.process.pid, seconds=seconds)
        elif self._silent_checks * _CHECK_SECONDS > _SILENT_SECONDS:
            return f"Its event loop stood still for {_SILENT_SECONDS} s."
        return None

    def kill(self) -> None:
        self.process.kill()
        self._heartbeats.close()


def supervise(work: Work, count: int) -> None:
    """Run `work` in `count` processes, and replace any that fails, until SIGINT or SIGTERM."""
    signalled_at: list[float] = []
    on_stop_signal(lambda *_: signalled_at.append(time.monotonic()))
    workers = [_Worker(work) for _ in range(count)]
    try:
        while not signalled_at:
            for index, worker in enumerate(workers):
                if (cause := worker.failure()) and not signalled_at:
                    log.error("worker_replaced", pid=worker.process.pid, cause=cause)
                    worker.kill()
                    workers[index] = _Worker(work)
            time.sleep(_CHECK_SECONDS)
    finally:
        _stop(workers, min(signalled_at, default=time.monotonic()) + _STOP_SECONDS)


def _stop(workers: list[_Worker], deadline: float) -> None:
    for worker in workers:
        worker.process.terminate()
    for worker in workers:
        worker.process.join(max(deadline - time.monotonic(), 0))
        if worker.process.is_alive():
            worker.kill()
            log.error("worker_killed", pid=worker.process.pid, cause="It did not stop in time.")
