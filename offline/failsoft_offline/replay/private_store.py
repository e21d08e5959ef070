"""A temporary Feast repo and online store for one replay.

Each row of the dataset is its own entity, keyed by its position, and all rows get one event time.
The store can then hold every month at once, and it holds no real ids.
"""

import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from feast import Entity, FeatureStore, FeatureView, Field, FileSource, ValueType, types
from msgspec.structs import replace

from failsoft.core.cells import cells_of, python_column
from failsoft.core.schema import Feature, Key, Schema, View
from failsoft.features.snapshot import EVENT_TIME
from failsoft_offline.jobs.private_redis import PrivateRedis, redis_is_installed
from failsoft_offline.jobs.progress import track

ROW = "replayed_row"
CUTOFF_TIME = datetime(2020, 1, 1, tzinfo=UTC)


def keyed_by_row(schema: Schema) -> Schema:
    """Convert a schema for the private store. Ids that the model reads become request inputs."""
    views = tuple(
        View(
            view.name,
            (ROW,),
            tuple(replace(each, stored_as=f"f{place}") for place, each in enumerate(view.features)),
            view.ttl_seconds,
            stored_as=f"view{position}",
        )
        for position, view in enumerate(schema.views)
    )
    inputs = (*schema.request_inputs, *schema.key_inputs.values())
    return replace(schema, keys=(Key(ROW, "int64"),), views=views, request_inputs=inputs)


def dated(rows: pd.DataFrame, age_days: float = 0) -> pd.DataFrame:
    """Add the key column, and an event time `age_days` before `CUTOFF_TIME`."""
    time = CUTOFF_TIME - timedelta(days=age_days)
    added: dict[str, Any] = {ROW: rows.index, EVENT_TIME.name: time}
    return rows.assign(**added)


@contextmanager
def private_store(repo: Path, schema: Schema, rows: pd.DataFrame) -> Iterator[None]:
    """Create `repo` and write the rows through Feast, to a private Redis or else to SQLite."""
    with ExitStack() as stack:
        online_store = {"type": "sqlite", "path": "data/online.db"}
        if redis_is_installed():
            password = f"p{secrets.token_hex()}"
            server = stack.enter_context(PrivateRedis(config=[f"requirepass {password}"]))
            address = f"127.0.0.1:{server.port},password={password}"
            online_store = {"type": "redis", "connection_string": address}
        configuration = {
            "project": "replay",
            "provider": "local",
            "registry": "data/registry.db",
            "online_store": online_store,
            "entity_key_serialization_version": 3,
        }
        (repo / "data").mkdir(parents=True)
        (repo / "feature_store.yaml").write_text(yaml.safe_dump(configuration))
        _write(FeatureStore(str(repo), fs_yaml_file=repo / "feature_store.yaml"), schema, rows)
        yield


def _write(store: FeatureStore, schema: Schema, rows: pd.DataFrame) -> None:
    entity = Entity(name="row", join_keys=[ROW], value_type=ValueType.INT64)
    for view in track(schema.views, "Filling a private store"):
        columns = {
            each.feast_name: python_column(each, cells_of(each, rows[each.name]))
            for each in view.features
        }
        frame = dated(pd.DataFrame(columns, dtype=object))
        path = store.repo_path / "data" / f"{view.feast_name}.parquet"
        frame.to_parquet(path)
        definition = FeatureView(
            name=view.feast_name,
            entities=[entity],
            schema=[Field(name=ROW, dtype=types.Int64), *map(_field, view.features)],
            source=FileSource(path=str(path), timestamp_field=EVENT_TIME.name),
        )
        store.apply([entity, definition])
        store.write_to_online_store(view.feast_name, frame)


def _field(feature: Feature) -> Field:
    kind = "UnixTimestamp" if feature.type == "timestamp" else feature.type.title()
    return Field(name=feature.feast_name, dtype=getattr(types, kind))
