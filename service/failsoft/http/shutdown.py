"""Ends the process within 21 s of SIGTERM or SIGINT, whatever hangs.

The first signal sets a timer that prints every thread's stack and exits. Python cannot set it while
a thread holds the GIL for good, so a small second process also hears of the signal, and kills this
one a little later. That alone would not do: nothing in a container can kill its first process.
"""

import faulthandler
import os
import signal
import sys
from collections.abc import Callable
from functools import cache

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)

LAME_DUCK_SECONDS = 1
GRACE_SECONDS = 18
"""For the requests in flight. What is left is for saving the counts and exiting."""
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


def on_stop_signal(stop: Callable[[], None]) -> None:
    """From now on, both signals start the countdown and call `stop`. For the main thread only."""

    def handle(*_: object) -> None:
        start_countdown()
        stop()

    for number in STOP_SIGNALS:
        signal.signal(number, handle)


@cache  # A second signal must not put it off.
def start_countdown() -> None:
    faulthandler.dump_traceback_later(EXIT_SECONDS, exit=True, file=2)


def send_signals_to_watchdog() -> None:
    """Call it again in a new event loop, which takes the wakeup file for itself."""
    signal.set_wakeup_fd(_watchdog_pipe(), warn_on_full_buffer=False)


@cache
def _watchdog_pipe() -> int:
    reading, writing = os.pipe()
    os.posix_spawn(
        sys.executable,
        [sys.executable, "-I", "-S", "-c", _WATCHDOG, str(os.getpid())],
        os.environ,
        file_actions=[(os.POSIX_SPAWN_DUP2, reading, 0)],
        setsigmask=STOP_SIGNALS,  # Ctrl+C and systemd signal every process of the group.
    )
    os.close(reading)
    os.set_blocking(writing, False)
    return writing
