"""The simulated shop as a workload, and its comparison with the usual stack."""

import shutil
from pathlib import Path

from failsoft.model.shelf import load_model
from failsoft_offline.private_redis import PrivateRedis
from failsoft_offline.shop.simulation import END, simulate
from loadtest import servers
from loadtest.comparison import Comparison, Target
from loadtest.report import progress
from loadtest.scenarios import BATCHES, CROWD, LONE
from loadtest.servers import run_failsoft
from loadtest.workload import Workload

_MODELS = ("logistic", "boosting")
"""The last is served. The first gives other scores, so a swap that mixes the two shows."""


def prepare(cache: Path, customers: int) -> Workload:
    """Ingest, train and materialize as a user would, unless `cache` already has the result."""
    workload = Workload(cache / f"shop-{customers}")
    if workload.is_prepared:
        return workload
    from loadtest.recording import record  # It imports Feast, which takes seconds.

    progress(f"Preparing a shop of {customers:,} customers")
    shutil.rmtree(workload.folder, ignore_errors=True)
    workload.folder.mkdir(parents=True)
    workspace, orders = workload.workspace, workload.folder / "orders.parquet"
    lines = simulate(customers, basket=2)
    lines.to_parquet(orders)
    with PrivateRedis() as redis:
        run_failsoft(
            workspace, "ingest", str(orders), "--as-of", END.isoformat(), "--redis", redis.url
        )
        pipelines = {}
        for kind in _MODELS:
            run_failsoft(workspace, "train", "--model", kind, "--force")
            model = load_model(workspace.model_dir)
            pipelines[model.manifest.id] = model.pipeline
        run_failsoft(workspace, "materialize")
        workload.keep(
            record(
                workspace,
                redis,
                pipelines,
                feature_service="repurchase",
                id_field="customer_id",
                ids=sorted(lines["customer"].unique()),
            )
        )
    orders.unlink()
    return workload


COMPARISON = Comparison(
    prepare,
    servers={"failsoft": servers.failsoft, "usual": servers.usual, "constant": servers.constant},
    scenarios={"1-connection": LONE, "64-connections": CROWD, "batches-of-1000": BATCHES},
    targets=[
        Target("1-connection", 6, "usual", by="median latency"),
        Target("64-connections", 15, "usual"),
        Target("batches-of-1000", 12, "usual"),
    ],
)
