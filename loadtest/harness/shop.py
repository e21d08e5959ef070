"""The simulated shop as a workload."""

import shutil
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from failsoft.model.repository import load_model
from failsoft_offline.jobs.private_redis import PrivateRedis
from failsoft_offline.shop.simulation import simulate
from loadtest.harness.servers import FAILSOFT, run_to_completion
from loadtest.harness.workload import Deployment, Record, Workload


def prepare(cache: Path, customers: int) -> Workload:
    """Return a shop of this size from `cache`, and build it first if it is not there."""
    return Workload(cache / f"shop-{customers}").prepare_once(partial(_make, customers))


def on_sqlite(on_redis: Workload) -> Workload:
    """Return a copy of the shop that has SQLite as its online store."""
    return on_redis.derived("sqlite").prepare_once(partial(_copy_to_sqlite, on_redis))


def _make(customers: int, workload: Workload) -> Record:
    # These import Feast, which takes seconds.
    from failsoft_offline.shop.training import train
    from loadtest.harness.recording import record
    from loadtest.harness.shop_builder import make_shop

    workspace, lines = workload.workspace, simulate(customers, basket=2)
    with PrivateRedis() as redis:
        # The previous model gives other scores, so the checks notice if a swap mixes the two.
        shop = make_shop(workspace.root, lines, redis_url=redis.url, model="logistic")
        earlier = load_model(workspace.model_dir)
        train(shop, "boosting", force=True)
        return record(
            workspace,
            redis,
            [earlier, load_model(workspace.model_dir)],
            feature_service="repurchase",
            ids=sorted(lines["customer"].unique()),
        )


def _copy_to_sqlite(on_redis: Workload, workload: Workload) -> Record:
    shutil.copytree(on_redis.workspace.root, workload.workspace.root)
    Deployment(workload, workload.workspace).set_online_store(
        {"type": "sqlite", "path": "data/online.db"}
    )
    run_to_completion([*FAILSOFT, "materialize", "--dir", str(workload.workspace.root)])
    return replace(on_redis.record, rows={})
