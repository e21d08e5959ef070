"""Private Postgres and MariaDB servers on loopback, for tests to kill, pause and start again."""

import os
import shutil
import signal
import subprocess
import tempfile
from abc import ABC, abstractmethod
from contextlib import closing, suppress
from pathlib import Path

import psutil
import psycopg
import pymysql
import pytest

from failsoft_offline.jobs.private_redis import free_port
from tests.running import eventually

_DEBIAN_FOLDERS = [*map(str, Path("/usr/lib/postgresql").glob("*/bin")), "/usr/sbin"]
_PATH = os.pathsep.join([*os.get_exec_path(), *_DEBIAN_FOLDERS])
_USER = "nobody" if os.geteuid() == 0 else None
"""Neither server runs as root."""


class PrivateDatabase(ABC):
    """Runs for the length of a `with` block. It skips the test if the server is not installed."""

    programs: tuple[str, str]
    """The one that makes the data folder, and the server."""
    stop_signal: int

    def __enter__(self):
        if not all(shutil.which(each, path=_PATH) for each in self.programs):
            pytest.skip(f"{self.programs[1]} is not installed")
        self.port = free_port()
        self.directory = Path(tempfile.mkdtemp(prefix="failsoft-database-"))
        if _USER:
            shutil.chown(self.directory, _USER)
        assert self._run(self.programs[0], self._setup_options()).wait() == 0, self._log()
        self.start()
        return self

    def __exit__(self, *_):
        self.resume()
        self.process.send_signal(self.stop_signal)
        self.process.wait()
        shutil.rmtree(self.directory)

    def start(self):
        """Start it, or start it again after `kill`, and wait until it answers."""
        self.process = self._run(self.programs[1], self._server_options())
        eventually(self._answers, seconds=120)

    def kill(self):
        self.pause()  # So that it starts no more children.
        killed = self._signal(signal.SIGKILL)
        self.process.wait()
        eventually(lambda: not any(map(_is_running, killed)))

    def pause(self):
        self._signal(signal.SIGSTOP)

    def resume(self):
        self._signal(signal.SIGCONT)

    def execute(self, statement):
        with closing(self.connect()) as connection, connection.cursor() as cursor:
            cursor.execute(statement)
            return list(cursor.fetchall()) if cursor.description else []

    def _signal(self, number):
        if self.process.poll() is not None:
            return []
        server = psutil.Process(self.process.pid)
        family = [server, *server.children()]
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
        return family

    def _run(self, program, options):
        with (self.directory / "log").open("a") as log:
            return subprocess.Popen(
                [shutil.which(program, path=_PATH), *options],
                cwd=self.directory,
                user=_USER,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def _log(self):
        return (self.directory / "log").read_text()

    def _answers(self):
        assert self.process.poll() is None, self._log()
        with suppress(psycopg.OperationalError, pymysql.OperationalError):
            return self.execute("SELECT 1")

    @property
    @abstractmethod
    def online_store(self):
        """The `online_store` of a `feature_store.yaml`."""

    @abstractmethod
    def connect(self):
        """A connection that commits each statement."""

    @abstractmethod
    def clients(self):
        """The server's ids of the open connections."""

    @abstractmethod
    def drop_connections(self): ...

    @abstractmethod
    def _setup_options(self): ...

    @abstractmethod
    def _server_options(self): ...


def _is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


class PrivatePostgres(PrivateDatabase):
    programs = ("initdb", "postgres")
    stop_signal = signal.SIGQUIT

    @property
    def online_store(self):
        login = {"user": "feast", "password": "unused", "sslmode": "disable"}
        address = {"host": "127.0.0.1", "port": self.port, "database": "postgres"}
        return {"type": "postgres", **address, **login}

    def connect(self):
        return psycopg.connect(
            f"postgresql://feast@127.0.0.1:{self.port}/postgres", autocommit=True
        )

    def clients(self):
        others = "backend_type = 'client backend' AND pid <> pg_backend_pid()"
        return {pid for (pid,) in self.execute(f"SELECT pid FROM pg_stat_activity WHERE {others}")}

    def drop_connections(self):
        for client in self.clients():
            self.execute(f"SELECT pg_terminate_backend({client}, 10000)")

    def _setup_options(self):
        return [
            "-D",
            "data",
            "-U",
            "feast",
            "--auth=trust",
            "--no-sync",
            "--locale=C",
            "-E",
            "UTF8",
        ]

    def _server_options(self):
        address = ["-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        return ["-D", "data", *address, "-c", "fsync=off", "-c", "timezone=UTC"]


class PrivateMariaDB(PrivateDatabase):
    programs = ("mariadb-install-db", "mariadbd")
    stop_signal = signal.SIGKILL

    @property
    def online_store(self):
        address = {"host": "127.0.0.1", "port": self.port, "database": "test"}
        return {"type": "mysql", **address, "user": "feast", "password": "unused"}

    def connect(self):
        return pymysql.connect(host="127.0.0.1", port=self.port, user="feast", autocommit=True)

    def clients(self):
        others = "SELECT id FROM information_schema.processlist WHERE id <> connection_id()"
        return {each for (each,) in self.execute(others)}

    def drop_connections(self):
        for client in self.clients():
            with suppress(pymysql.OperationalError):  # It has left by itself.
                self.execute(f"KILL {client}")

    def _setup_options(self):
        return ["--no-defaults", f"--datadir={self.directory}/data", "--innodb-log-file-size=8M"]

    def _server_options(self):
        return [
            *self._setup_options(),
            "--bind-address=127.0.0.1",
            f"--port={self.port}",
            f"--socket={self.directory}/socket",
            "--skip-grant-tables",
            "--default-time-zone=+00:00",
            "--innodb-flush-log-at-trx-commit=2",
        ]
