"""Starting the servers under test, each on the server's core."""

import os
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import psutil

from failsoft.chaos.faults import Fault
from failsoft_offline.jobs.private_redis import free_port
from loadtest.harness.cores import Cores
from loadtest.harness.errors import LoadTestError
from loadtest.harness.server_apis import ServerApi
from loadtest.harness.waiting import wait_until
from loadtest.harness.workload import Deployment

FAILSOFT = (sys.executable, "-m", "failsoft_cli")
FEAST = str(Path(sys.executable).with_name("feast"))
CHECKOUT = Path(__file__).parents[2]
HTTP = httpx.Client(trust_env=False)

_TOKEN = secrets.token_urlsafe()
ADMIN_TOKEN = {"FAILSOFT_ADMIN_TOKEN": _TOKEN}


@dataclass(frozen=True)
class ServerProcess:
    process: psutil.Process
    port: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    @property
    def processes(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]

    def cpu_seconds(self) -> float:
        times = [process.cpu_times() for process in self.processes]
        return float(sum(each.user + each.system for each in times))

    def wait_until_idle(self) -> None:
        """Wait until the server uses little CPU, so that one run does not slow the next."""
        wait_until(
            lambda: all(process.cpu_percent(0.1) < 15 for process in self.processes),
            "the server to finish its work",
        )


@dataclass(frozen=True)
class Server(ServerProcess):
    api: ServerApi
    is_checked: bool = True
    """If false, only the HTTP status of its answers is checked."""


ServerFactory = Callable[[Deployment, Cores], AbstractContextManager[Server]]


def failsoft(
    deployment: Deployment, cores: Cores, *flags: str, **variables: str
) -> AbstractContextManager[Server]:
    """Run `failsoft serve` with its default settings, including counting and metrics.

    `flags` are added to its command line, and `variables` to its environment.
    """
    workspace = deployment.workspace
    if as_of := workspace.facts().as_of:
        flags = (*flags, "--as-of", as_of.isoformat())
    command = cores.on_server_core(*FAILSOFT, "serve", "--dir", str(workspace.root), *flags)
    return run_server(command, ServerApi(deployment.workload), variables)


def live_copy_health(server: ServerProcess) -> dict[str, Any]:
    health: dict[str, Any] = HTTP.get(f"{server.url}/readyz").json()["live_copy"]
    return health


def wait_for_first_pass(server: ServerProcess) -> None:
    """Until then, failsoft takes a tenth of the core from each other server. A peer has no pass."""
    if FAILSOFT[-1] not in server.process.cmdline() or not live_copy_health(server):
        return

    def is_complete() -> bool:
        time.sleep(0.2)
        return bool(live_copy_health(server)["is_complete"])

    wait_until(is_complete, "the live copy's first pass", seconds=1800)


def with_chaos(deployment: Deployment, cores: Cores) -> AbstractContextManager[Server]:
    return failsoft(deployment, cores, "--chaos", **ADMIN_TOKEN)


def inject(server: Server, fault: Fault) -> None:
    """Inject a fault into a server that was started by `with_chaos`."""
    headers = {"Authorization": f"Bearer {_TOKEN}"}
    body = fault.model_dump(exclude_defaults=True)
    HTTP.post(f"{server.url}/v1/chaos", json=body, headers=headers).raise_for_status()


@contextmanager
def run_server(
    command: list[str], api: ServerApi, variables: Mapping[str, str], ready_at: str = "/readyz"
) -> Iterator[Server]:
    with run_process(command, variables, ready_at) as listener:
        yield Server(listener.process, listener.port, api)


def environment(**variables: str) -> dict[str, str]:
    """Return the environment for a child process, with no inherited `FAILSOFT_` settings."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("FAILSOFT_")}
    return kept | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"} | variables


def run_to_completion(command: Sequence[str], **variables: str) -> str:
    """Run a command that must succeed, and return what it wrote to stderr."""
    done = subprocess.run(command, env=environment(**variables), capture_output=True, text=True)
    if done.returncode:
        raise LoadTestError(f"{' '.join(command)} failed:\n{(done.stdout + done.stderr)[-2000:]}")
    return done.stderr


@contextmanager
def run_process(
    command: list[str], variables: Mapping[str, str] | None = None, ready_at: str = "/readyz"
) -> Iterator[ServerProcess]:
    """Start a command that takes `--port`, wait until `ready_at` answers, and stop it afterwards.

    Raises:
        LoadTestError: The process ended, or was not ready within two minutes.
    """
    port = free_port()
    with tempfile.NamedTemporaryFile() as output:
        process = subprocess.Popen(
            [*command, "--port", str(port)],
            cwd=CHECKOUT,
            env=environment(**variables or {}),
            stdout=output,
            stderr=subprocess.STDOUT,
        )
        listener = ServerProcess(psutil.Process(process.pid), port)

        def is_ready() -> bool:
            if process.poll() is not None:
                raise LoadTestError(f"{' '.join(command)} ended:\n{Path(output.name).read_text()}")
            try:
                return HTTP.get(listener.url + ready_at).is_success
            except httpx.TransportError:
                return False

        try:
            wait_until(is_ready, f"{' '.join(command)} to be ready", seconds=120)
            yield listener
        finally:
            processes = listener.processes if process.poll() is None else []
            process.terminate()
            for stuck in psutil.wait_procs(processes, timeout=10)[1]:  # Blocked on a dead store.
                stuck.kill()
            process.wait()
