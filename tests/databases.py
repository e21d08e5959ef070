"""A private online store of each kind, on loopback, for tests to kill, pause and start again.

Each is a context manager with `online_store`, `kill`, `start`, `pause`, `resume` and
`drop_connections`. Its rows outlive `kill`.
"""

import logging
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import httpx
import pymysql
import pytest
import redis

from failsoft_offline.jobs.private_redis import PrivateRedis, free_port
from loadtest.harness import databases
from loadtest.harness.databases import connect_to_postgres, postgres_store_at, signal_family
from tests.running import eventually


class _SkipsIfAbsent:
    def __enter__(self):
        if not self.is_installed():
            pytest.skip(f"{self.program} is not installed")
        return super().__enter__()


class PrivatePostgres(_SkipsIfAbsent, databases.PrivatePostgres):
    def clients(self):
        """The server's ids of the open connections."""
        others = "backend_type = 'client backend' AND pid <> pg_backend_pid()"
        return {pid for (pid,) in self.execute(f"SELECT pid FROM pg_stat_activity WHERE {others}")}

    def drop_connections(self):
        for client in self.clients():
            self.execute(f"SELECT pg_terminate_backend({client}, 10000)")


class PrivatePgBouncer(_SkipsIfAbsent, databases.PrivateDatabase):
    """It runs each transaction on the next of its connections to Postgres."""

    program = "pgbouncer"

    def __init__(self, postgres):
        self._upstream = postgres.port

    @property
    def online_store(self):
        return postgres_store_at(self.port)

    def connect(self):
        return connect_to_postgres(self.port)

    def _set_up(self):
        (self.directory / "users").write_text('"feast" ""\n')
        lines = [
            *("[databases]", f"postgres = host=127.0.0.1 port={self._upstream}", "[pgbouncer]"),
            *("listen_addr = 127.0.0.1", f"listen_port = {self.port}", "unix_socket_dir ="),
            *("auth_type = trust", "auth_file = users"),
            *("pool_mode = transaction", "server_round_robin = 1"),
        ]
        (self.directory / "pgbouncer.ini").write_text("\n".join([*lines, ""]))

    def _server_options(self):
        return ["pgbouncer.ini"]


class PrivateMariaDB(_SkipsIfAbsent, databases.PrivateDatabase):
    program = "mariadbd"
    not_ready = pymysql.OperationalError

    @property
    def online_store(self):
        address = {"host": "127.0.0.1", "port": self.port, "database": "test"}
        return {"type": "mysql", **address, "user": "feast", "password": "unused"}

    def connect(self):
        return pymysql.connect(host="127.0.0.1", port=self.port, user="feast", autocommit=True)

    def drop_connections(self):
        others = "SELECT id FROM information_schema.processlist WHERE id <> connection_id()"
        for (client,) in self.execute(others):
            with suppress(pymysql.OperationalError):  # It has left by itself.
                self.execute(f"KILL {client}")

    def _set_up(self):
        self.run_to_completion("mariadb-install-db", *self._data_options())

    def _data_options(self):
        return ["--no-defaults", f"--datadir={self.directory}/data", "--innodb-log-file-size=8M"]

    def _server_options(self):
        return [
            *self._data_options(),
            "--bind-address=127.0.0.1",
            f"--port={self.port}",
            f"--socket={self.directory}/socket",
            "--skip-grant-tables",
            "--default-time-zone=+09:00",
            "--innodb-flush-log-at-trx-commit=2",
        ]


class DurableRedis(PrivateRedis):
    def __init__(self):
        super().__init__("--appendonly", "yes")
        self.online_store = {"type": "redis", "connection_string": f"127.0.0.1:{self.port}"}

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def drop_connections(self):
        with redis.Redis(port=self.port) as client:
            client.client_kill_filter(_type="normal")


class SqliteFile:
    """`kill` moves the file away, `start` puts a copy back, and `pause` locks it."""

    port = None

    def __init__(self, path):
        self.online_store = {"type": "sqlite", "path": str(path)}
        self._path, self._aside = path, path.with_suffix(".aside")
        self._writer = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def kill(self):
        self._path.rename(self._aside)

    def start(self):
        self._aside.copy(self._path.with_suffix(".copy")).rename(self._path)

    def drop_connections(self):
        self.kill()
        self.start()

    def pause(self):
        self._writer = sqlite3.connect(self._path)
        self._writer.execute("BEGIN EXCLUSIVE")

    def resume(self):
        if self._writer:
            self._writer.close()


class PrivateDynamoDB:
    """moto, on threads of this process. boto3 gets dummy keys, and looks up no metadata."""

    def __init__(self):
        self.port = free_port()
        url = f"http://127.0.0.1:{self.port}"
        self.online_store = {"type": "dynamodb", "region": "us-east-1", "endpoint_url": url}
        self.intercept = lambda request: None
        """It may return a response in place of moto's."""
        self._is_running = threading.Event()
        self._sockets = set()
        self._patch = pytest.MonkeyPatch()

    def __enter__(self):
        from moto.server import create_backend_app

        for name in [name for name in os.environ if name.startswith("AWS_")]:
            self._patch.delenv(name)
        for name, value in {
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ENDPOINT_URL": self.online_store["endpoint_url"],
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "no_proxy": "127.0.0.1",
        }.items():
            self._patch.setenv(name, value)
        self._patch.setattr(logging.getLogger("werkzeug"), "disabled", True)
        self.app = create_backend_app("dynamodb")
        self.app.before_request(self._before_request)
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        self._patch.undo()

    def start(self):
        from werkzeug.serving import make_server

        self._is_running.set()
        self._server = make_server("127.0.0.1", self.port, self.app, threaded=True)
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def kill(self):
        self._server.shutdown()
        self._server.server_close()
        self.drop_connections()

    def drop_connections(self):
        while self._sockets:
            with suppress(OSError):
                self._sockets.pop().shutdown(socket.SHUT_RDWR)

    def pause(self):
        self._is_running.clear()

    def resume(self):
        self._is_running.set()

    def _before_request(self):
        from flask import request

        self._sockets.add(request.environ["werkzeug.socket"])
        self._is_running.wait()
        return self.intercept(request)


class FeastServer:
    """`feast serve` on a repo, which must have been applied before `start`."""

    def __init__(self, repo):
        self.port, self._repo = free_port(), repo
        self.online_store = {"type": "remote", "path": f"http://127.0.0.1:{self.port}"}

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        feast = Path(sys.executable).with_name("feast")
        command = [feast, "serve", "--host", "127.0.0.1", "--port", str(self.port)]
        self.process = subprocess.Popen(
            command, cwd=self._repo, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        eventually(self._answers, seconds=180)

    def kill(self):
        self.pause()  # So that it starts no new worker.
        signal_family(self.process, signal.SIGKILL)
        self.process.wait()

    def pause(self):
        signal_family(self.process, signal.SIGSTOP)

    def resume(self):
        signal_family(self.process, signal.SIGCONT)

    def drop_connections(self):
        """It does so itself, after a few idle seconds, and has no command for it."""

    def _answers(self):
        assert self.process.poll() is None
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return httpx.get(f"{self.online_store['path']}/health", timeout=120).is_success
