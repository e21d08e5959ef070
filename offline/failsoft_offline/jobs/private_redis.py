"""Runs a private `redis-server` on loopback, for the demo, replays, tests and drills."""

import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from failsoft.errors import StoreError

_START_SECONDS = 20
_WATCHDOG = 'read -r _; kill -9 "$0"; rm -r "$1"'
"""Stops Redis when its input closes, which happens even if this process gets SIGKILL."""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def redis_is_installed() -> bool:
    return shutil.which("redis-server") is not None


class PrivateRedis:
    """Runs for the length of a `with` block, and keeps nothing on disk afterwards."""

    def __init__(self, *options: str, port: int | None = None, config: Sequence[str] = ()) -> None:
        """`options` go on the command line, and `config` lines into a file, as Sentinel needs."""
        self.port = port or free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self._options = options
        self._config = config

    def __enter__(self) -> Self:
        self.directory = Path(tempfile.mkdtemp(prefix="failsoft-redis-"))
        lines = ["bind 127.0.0.1", f"port {self.port}", 'save ""', "logfile redis.log"]
        (self.directory / "redis.conf").write_text("\n".join([*lines, *self._config, ""]))
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        shutil.rmtree(self.directory)

    def start(self) -> None:
        """Start it, or start it again after `kill`, and wait until it listens."""
        self.process = subprocess.Popen(
            ["redis-server", "redis.conf", *self._options],
            cwd=self.directory,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
        )
        self._watchdog = subprocess.Popen(
            ["sh", "-c", _WATCHDOG, str(self.process.pid), self.directory], stdin=subprocess.PIPE
        )
        deadline = time.monotonic() + _START_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return
            time.sleep(0.01)
        self.kill()
        raise StoreError(f"redis-server did not start. See {self.directory / 'redis.log'}.")

    def kill(self) -> None:
        for process in (self._watchdog, self.process):
            with process:
                process.kill()
