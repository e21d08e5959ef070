"""What a snapshot of a million customers costs: the time to open it, and each worker's memory."""

import time
from collections.abc import Iterator

import numpy as np
import pandas as pd

from failsoft.features.snapshot import EVENT_TIME, Snapshot, write_snapshot
from failsoft.model.repository import current_manifest
from failsoft_offline.jobs.private_redis import free_port
from loadtest.harness.cores import Cores
from loadtest.harness.errors import LoadTestError
from loadtest.harness.report import Check, at_most
from loadtest.harness.scenarios import BATCHES
from loadtest.harness.servers import failsoft
from loadtest.harness.topologies import online_store_at
from loadtest.harness.workload import Deployment, Workload
from loadtest.harness.wrk import open_wrk

_CUSTOMERS = 1_000_000
_WORKERS = 2


def big_snapshot(workload: Workload, cores: Cores) -> Iterator[Check]:
    """Compare a small and a large snapshot. No store runs, so every row comes from the snapshot."""
    with workload.deployed(online_store_at(free_port())) as deployment:
        path = deployment.workspace.snapshot_file
        small_file, small_memory = path.stat().st_size, _private_bytes(deployment, cores)
        _write_big_snapshot(deployment)
        started = time.perf_counter()
        Snapshot(path)
        seconds = time.perf_counter() - started
        big_file, big_memory = path.stat().st_size, _private_bytes(deployment, cores)
    what = f"snapshot of {_CUSTOMERS:,} customers ({big_file / 1e6:.0f} MB)"
    copied = (big_memory - small_memory) / _WORKERS / (big_file - small_file)
    yield at_most(f"{what}: time to open and verify", seconds, 1, "{:.3f} s")
    yield at_most(f"{what}: share that is private to each worker", max(copied, 0), 0.25, "{:.0%}")


def _write_big_snapshot(deployment: Deployment) -> None:
    """Write a snapshot of the workload's rows, and of copies of them under invented ids."""
    workspace, record = deployment.workspace, deployment.workload.record
    schema = current_manifest(workspace.model_dir).schema
    own = Snapshot(workspace.snapshot_file).read(schema, [record.ids]).values.numbers
    values = np.resize(own.T, (_CUSTOMERS, len(schema.columns)))
    rows = pd.DataFrame(values, columns=[column.name for column in schema.columns])
    rows[record.id_field] = record.ids + [f"extra-{n}" for n in range(len(record.ids), _CUSTOMERS)]
    rows[EVENT_TIME.name] = workspace.facts().as_of
    write_snapshot(workspace.snapshot_file, schema, {view.name: rows for view in schema.views})


def _private_bytes(deployment: Deployment, cores: Cores) -> int:
    """Return the unshared memory (USS) of the service's processes, after some load."""
    with failsoft(deployment, cores, "--workers", str(_WORKERS)) as server:
        server.wait_until_idle()  # One ready worker is enough for /readyz.
        with open_wrk(BATCHES) as wrk:
            if wrk.run(server, seconds=2).wrong:
                raise LoadTestError("The service did not answer from its snapshot.")
        return sum(process.memory_full_info().uss for process in server.processes)
