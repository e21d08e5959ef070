"""A peer on Feast's precomputed vectors, which speed up batches and slow single calls.

The vectors are a second copy of each row inside the row's own hash, so they get their own Redis.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from msgspec.structs import replace

from loadtest.harness.cores import Cores
from loadtest.harness.servers import Server, ServerFactory
from loadtest.harness.workload import Deployment, Record, Workload


def with_vectors(plain: Workload) -> Workload:
    """Return a copy of the workload whose rows include the precomputed vectors."""
    return plain.derived("precomputed").prepare_once(partial(_precompute, plain))


def precomputed(peer: ServerFactory) -> ServerFactory:
    @contextmanager
    def start(deployment: Deployment, cores: Cores) -> Iterator[Server]:
        workload = with_vectors(deployment.workload)
        with workload.on_own_redis() as (own, _), peer(own, cores) as server:
            yield server

    return start


def _precompute(plain: Workload, workload: Workload) -> Record:
    from feast import FeatureStore

    from loadtest.harness.recording import dump_rows

    with plain.on_own_redis() as (deployment, redis):
        store = FeatureStore(str(deployment.feast_repo))
        service = store.get_feature_service(plain.record.feature_service)
        service.precompute_online = service.precompute_omit_names = True
        store.registry.apply_feature_service(service, store.project)
        store.precompute_feature_service(service.name)
        shutil.copytree(deployment.workspace.root, workload.workspace.root)
        return replace(plain.record, rows=dump_rows(redis))
