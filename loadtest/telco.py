"""`python -m loadtest.telco CSV`: benchmark ordinary adopted pipelines, which have text columns."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, redirect_stdout
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Annotated

import joblib
from typer import Option

from failsoft.model.repository import load_model
from failsoft_offline.adopt.adopt import TrainingData, adopt
from failsoft_offline.jobs.private_redis import PrivateRedis
from loadtest.harness import peer_servers, servers
from loadtest.harness.command_line import (
    Cache,
    Rounds,
    Seconds,
    cache_folder,
    fail_if_missed,
    run,
    select_by_name,
)
from loadtest.harness.comparison import Comparison, Target, print_results
from loadtest.harness.cores import Cores, pick_cores
from loadtest.harness.precomputed import precomputed
from loadtest.harness.recording import record
from loadtest.harness.report import print_checks
from loadtest.harness.scenarios import BATCHES, MANY_CONNECTIONS, ONE_CONNECTION
from loadtest.harness.servers import Server, ServerFactory
from loadtest.harness.telco_models import (
    ESTIMATORS,
    EXAMPLE,
    LABEL,
    TelcoFile,
    fit_pipeline,
    pipeline_as_onnx,
    read_telco,
)
from loadtest.harness.workload import Deployment, Record, Workload

_SERVICE, _ONNX_FILE = "churn", "pipeline.onnx"
_ONNX_TOLERANCE = 0.25
"""It scales in float32, so a value beside a threshold can take the other branch in many trees."""


def _within(tolerance: float, start: ServerFactory) -> ServerFactory:
    @contextmanager
    def started(deployment: Deployment, cores: Cores) -> Iterator[Server]:
        with start(deployment, cores) as server:
            yield replace(server, api=replace(server.api, tolerance=tolerance))

    return started


def _mlserver_with_onnx(deployment: Deployment, cores: Cores) -> AbstractContextManager[Server]:
    model = deployment.workspace.root / _ONNX_FILE
    return peer_servers.mlserver(deployment, cores, ONNX_MODEL=str(model))


_PEERS: dict[str, ServerFactory] = {
    "usual": peer_servers.usual,
    "mlserver": peer_servers.mlserver,
    "mlserver-precomputed": precomputed(peer_servers.mlserver),
    "bentoml": peer_servers.bentoml,
    "bentoml-precomputed": precomputed(peer_servers.bentoml),
}
_ONNX_PEERS: dict[str, ServerFactory] = {
    "onnx": _within(_ONNX_TOLERANCE, _mlserver_with_onnx),
    "onnx-precomputed": _within(_ONNX_TOLERANCE, precomputed(_mlserver_with_onnx)),
}
_SERVERS = {"failsoft": servers.failsoft, **_PEERS, **_ONNX_PEERS}
_FASTEST = ["failsoft", "usual", "mlserver-precomputed", "onnx-precomputed"]
"""Each peer here is the best of its kind in some scenario."""
_SCENARIOS = {
    "1-connection": ONE_CONNECTION,
    "64-connections": MANY_CONNECTIONS,
    "batches-of-1000": BATCHES,
}
_TARGETS = [
    Target("1-connection", 30, [*_PEERS], by="median latency"),
    Target("64-connections", 15, [*_PEERS]),
    Target("batches-of-1000", 12, [*_PEERS]),
    Target("64-connections", 8, [*_ONNX_PEERS]),
]


def _prepare(csv: Path, model: str, cache: Path, customers: int) -> Workload:
    return Workload(cache / f"telco-{model}").prepare_once(partial(_fit_and_adopt, csv, model))


def _fit_and_adopt(csv: Path, model: str, workload: Workload) -> Record:
    workspace, root, rows = workload.workspace, workload.workspace.root, read_telco(csv)
    sys.path.append(str(EXAMPLE))
    with PrivateRedis() as redis, redirect_stdout(sys.stderr):
        # In the workspace, so that each run's copy of it can name another Redis.
        repo, training, file = root / "feature_repo", root / "train.csv", root / "pipeline.joblib"
        import_module("build").make_feature_repo(rows, repo, f"127.0.0.1:{redis.port}")
        rows.to_csv(training, index=False)
        joblib.dump(pipeline := fit_pipeline(ESTIMATORS[model](), rows), file)
        adopt(workspace, repo, _SERVICE, file, TrainingData(training, LABEL))
        (root / _ONNX_FILE).write_bytes(pipeline_as_onnx(pipeline))
        models, ids = [load_model(workspace.model_dir)], sorted(rows["customerID"])
        return record(workspace, redis, models, feature_service=_SERVICE, ids=ids)


def compare(
    csv: TelcoFile,
    model: Annotated[
        list[str] | None, Option(help=f"Run only these: {', '.join(ESTIMATORS)}.")
    ] = None,
    server: Annotated[list[str], Option(help=f"Any of {', '.join(_SERVERS)}.")] = _FASTEST,
    scenario: Annotated[
        list[str] | None, Option(help=f"Run only these: {', '.join(_SCENARIOS)}.")
    ] = None,
    seconds: Seconds = 2,
    rounds: Rounds = 1,
    cache: Cache = None,
) -> None:
    """Benchmark three pipelines on Telco, check every answer, and fail on a missed target."""
    cores, checks = pick_cores(), []
    with cache_folder(cache) as folder:
        for name in select_by_name(ESTIMATORS, model):
            chosen = select_by_name(_SERVERS, server)
            if name == "xgboost" and "failsoft" in chosen:  # It computes in float32.
                chosen["failsoft"] = _within(1e-6, servers.failsoft)
            scenarios = select_by_name(_SCENARIOS, scenario)
            comparison = Comparison(partial(_prepare, csv, name), chosen, scenarios, _TARGETS)
            workload = comparison.prepare(folder, 0)
            cores.pin_to_load_core()
            results = comparison.measure(workload, cores, seconds, rounds)
            print(f"{name}:\n")
            print_results(results)
            checks += [replace(it, what=f"{name}, {it.what}") for it in comparison.checks(results)]
    print_checks(checks)
    fail_if_missed(checks)


if __name__ == "__main__":
    run(compare)
