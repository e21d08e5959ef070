"""Start the peers: the servers that failsoft is compared with. Their code is in `peers/`."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path

from failsoft.model.repository import PIPELINE
from failsoft_offline.jobs.private_redis import free_port
from loadtest.harness.cores import Cores
from loadtest.harness.environments import python_for
from loadtest.harness.server_apis import BentoApi, FeastServeApi, OpenInferenceApi, ServerApi
from loadtest.harness.servers import FEAST, Server, run_server
from loadtest.harness.workload import Deployment

_UVICORN = (
    *(sys.executable, "-m", "uvicorn"),
    *("--loop", "uvloop", "--http", "httptools", "--ws", "none", "--log-level", "critical"),
    *("--no-access-log", "--no-proxy-headers", "--no-server-header", "--no-date-header"),
)


def usual(deployment: Deployment, cores: Cores) -> AbstractContextManager[Server]:
    command = cores.on_server_core(*_UVICORN, "loadtest.peers.usual:app")
    return run_server(command, ServerApi(deployment.workload), scoring_variables(deployment))


def bentoml(deployment: Deployment, cores: Cores) -> AbstractContextManager[Server]:
    python = python_for("bentoml", deployment.workload.cache)
    serve = ("-m", "bentoml", "serve", "loadtest.peers.bento:Scores", "--host", "127.0.0.1")
    variables = scoring_variables(deployment) | {
        "BENTOML_DO_NOT_TRACK": "true",
        "BENTOML_HOME": str(_scratch(deployment) / "bentoml"),
        "OTEL_SDK_DISABLED": "true",
    }
    return run_server(
        cores.on_server_core(str(python), *serve), BentoApi(deployment.workload), variables
    )


def mlserver(deployment: Deployment, cores: Cores, **extra: str) -> AbstractContextManager[Server]:
    python = python_for("mlserver", deployment.workload.cache)
    variables = scoring_variables(deployment) | {
        "MLSERVER_GRPC_PORT": str(free_port()),
        "MLSERVER_METRICS_DIR": str(_scratch(deployment) / "metrics"),
    }
    command = cores.on_server_core(str(python), "-m", "loadtest.peers.seldon")
    api = OpenInferenceApi(deployment.workload)
    return run_server(command, api, variables | extra, ready_at="/v2/models/batched/ready")


def feast_serve_command(repo: Path, cores: Cores) -> list[str]:
    return cores.on_server_core(
        *(FEAST, "--chdir", str(repo), "serve", "--host", "127.0.0.1"),
        *("--no-access-log", "--gc-freeze", "--registry_ttl_sec", "86400"),
        *("--max-requests", "0"),  # By default its worker restarts every thousand requests.
    )


def feast_serve(deployment: Deployment, cores: Cores) -> AbstractContextManager[Server]:
    command = feast_serve_command(deployment.feast_repo, cores)
    return run_server(command, FeastServeApi(deployment.workload), {}, ready_at="/health")


@contextmanager
def constant(deployment: Deployment, cores: Cores) -> Iterator[Server]:
    command = cores.on_server_core(*_UVICORN, "--lifespan", "off", "loadtest.peers.constant:app")
    with run_server(command, ServerApi(deployment.workload), {}) as server:
        yield replace(server, is_checked=False)


def scoring_variables(deployment: Deployment) -> dict[str, str]:
    """Return the environment variables that `peers/scoring.py` reads."""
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
