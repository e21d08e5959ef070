"""Calls a model on a thread, one call at a time, and gives up on a call that takes too long."""

import weakref
from collections.abc import Callable
from concurrent.futures import Future
from time import monotonic

from threadpoolctl import threadpool_limits

from failsoft.concurrency.threads import DaemonThread
from failsoft.errors import ModelHungError
from failsoft.log import log

_MOST_STUCK_CALLS = 256
"""Each keeps a thread and its rows in memory. With this many, the model counts as hung."""


class TimedThread:
    """One call runs at a time, because a pipeline need not be thread-safe."""

    def __init__(self, timeout_seconds: float) -> None:
        self._timeout = timeout_seconds
        self._hung_until = 0.0
        self._abandoned: list[DaemonThread] = []
        self._timer = self._new_thread("model-timer")
        self._worker = self._new_worker()

    @property
    def stuck_calls(self) -> int:
        """How many calls have timed out and are still running."""
        return sum(thread.is_alive for thread in self._abandoned)

    def submit[T](self, call: Callable[[], T], probe: Callable[[], object]) -> Future[T]:
        """Queue a call. Its future raises `TimeoutError` if it runs for too long.

        `probe` runs after a timeout. If it times out too, the calls that are waiting fail at once
        with `ModelHungError`.
        """
        return self._timer.submit(self._call_or_probe, call, probe)

    def _call_or_probe[T](self, call: Callable[[], T], probe: Callable[[], object]) -> T:
        if monotonic() < self._hung_until or self.stuck_calls >= _MOST_STUCK_CALLS:
            raise ModelHungError
        try:
            return self._call(call)
        except TimeoutError as timeout:
            try:
                self._call(probe)
            except TimeoutError:
                self._hung_until = monotonic() + self._timeout
                raise ModelHungError from None
            raise timeout from None

    def _call[T](self, call: Callable[[], T]) -> T:
        try:
            return self._worker.submit(call).result(self._timeout)
        except TimeoutError:
            self._worker.interrupt()
            self._abandoned = [it for it in (*self._abandoned, self._worker) if it.is_alive]
            self._worker = self._new_worker()
            log.error("model_timed_out", timeout_seconds=self._timeout)
            raise

    def _new_worker(self) -> DaemonThread:
        worker = self._new_thread("model")
        # OpenMP's threads would only compete with the other workers for cores.
        worker.submit(threadpool_limits, 1, "openmp").result()
        return worker

    def _new_thread(self, name: str) -> DaemonThread:
        thread = DaemonThread(name)
        weakref.finalize(self, thread.abandon)
        return thread
