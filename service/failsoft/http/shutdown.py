"""Ends the process within 21 s of SIGTERM or SIGINT, whatever hangs.

The first signal sets a timer that prints every thread's stack and exits. Python cannot set it while
a thread holds the GIL, so a small watchdog process also gets the signal, and kills this one a
little later. The timer is still needed: nothing in a container can kill its first process.
"""

import atexit
import faulthandler
import os
import signal
import sys
from collections.abc import Callable
from functools import cache

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)

LAME_DUCK_SECONDS = 1
GRACE_SECONDS = 18
"""For the requests in flight. The rest of the 21 s is for saving the counts and exiting."""
EXIT_SECONDS = 20.3
"""From the signal to a forced exit."""
_KILL_SECONDS = 20.8

_WATCHDOG = f"""
import os, select, sys, time

deadline = None
while select.select([0], [], [], deadline and max(deadline - time.monotonic(), 0))[0]:
    if not (signals := os.read(0, 64)):
        sys.exit()
    if not deadline and set(signals) & {set(map(int, STOP_SIGNALS))}:
        deadline = time.monotonic() + {_KILL_SECONDS}
os.kill(int(sys.argv[1]), {int(signal.SIGKILL)})
"""
"""It reads signal numbers from its standard input, which closes when the server exits."""


def on_stop_signal(handler: Callable[..., object]) -> None:
    """Make both signals start the countdown and then call `handler`. For the main thread only."""

    def handle(*arguments: object) -> None:
        _start_countdown()
        handler(*arguments)

    for number in STOP_SIGNALS:
        signal.signal(number, handle)


def enforce_stop_deadline() -> None:
    """Restore the countdown and the watchdog after an event loop has taken over the signals."""
    if _watchdog_pipe.cache_info().currsize:  # A worker has none: its supervisor kills it.
        send_signals_to_watchdog()
    if callable(handler := signal.getsignal(signal.SIGTERM)):
        on_stop_signal(handler)


@cache  # A second signal must not restart it.
def _start_countdown() -> None:
    faulthandler.dump_traceback_later(EXIT_SECONDS, exit=True, file=2)


def send_signals_to_watchdog() -> None:
    """Start the watchdog process if necessary, and pass every signal on to it."""
    signal.set_wakeup_fd(_watchdog_pipe(), warn_on_full_buffer=False)


@cache
def _watchdog_pipe() -> int:
    reading, writing = os.pipe()
    watchdog = os.posix_spawn(
        sys.executable,
        [sys.executable, "-I", "-S", "-c", _WATCHDOG, str(os.getpid())],
        os.environ,
        file_actions=[(os.POSIX_SPAWN_DUP2, reading, 0)],
        setsigmask=STOP_SIGNALS,  # Ctrl+C and systemd signal every process of the group.
    )
    os.close(reading)
    os.set_blocking(writing, False)
    atexit.register(_stop_watchdog, watchdog)
    return writing


def _stop_watchdog(pid: int) -> None:
    """An orphan would stay as a zombie where the first process collects none."""
    os.kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)
