"""The simulated shop with Postgres as its online store."""

import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from loadtest.harness import shop
from loadtest.harness.cores import Cores
from loadtest.harness.databases import PrivatePostgres, find_program
from loadtest.harness.servers import Server, ServerFactory
from loadtest.harness.workload import Deployment, Record, Workload

_DUMP = "tables.sql"
_VECTORS_REGISTRY = "registry-with-vectors.db"
_REGISTRY = "data/registry.db"


def prepare(cache: Path, customers: int, *, vectors: bool = True) -> Workload:
    """Return the shop with a dump of its tables. `vectors` adds Feast's precomputed vectors."""
    on_redis = shop.prepare(cache, customers)
    name = "postgres-precomputed" if vectors else "postgres"
    return on_redis.derived(name).prepare_once(partial(_fill, on_redis, vectors))


@contextmanager
def loaded(workload: Workload) -> Iterator[PrivatePostgres]:
    """Start a Postgres that has the workload's rows."""
    with PrivatePostgres() as server, (workload.folder / _DUMP).open() as dump:
        psql = [*_client("psql", server), "--set=ON_ERROR_STOP=1", "--no-psqlrc"]
        subprocess.run(psql, stdin=dump, stdout=subprocess.DEVNULL, check=True)
        server.execute("VACUUM ANALYZE")
        server.execute("CHECKPOINT")
        yield server


@contextmanager
def on_own_postgres(workload: Workload) -> Iterator[Deployment]:
    # With Feast's default, all of a peer's requests would wait for one connection.
    pool = {"conn_type": "pool", "min_conn": 4, "max_conn": 4}
    with loaded(workload) as server, workload.deployed(server.online_store | pool) as deployment:
        yield deployment


def precomputed(peer: ServerFactory) -> ServerFactory:
    """The peer on the same database, with a registry that has it read the precomputed vectors."""

    @contextmanager
    def start(deployment: Deployment, cores: Cores) -> Iterator[Server]:
        workload = deployment.workload
        with workload.deployed() as own:
            shutil.copy(deployment.feast_repo / "feature_store.yaml", own.feast_repo)
            shutil.copy(workload.folder / _VECTORS_REGISTRY, own.feast_repo / _REGISTRY)
            with peer(own, cores) as server:
                yield server

    return start


def _fill(on_redis: Workload, vectors: bool, workload: Workload) -> Record:
    """Feast's own driver makes the tables, and writes the rows that Feast reads from Redis."""
    from feast import FeatureStore  # It takes seconds to import.
    from feast.protos.feast.types.EntityKey_pb2 import EntityKey
    from feast.protos.feast.types.Value_pb2 import Value

    record = on_redis.record
    keys = [
        EntityKey(join_keys=[record.id_field], entity_values=[Value(string_val=each)])
        for each in record.ids
    ]
    shutil.copytree(on_redis.workspace.root, workload.workspace.root)
    with (
        on_redis.on_own_redis() as (original, _),
        PrivatePostgres() as server,
        on_redis.deployed(server.online_store) as copy,
    ):
        source, target = FeatureStore(str(original.feast_repo)), FeatureStore(str(copy.feast_repo))
        for view in target.list_feature_views():
            names = [feature.name for feature in view.features]
            rows = source.provider.online_read(source.config, view, keys, names)
            batch: list[Any] = [
                (key, values, time, None) for key, (time, values) in zip(keys, rows, strict=True)
            ]
            _create_table(target, view)
            target.provider.online_write_batch(target.config, view, batch, None)
        if vectors:
            _precompute(target, record.feature_service, keys)
            shutil.copy(copy.feast_repo / _REGISTRY, workload.folder / _VECTORS_REGISTRY)
        subprocess.run([*_client("pg_dump", server), "-f", workload.folder / _DUMP], check=True)
    return replace(record, rows={})


def _precompute(store: Any, name: str, keys: list[Any]) -> None:
    from feast import FeatureView

    service = store.get_feature_service(name)
    service.precompute_online = service.precompute_omit_names = True
    store.registry.apply_feature_service(service, store.project)
    _create_table(store, FeatureView(name=f"__precomputed__{name}"))
    store.precompute_feature_service(name, entity_keys=keys)


def _create_table(store: Any, view: Any) -> None:
    store.provider.online_store.update(store.config, [], [view], [], [], partial=True)


def _client(program: str, server: PrivatePostgres) -> list[str]:
    return [find_program(program), f"postgresql://feast@127.0.0.1:{server.port}/postgres"]
