"""Private database servers on loopback, for tests and drills to kill, pause and start again."""

import os
import shutil
import signal
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, ClassVar, Self

import psutil
import psycopg

from failsoft_offline.jobs.private_redis import free_port
from loadtest.harness.errors import LoadTestError
from loadtest.harness.waiting import wait_until

_DEBIAN_FOLDERS = [*map(str, Path("/usr/lib/postgresql").glob("*/bin")), "/usr/sbin"]
_PATH = os.pathsep.join([*os.get_exec_path(), *_DEBIAN_FOLDERS])
USER = "nobody" if os.geteuid() == 0 else None
"""No database server runs as root."""


class PrivateDatabase(ABC):
    """Runs for the length of a `with` block."""

    program: ClassVar[str]
    stop_signal: ClassVar[int] = signal.SIGKILL
    not_ready: ClassVar[type[Exception]] = psycopg.OperationalError
    """What `connect` raises until the server has started."""

    @classmethod
    def is_installed(cls) -> bool:
        return shutil.which(cls.program, path=_PATH) is not None

    def __enter__(self) -> Self:
        if not self.is_installed():
            raise LoadTestError(f"{self.program} is not installed.")
        self.port = free_port()
        self.directory = Path(tempfile.mkdtemp(prefix="failsoft-database-"))
        if USER:
            shutil.chown(self.directory, USER)
        self._set_up()
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.resume()
        self.process.send_signal(self.stop_signal)
        self.process.wait()
        shutil.rmtree(self.directory)

    def start(self) -> None:
        """Start it, or start it again after `kill`, and wait until it answers."""
        self.process = self._run(self.program, self._server_options())
        wait_until(self._answers, f"{self.program} to answer", seconds=120)

    def kill(self) -> None:
        self.pause()  # So that it starts no more children.
        killed = signal_family(self.process, signal.SIGKILL)
        self.process.wait()
        wait_until(lambda: not any(map(_is_running, killed)), f"{self.program} to end")

    def pause(self) -> None:
        signal_family(self.process, signal.SIGSTOP)

    def resume(self) -> None:
        signal_family(self.process, signal.SIGCONT)

    def execute(self, statement: str) -> list[Any]:
        with closing(self.connect()) as connection, connection.cursor() as cursor:
            cursor.execute(statement)
            return list(cursor.fetchall()) if cursor.description else []

    def run_to_completion(self, program: str, *options: str) -> None:
        """Run a program in the server's folder, as the server's user."""
        if self._run(program, options).wait():
            raise LoadTestError(f"{program} failed:\n{self._log()}")

    @property
    @abstractmethod
    def online_store(self) -> dict[str, Any]:
        """The `online_store` of a `feature_store.yaml`."""

    @abstractmethod
    def connect(self) -> Any:
        """A connection that commits each statement."""

    @abstractmethod
    def _set_up(self) -> None:
        """Fill the server's folder."""

    @abstractmethod
    def _server_options(self) -> list[str]: ...

    def _run(self, program: str, options: Sequence[str]) -> subprocess.Popen[bytes]:
        with (self.directory / "log").open("a") as log:
            return subprocess.Popen(
                [find_program(program), *options],
                cwd=self.directory,
                user=USER,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def _log(self) -> str:
        return (self.directory / "log").read_text()

    def _answers(self) -> bool:
        if self.process.poll() is not None:
            raise LoadTestError(f"{self.program} ended:\n{self._log()}")
        with suppress(self.not_ready):
            return bool(self.execute("SELECT 1"))
        return False


class PrivatePostgres(PrivateDatabase):
    program = "postgres"
    stop_signal = signal.SIGQUIT

    def __init__(self, timezone: str = "UTC") -> None:
        self._timezone = timezone

    @property
    def online_store(self) -> dict[str, Any]:
        return postgres_store_at(self.port)

    def connect(self) -> psycopg.Connection[Any]:
        return connect_to_postgres(self.port)

    def _set_up(self) -> None:
        options = ("--auth=trust", "--no-sync", "--locale=C", "--encoding=UTF8")
        self.run_to_completion("initdb", "-D", "data", "-U", "feast", *options)

    def _server_options(self) -> list[str]:
        address = ["-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        return ["-D", "data", *address, "-c", "fsync=off", "-c", f"timezone={self._timezone}"]


def find_program(name: str) -> str:
    """Debian keeps the servers' programs off PATH."""
    return shutil.which(name, path=_PATH) or name


def postgres_store_at(port: int) -> dict[str, Any]:
    login = {"user": "feast", "password": "unused", "sslmode": "disable"}
    return {"type": "postgres", "host": "127.0.0.1", "port": port, "database": "postgres", **login}


def connect_to_postgres(port: int) -> psycopg.Connection[Any]:
    return psycopg.connect(f"postgresql://feast@127.0.0.1:{port}/postgres", autocommit=True)


def signal_family(process: subprocess.Popen[bytes], number: int) -> list[psutil.Process]:
    """Signal a process and its children, and return them."""
    if process.poll() is not None:
        return []
    parent = psutil.Process(process.pid)
    family = [parent, *parent.children()]
    for member in family:
        with suppress(psutil.NoSuchProcess):
            member.send_signal(number)
    return family


def _is_running(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return bool(process.status() != psutil.STATUS_ZOMBIE)
    return False
