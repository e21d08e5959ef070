"""Starting the servers under test, each on the server's core."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

from failsoft.model.shelf import PIPELINE
from failsoft_offline.private_redis import free_port
from loadtest.cores import Cores
from loadtest.waiting import LoadTestError, wait_until
from loadtest.workload import Deployment

FAILSOFT = (sys.executable, "-m", "failsoft_cli")

_UVICORN = (
    *(sys.executable, "-m", "uvicorn", "--app-dir", str(Path(__file__).parent / "peers")),
    *("--loop", "uvloop", "--http", "httptools", "--ws", "none", "--log-level", "critical"),
    *("--no-access-log", "--no-proxy-headers", "--no-server-header", "--no-date-header"),
)


@dataclass(frozen=True)
class Server:
    process: psutil.Process
    port: int
    gives_scores: bool = True
    """If not, only the status of its answers is checked."""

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
        """What is left over from one run must not take the core from the next."""
        wait_until(
            lambda: all(process.cpu_percent(0.1) < 15 for process in self.processes),
            "the server to finish its work",
        )


Contender = Callable[[Deployment, Cores], AbstractContextManager[Server]]


def failsoft(deployment: Deployment, cores: Cores, *flags: str) -> AbstractContextManager[Server]:
    """`failsoft serve` with its default settings, counting and metrics included."""
    workspace = deployment.workspace
    if as_of := workspace.facts().as_of:
        flags = (*flags, "--as-of", as_of.isoformat())
    return serving(cores.for_server(*FAILSOFT, "serve", "--dir", str(workspace.root), *flags))


def usual(deployment: Deployment, cores: Cores) -> AbstractContextManager[Server]:
    record = deployment.workload.record
    return serving(
        cores.for_server(*_UVICORN, "usual:app"),
        FEAST_REPO=str(deployment.feast_repo),
        FEATURE_SERVICE=record.feature_service,
        PIPELINE=str(deployment.workspace.model_dir / PIPELINE),
        ID_FIELD=record.id_field,
        SAMPLE_IDS=",".join(record.ids[:200]),
    )


def constant(deployment: Deployment, cores: Cores) -> AbstractContextManager[Server]:
    command = cores.for_server(*_UVICORN, "--lifespan", "off", "constant:app")
    return serving(command, gives_scores=False)


def environment(**variables: str) -> dict[str, str]:
    """Ours, without the settings that would point failsoft at someone's own store."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("FAILSOFT_")}
    return kept | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"} | variables


@contextmanager
def serving(command: list[str], *, gives_scores: bool = True, **variables: str) -> Iterator[Server]:
    """Run a command that takes `--port` and answers `/readyz`, until the block ends."""
    port = free_port()
    with tempfile.NamedTemporaryFile() as output, httpx.Client(trust_env=False) as client:
        process = subprocess.Popen(
            [*command, "--port", str(port)],
            env=environment(**variables),
            stdout=output,
            stderr=subprocess.STDOUT,
        )
        server = Server(psutil.Process(process.pid), port, gives_scores)

        def is_ready() -> bool:
            if process.poll() is not None:
                raise LoadTestError(f"{' '.join(command)} ended:\n{Path(output.name).read_text()}")
            try:
                return client.get(f"{server.url}/readyz").is_success
            except httpx.TransportError:
                return False

        try:
            wait_until(is_ready, f"{' '.join(command)} to be ready", seconds=120)
            yield server
        finally:
            process.terminate()
            try:
                process.wait(timeout=10)
            except subprocess.TimeoutExpired:  # It is waiting for a store that is gone.
                process.kill()
                process.wait()
