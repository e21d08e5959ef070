"""Starting the servers that failsoft is measured beside. Their own code is in `peers/`."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path

from failsoft.model.repository import PIPELINE
from failsoft_offline.jobs.private_redis import free_port
from loadtest.harness.cores import Cores
from loadtest.harness.dialects import Bento, Dialect, FeastLookup, OpenInference
from loadtest.harness.environments import python_for
from loadtest.harness.servers import FEAST, Server, serving
from loadtest.harness.workload import Deployment

_UVICORN = (
    *(sys.executable, "-m", "uvicorn"),
    *("--loop", "uvloop", "--http", "httptools", "--ws", "none", "--log-level", "critical"),
    *("--no-access-log", "--no-proxy-headers", "--no-server-header", "--no-date-header"),
)


def usual(deployment: Deployment, cores: Cores) -> AbstractContextManager[Server]:
    command = cores.for_server(*_UVICORN, "loadtest.peers.usual:app")
    return serving(command, Dialect(deployment.workload), _what_to_score(deployment))


def bentoml(deployment: Deployment, cores: Cores) -> AbstractContextManager[Server]:
    python = python_for("bentoml", deployment.workload.cache)
    serve = ("-m", "bentoml", "serve", "loadtest.peers.bento:Scores", "--host", "127.0.0.1")
    variables = _what_to_score(deployment) | {
        "BENTOML_DO_NOT_TRACK": "true",
        "BENTOML_HOME": str(_scratch(deployment) / "bentoml"),
        "OTEL_SDK_DISABLED": "true",
    }
    return serving(cores.for_server(str(python), *serve), Bento(deployment.workload), variables)


def mlserver(deployment: Deployment, cores: Cores) -> AbstractContextManager[Server]:
    python = python_for("mlserver", deployment.workload.cache)
    variables = _what_to_score(deployment) | {
        "MLSERVER_GRPC_PORT": str(free_port()),
        "MLSERVER_METRICS_DIR": str(_scratch(deployment) / "metrics"),
    }
    command = cores.for_server(str(python), "-m", "loadtest.peers.seldon")
    dialect = OpenInference(deployment.workload)
    return serving(command, dialect, variables, ready_at="/v2/models/batched/ready")


def feast_serve(deployment: Deployment, cores: Cores) -> AbstractContextManager[Server]:
    command = cores.for_server(
        *(FEAST, "--chdir", str(deployment.feast_repo), "serve", "--host", "127.0.0.1"),
        *("--no-access-log", "--gc-freeze", "--registry_ttl_sec", "86400"),
        *("--max-requests", "0"),  # By default its worker restarts every thousand requests.
    )
    return serving(command, FeastLookup(deployment.workload), {}, ready_at="/health")


@contextmanager
def constant(deployment: Deployment, cores: Cores) -> Iterator[Server]:
    command = cores.for_server(*_UVICORN, "--lifespan", "off", "loadtest.peers.constant:app")
    with serving(command, Dialect(deployment.workload), {}) as server:
        yield replace(server, is_checked=False)


def _what_to_score(deployment: Deployment) -> dict[str, str]:
    """The variables that `peers/scoring.py` reads."""
    record = deployment.workload.record
    return {
        "FEAST_REPO": str(deployment.feast_repo),
        "FEATURE_SERVICE": record.feature_service,
        "PIPELINE": str(deployment.workspace.model_dir / PIPELINE),
        "ID_FIELD": record.id_field,
        "SAMPLE_IDS": ",".join(record.ids[:200]),
    }


def _scratch(deployment: Deployment) -> Path:
    return deployment.workspace.root.parent
