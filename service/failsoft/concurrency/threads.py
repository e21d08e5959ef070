"""A thread for calls into user or driver code, which may never return."""

import ctypes
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from queue import SimpleQueue
from typing import Any

_Call = tuple[Future[Any], Callable[[], Any]]


class DaemonThread(Executor):
    """Runs calls one at a time, in order.

    Python waits at exit for the threads of a `ThreadPoolExecutor`, but not for this one.
    """

    def __init__(self, name: str) -> None:
        self._calls: SimpleQueue[_Call | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    @property
    def is_alive(self) -> bool:
        """False once it has been abandoned and its last call has returned."""
        return self._thread.is_alive()

    def submit[T, **P](
        self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> Future[T]:
        future: Future[T] = Future()
        self._calls.put((future, partial(function, *args, **kwargs)))
        return future

    def abandon(self) -> None:
        """Let the thread end after its queued calls, without waiting for it."""
        self._calls.put(None)

    def interrupt(self) -> None:
        """Abandon the thread, and raise `SystemExit` in it when it next runs Python code.

        That ends an endless loop, which would otherwise compete for the GIL for ever.
        """
        self.abandon()
        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(self._thread.ident or 0), ctypes.py_object(SystemExit)
        )

    def _run(self) -> None:
        while call := self._calls.get():
            _complete(*call)
            del call  # An idle thread must not keep a replaced model in memory.


def _complete(future: Future[Any], function: Callable[[], Any]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)
