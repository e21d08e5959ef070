"""`python -m loadtest.telco CSV`: benchmark an adopted pipeline that has text columns."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import pandas as pd
from typer import Argument

from failsoft.model.repository import load_model
from failsoft_offline.adopt.adopt import TrainingData, adopt
from failsoft_offline.jobs.private_redis import PrivateRedis
from loadtest.harness import peer_servers, servers
from loadtest.harness.command_line import Cache, Rounds, Seconds, run
from loadtest.harness.comparison import Comparison, Target
from loadtest.harness.recording import record
from loadtest.harness.scenarios import MANY_CONNECTIONS
from loadtest.harness.workload import Record, Workload

_EXAMPLE = Path(__file__).parents[1] / "examples" / "telco"
_SERVICE = "churn"


def _build_and_adopt(csv: Path, workload: Workload) -> Record:
    workspace, root = workload.workspace, workload.workspace.root
    with PrivateRedis() as redis:
        # In the workspace, so that each run's copy of it can name another Redis.
        build = [sys.executable, str(_EXAMPLE / "build.py"), str(csv), str(root)]
        subprocess.run([*build, f"--redis=127.0.0.1:{redis.port}"], check=True, stdout=sys.stderr)
        repo, training = root / "feature_repo", TrainingData(root / "train.csv", "Churn")
        adopt(workspace, repo, _SERVICE, root / "pipeline.joblib", training)
        ids = sorted(pd.read_parquet(repo / "data" / "customers.parquet")["customerID"])
        models = [load_model(workspace.model_dir)]
        return record(workspace, redis, models, feature_service=_SERVICE, ids=ids)


def compare(
    csv: Annotated[Path, Argument(exists=True, dir_okay=False, help="IBM's Telco churn file.")],
    seconds: Seconds = 3,
    rounds: Rounds = 3,
    cache: Cache = None,
) -> None:
    """Benchmark the Telco example, check every answer, and fail on a missed target."""
    # The pipeline's own step must be importable, here and in both servers.
    sys.path.append(str(_EXAMPLE))
    os.environ["PYTHONPATH"] = str(_EXAMPLE)
    comparison = Comparison(
        lambda folder, _: Workload(folder / "telco").prepare_once(partial(_build_and_adopt, csv)),
        servers={"failsoft": servers.failsoft, "usual": peer_servers.usual},
        scenarios={"64-connections": MANY_CONNECTIONS},
        targets=[Target("64-connections", 10, ["usual"])],
    )
    comparison.run(cache, seconds, rounds)


if __name__ == "__main__":
    run(compare)
