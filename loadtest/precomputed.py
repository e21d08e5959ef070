"""A peer on Feast's precomputed vectors, which speed up batches and slow single calls.

The vectors are a second copy of each row inside the row's own hash, so they get their own Redis.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from loadtest.cores import Cores
from loadtest.report import progress
from loadtest.servers import Contender, Server
from loadtest.workload import Deployment, Workload


def precomputed(peer: Contender) -> Contender:
    @contextmanager
    def start(deployment: Deployment, cores: Cores) -> Iterator[Server]:
        with _prepare(deployment.workload).on_own_redis() as (own, _), peer(own, cores) as server:
            yield server

    return start


def _prepare(plain: Workload) -> Workload:
    workload = plain.beside("precomputed")
    if workload.is_prepared:
        return workload
    from feast import FeatureStore

    from loadtest.recording import dump_rows

    progress("Precomputing vectors")
    shutil.rmtree(workload.folder, ignore_errors=True)
    with plain.on_own_redis() as (deployment, redis):
        store = FeatureStore(str(deployment.feast_repo))
        service = store.get_feature_service(plain.record.feature_service)
        service.precompute_online = service.precompute_omit_names = True
        store.registry.apply_feature_service(service, store.project)
        store.precompute_feature_service(service.name)
        shutil.copytree(deployment.workspace.root, workload.workspace.root)
        workload.keep(replace(plain.record, rows=dump_rows(redis)))
    return workload
