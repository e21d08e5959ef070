"""The simulated shop with Postgres as its online store."""

import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from psycopg import sql

from loadtest.harness import shop
from loadtest.harness.cores import Cores
from loadtest.harness.databases import PrivatePostgres, find_program
from loadtest.harness.precomputed import with_vectors
from loadtest.harness.servers import Server, ServerFactory
from loadtest.harness.workload import Deployment, Record, Workload

_WITH_VECTORS = "postgres-precomputed"
_DUMP = "tables.sql"
_COPY = sql.SQL("COPY {} (entity_key, feature_name, value, value_text, event_ts) FROM STDIN")


def prepare(cache: Path, customers: int, *, vectors: bool = True) -> Workload:
    """Return the shop with a dump of its tables. `vectors` adds Feast's precomputed vectors."""
    on_redis = shop.prepare(cache, customers)
    name = _WITH_VECTORS if vectors else "postgres"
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
    pool: dict[str, Any] = {"conn_type": "pool", "min_conn": 4, "max_conn": 4}
    with loaded(workload) as server, workload.deployed(server.online_store | pool) as deployment:
        yield deployment


def precomputed(peer: ServerFactory) -> ServerFactory:
    """The peer on the same database, with a registry that has it read the precomputed vectors."""

    @contextmanager
    def start(deployment: Deployment, cores: Cores) -> Iterator[Server]:
        on_redis = Workload(Path(str(deployment.workload.folder).removesuffix(f"-{_WITH_VECTORS}")))
        with with_vectors(on_redis).deployed() as own:
            shutil.copy(deployment.feast_repo / "feature_store.yaml", own.feast_repo)
            with peer(own, cores) as server:
                yield server

    return start


def _fill(on_redis: Workload, vectors: bool, workload: Workload) -> Record:
    """Feast makes the tables, and they get the rows that Feast reads from Redis."""
    from feast import FeatureStore, FeatureView, Field  # It takes seconds to import.
    from feast.types import Bytes

    record = on_redis.record
    shutil.copytree(on_redis.workspace.root, workload.workspace.root)
    with (
        (with_vectors(on_redis) if vectors else on_redis).on_own_redis() as (original, _),
        PrivatePostgres() as server,
        on_redis.deployed(server.online_store) as copy,
    ):
        source, target = FeatureStore(str(original.feast_repo)), FeatureStore(str(copy.feast_repo))
        views = list(source.list_feature_views())
        if vectors:
            name = f"__precomputed__{record.feature_service}"
            views.append(FeatureView(name=name, schema=[Field(name="vector", dtype=Bytes)]))
        target.provider.update_infra(target.project, [], views, [], [], partial=True)
        with server.connect() as connection, connection.cursor() as cursor:
            for view in views:
                table = sql.Identifier(f"{target.project}_{view.name}")
                with cursor.copy(_COPY.format(table)) as rows:
                    for cell in _cells(source, view, record):
                        rows.write_row(cell)
        subprocess.run([*_client("pg_dump", server), "-f", workload.folder / _DUMP], check=True)
    return replace(record, rows={})


def _cells(store: Any, view: Any, record: Record) -> Iterator[tuple[object, ...]]:
    """The table's rows as Feast's driver writes them. Its own inserts would take minutes."""
    from feast.infra.key_encoding_utils import serialize_entity_key
    from feast.infra.online_stores.helpers import extract_text_and_num
    from feast.protos.feast.types.EntityKey_pb2 import EntityKey
    from feast.protos.feast.types.Value_pb2 import Value

    keys = [
        EntityKey(join_keys=[record.id_field], entity_values=[Value(string_val=each)])
        for each in record.ids
    ]
    rows = store.provider.online_read(store.config, view, keys, [it.name for it in view.features])
    for key, (time, values) in zip(map(serialize_entity_key, keys), rows, strict=True):
        for name, value in values.items():
            yield key, name, value.SerializeToString(), extract_text_and_num(value, False)[0], time


def _client(program: str, server: PrivatePostgres) -> list[str]:
    return [find_program(program), f"postgresql://feast@127.0.0.1:{server.port}/postgres"]
