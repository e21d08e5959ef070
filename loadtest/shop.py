"""The simulated shop as a workload, and its comparison with the usual stack."""

import shutil
from pathlib import Path

from failsoft.model.shelf import load_model
from failsoft_offline.private_redis import PrivateRedis
from failsoft_offline.shop.simulation import simulate
from loadtest import servers
from loadtest.comparison import Comparison, Target
from loadtest.report import progress
from loadtest.scenarios import BATCHES, CROWD, LONE
from loadtest.workload import Workload


def prepare(cache: Path, customers: int) -> Workload:
    """Ingest, train and materialize, unless `cache` already has the result."""
    workload = Workload(cache / f"shop-{customers}")
    if workload.is_prepared:
        return workload
    # These import Feast, which takes seconds.
    from failsoft_offline.shop.making import make_shop
    from failsoft_offline.shop.training import train
    from loadtest.recording import record

    progress(f"Preparing a shop of {customers:,} customers")
    shutil.rmtree(workload.folder, ignore_errors=True)
    workspace, lines = workload.workspace, simulate(customers, basket=2)
    with PrivateRedis() as redis:
        # The model before the served one gives other scores, so a swap that mixes the two shows.
        shop = make_shop(workspace.root, lines, redis_url=redis.url, model="logistic")
        earlier = load_model(workspace.model_dir)
        train(shop, "boosting", force=True)
        recorded = record(
            workspace,
            redis,
            [earlier, load_model(workspace.model_dir)],
            feature_service="repurchase",
            ids=sorted(lines["customer"].unique()),
        )
    workload.keep(recorded)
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
