"""The usual stack on Feast's precomputed vectors, which speed up batches and slow single calls.

The vectors are a second copy of each row inside the row's own hash, so they get their own Redis.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from loadtest import servers, shop
from loadtest.comparison import Target
from loadtest.cores import Cores
from loadtest.report import progress
from loadtest.scenarios import BATCHES
from loadtest.servers import Server
from loadtest.workload import Deployment


@contextmanager
def usual_precomputed(deployment: Deployment, cores: Cores) -> Iterator[Server]:
    from feast import FeatureStore

    with deployment.workload.on_own_redis() as (own, _):
        progress("Precomputing vectors")
        store = FeatureStore(str(own.feast_repo))
        service = store.get_feature_service(own.workload.record.feature_service)
        service.precompute_online = service.precompute_omit_names = True
        store.registry.apply_feature_service(service, store.project)
        store.precompute_feature_service(service.name)
        with servers.usual(own, cores) as server:
            yield server


COMPARISON = replace(
    shop.COMPARISON,
    servers={"failsoft": servers.failsoft, "usual-precomputed": usual_precomputed},
    scenarios={"batches-of-1000": BATCHES},
    targets=[Target("batches-of-1000", 12, "usual-precomputed")],
)
