"""A repo in the shape of Feast's own benchmark, with its rows in Redis and failsoft's workspace.

Users have 25 views of 10 whole numbers. Items have a view of mixed types and an embedding. The
rows are written in Feast's layout without its SDK, which would take an hour. The benchmark checks
that `feast serve` reads them rightly.
"""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import chdir, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import redis
import yaml
from feast import Entity, FeatureService, FeatureStore, FeatureView, Field, FileSource, ValueType
from feast import types as t
from feast.infra.online_stores.helpers import _redis_key
from feast.protos.feast.core.PrecomputedFeatureVector_pb2 import (
    FeatureViewTimestamp,
    PrecomputedFeatureVector,
)
from feast.protos.feast.types.EntityKey_pb2 import EntityKey
from feast.protos.feast.types.Value_pb2 import Value
from feast.type_map import python_values_to_proto_values
from google.protobuf.timestamp_pb2 import Timestamp
from numpy.typing import NDArray

from failsoft.store.redis.naming import event_time_field, feature_field
from failsoft_offline.jobs.private_redis import PrivateRedis, free_port
from loadtest.harness.redis_dump import Hashes, write_dump
from loadtest.harness.report import progress
from loadtest.harness.servers import FAILSOFT, run_to_completion
from loadtest.harness.waiting import wait_until

PORT_VARIABLE = "BENCHMARK_REDIS_PORT"

_PROJECT = "benchmark"
_TIME = datetime(2025, 1, 1, tzinfo=UTC)
_STAMP = Timestamp(seconds=int(_TIME.timestamp()))
_MIXED = [t.Float64, t.Float32, t.Int64, t.String, t.Bool] * 2
_USERS = [f"view_{view}" for view in range(25)]
_ITEMS = ["mixed", "embedding"]
_VIEWS: dict[str, dict[str, Any]] = {
    **{view: {f"{view}_{at}": t.Int64 for at in range(10)} for view in _USERS},
    "mixed": {f"mixed_{at}": kind for at, kind in enumerate(_MIXED)},
    "embedding": {"vector": t.Array(t.Float32)},
}
SERVICES = {
    "ten": _USERS[:1],
    "two_hundred": _USERS[:20],
    "all": _USERS,
    "mixed": ["mixed"],
    "embedding": ["embedding"],
}
_FEWER_ITEMS = 10


def id_field(view: str) -> str:
    return "user_id" if view in _USERS else "item_id"


@dataclass(frozen=True)
class FeatureRows:
    folder: Path
    users: int

    @property
    def workspace(self) -> Path:
        return self.folder / "workspace"

    def repo(self, precomputed: bool) -> Path:
        return self.folder / ("precomputed" if precomputed else "plain")

    def count(self, view: str) -> int:
        """The ids of a view are 0 and up."""
        return self.users if view in _USERS else self.users // _FEWER_ITEMS

    def features(self, service: str) -> list[str]:
        return [name for view in SERVICES[service] for name in _VIEWS[view]]

    @cached_property
    def columns(self) -> dict[str, NDArray[Any]]:
        """Each feature's values, by id."""
        random = np.random.default_rng(0)
        return {
            name: _random_values(random, kind, self.count(view), self.users)
            for view, fields in _VIEWS.items()
            for name, kind in fields.items()
        }

    def prepare(self) -> None:
        """Write what an earlier run has not finished."""
        steps: dict[str, Callable[[], None]] = {
            "sources": self._write_sources,
            "rows": partial(self._write_store, precomputed=False),
            "vectors": partial(self._write_store, precomputed=True),
            "workspace": self._adopt,
        }
        self.folder.mkdir(parents=True, exist_ok=True)
        for name, step in steps.items():
            if not (done := self.folder / f"{name}.done").exists():
                progress(f"Preparing the {name} of {self.users:,} ids")
                step()
                done.touch()

    @contextmanager
    def in_redis(self, precomputed: bool) -> Iterator[PrivateRedis]:
        """A Redis with the rows, or with only the precomputed vectors, which suits Feast best."""
        options = ("--dir", str(self.repo(precomputed)))
        with PrivateRedis(*options) as server, redis.Redis(port=server.port) as client:

            def has_loaded() -> bool:
                with suppress(redis.BusyLoadingError):
                    return bool(client.ping())
                return False

            wait_until(has_loaded, "Redis to load the rows", seconds=120)
            yield server

    def _write_sources(self) -> None:
        for view, fields in _VIEWS.items():
            count = self.count(view)
            columns = {id_field(view): np.arange(count), "at": pa.repeat(_TIME, count)}
            for name in fields:
                column = self.columns[name]
                columns[name] = list(column) if column.ndim > 1 else column
            pq.write_table(pa.table(columns), self.folder / f"{view}.parquet")

    def _write_store(self, precomputed: bool) -> None:
        shutil.rmtree(self.repo(precomputed), ignore_errors=True)
        services = self._apply(precomputed)
        tables = (self._hashes(it, services if precomputed else None) for it in (_USERS, _ITEMS))
        write_dump(self.repo(precomputed) / "dump.rdb", tables)

    def _adopt(self) -> None:
        """No Redis runs meanwhile, so the snapshot has the offline rows, which are the same."""
        folders = ("--feast-repo", str(self.repo(False)), "--dir", str(self.workspace))
        run_to_completion([*FAILSOFT, "adopt", *folders], **{PORT_VARIABLE: str(free_port())})

    def _apply(self, precomputed: bool) -> list[FeatureService]:
        (repo := self.repo(precomputed)).mkdir()
        address = {"type": "redis", "connection_string": f"127.0.0.1:${{{PORT_VARIABLE}}}"}
        config = {"project": _PROJECT, "provider": "local", "online_store": address}
        config |= {"registry": {"path": "registry.db", "cache_ttl_seconds": 0}}
        (repo / "feature_store.yaml").write_text(yaml.safe_dump(config))
        entities = {
            key: Entity(name=key, value_type=ValueType.INT64) for key in ("user_id", "item_id")
        }
        views = {
            view: FeatureView(
                name=view,
                entities=[entities[id_field(view)]],
                schema=[
                    Field(name=it, dtype=kind)
                    for it, kind in ({id_field(view): t.Int64} | fields).items()
                ],
                source=FileSource(path=f"../{view}.parquet", timestamp_field="at"),
                ttl=timedelta(days=36_500),
            )
            for view, fields in _VIEWS.items()
        }
        services = [
            FeatureService(name=name, features=[views[view] for view in own])
            for name, own in SERVICES.items()
        ]
        with chdir(repo):
            store = FeatureStore(str(repo))
            store.apply([*entities.values(), *views.values(), *services])
        for service in services if precomputed else ():
            service.precompute_online = service.precompute_omit_names = True
            store.registry.apply_feature_service(service, _PROJECT)
        return services

    def _hashes(self, views: list[str], precomputed: list[FeatureService] | None) -> Hashes:
        """The rows of one entity's views, or else the vectors of its feature services."""
        count, stamp = self.count(views[0]), _STAMP.SerializeToString()
        cells = {name: self._cells(name, kind) for it in views for name, kind in _VIEWS[it].items()}
        fields: dict[bytes, Iterable[bytes]] = {}
        for view in () if precomputed else views:
            fields[event_time_field(view)] = [stamp] * count
            fields |= {feature_field(view, name): cells[name] for name in _VIEWS[view]}
        for service in (each for each in precomputed or () if SERVICES[each.name][0] in views):
            table, own = f"__precomputed__{service.name}", self.features(service.name)
            fields[event_time_field(table)] = [stamp] * count
            fields[feature_field(table, "vector")] = _vectors(service, [cells[it] for it in own])
        ids = ([Value(int64_val=number)] for number in range(count))
        keys = (EntityKey(join_keys=[id_field(views[0])], entity_values=each) for each in ids)
        return map(partial(_redis_key, _PROJECT), keys), fields

    def _cells(self, name: str, kind: Any) -> list[bytes]:
        """One column's `Value` messages."""
        if kind == t.Int64:
            return list(self._whole_numbers[self.columns[name]])
        messages = python_values_to_proto_values(self.columns[name].tolist(), kind.to_value_type())
        return [each.SerializeToString() for each in messages]

    @cached_property
    def _whole_numbers(self) -> NDArray[Any]:
        return np.array(
            [Value(int64_val=it).SerializeToString() for it in range(self.users)], object
        )


def _random_values(random: np.random.Generator, kind: Any, count: int, most: int) -> NDArray[Any]:
    match kind:
        case t.Int64:
            return random.integers(1, most, count)
        case t.Float64 | t.Float32:
            return np.asarray(random.normal(size=count), kind.name.lower())
        case t.String:
            return np.array([f"label {each}" for each in random.integers(1000, size=count)])
        case t.Bool:
            return np.asarray(random.random(count) < 0.5)
    return random.normal(size=(count, 384)).astype(np.float32)


def _vectors(service: FeatureService, columns: list[list[bytes]]) -> Iterator[bytes]:
    """What `feast precompute` stores for each row. Messages that are joined parse as one."""
    times = [
        FeatureViewTimestamp(feature_view_name=view, event_timestamp=_STAMP)
        for view in SERVICES[service.name]
    ]
    fingerprint = service.precompute_schema_fingerprint()
    rest = PrecomputedFeatureVector(
        fv_timestamps=times, precomputed_at=_STAMP, schema_fingerprint=fingerprint
    ).SerializeToString()

    @cache
    def as_field(cell: bytes) -> bytes:
        return bytes(PrecomputedFeatureVector(values=[Value.FromString(cell)]).SerializeToString())

    for row in zip(*columns, strict=True):
        yield Value(bytes_val=b"".join(map(as_field, row)) + rest).SerializeToString()
