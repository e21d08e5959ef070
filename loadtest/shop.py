"""The simulated shop as a workload."""

import shutil
from pathlib import Path

from msgspec.structs import replace

from failsoft.model.shelf import load_model
from failsoft_offline.private_redis import PrivateRedis
from failsoft_offline.shop.simulation import simulate
from loadtest.report import progress
from loadtest.servers import FAILSOFT, finish
from loadtest.workload import Deployment, Workload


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


def on_sqlite(on_redis: Workload) -> Workload:
    """The same shop, with its rows in the workspace's own file."""
    workload = on_redis.beside("sqlite")
    if workload.is_prepared:
        return workload
    progress("Writing the shop to SQLite")
    shutil.rmtree(workload.folder, ignore_errors=True)
    shutil.copytree(on_redis.workspace.root, workload.workspace.root)
    Deployment(workload, workload.workspace).read_from({"type": "sqlite", "path": "data/online.db"})
    finish([*FAILSOFT, "materialize", "--dir", str(workload.workspace.root)])
    workload.keep(replace(on_redis.record, rows={}))
    return workload
