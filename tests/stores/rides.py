"""A Feast repo on any store: many types, a key of two columns, and a view without entities."""

import asyncio
import gc
import shutil
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from time import monotonic
from typing import Any

import numpy as np
import pandas as pd
from feast import Entity, FeatureService, ValueType
from feast import types as t
from feast.protos.feast.types.EntityKey_pb2 import EntityKey
from feast.protos.feast.types.Value_pb2 import Value
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from failsoft.features.live.layout import Layout
from failsoft.model.repository import current_manifest
from failsoft.store.breaker import BreakerConfig
from failsoft.store.config import load_feast_config
from failsoft.store.factory import reader_for
from failsoft.store.listing import open_listing
from failsoft.workspace.settings import load_settings
from failsoft_offline.applications import AdoptedApplication
from failsoft_offline.doctor.checks import run_checks
from tests.offline.adopt.repos import NOW, Owner, batch, scores, sources
from tests.running import eventually

TTL = timedelta(hours=3)
"""Short enough for a wrong time zone to show."""
_random = np.random.default_rng(0)
RIDES = pd.DataFrame(
    {
        "driver_id": np.arange(24) - 3,
        "city": _random.choice(["Zürich", "東京", "it's %s"], 24),
        "rating": _random.normal(size=24),
        "trips": _random.integers(-5, 5, 24),
        "car": _random.choice(["van", "café"], 24),
        "share": _random.random(24).astype("float32"),
        "is_new": _random.random(24) < 0.5,
        "photo": [_random.bytes(5) for _ in range(24)],
        "joined": pd.Timestamp("2020-01-01", tz="UTC") + pd.to_timedelta(range(24), "D"),
        "route": [_random.random(3).astype("float32") for _ in range(24)],
        "fare": _random.lognormal(size=24),
        "fuel": 1.75,
        "at": [NOW - timedelta(minutes=30 + row) for row in range(24)],
    }
)
IDS = RIDES[["driver_id", "city"]]
VIEWS = {
    "drivers": {
        "rating": t.Float64,
        "trips": t.Int64,
        "car": t.String,
        "share": t.Float32,
        "is_new": t.Bool,
        "photo": t.Bytes,
        "joined": t.UnixTimestamp,
        "route": t.Array(t.Float32),
    },
    "fares": {"fare": t.Float64},
    "prices": {"fuel": t.Float64},
}
KEYS = {"drivers": ["driver_id"], "fares": ["driver_id", "city"], "prices": []}
INPUTS = ["rating", "trips", "car", "share", "fare", "fuel"]
PIPELINE = make_pipeline(
    make_column_transformer((OneHotEncoder(), ["car"]), remainder="passthrough"),
    LogisticRegression(),
).fit(RIDES[INPUTS], RIDES["rating"] > 0)


def expected_scores(rows=RIDES):
    return PIPELINE.predict_proba(rows[INPUTS].astype({"share": float}))[:, 1]


def rows_of(view, rows):
    """What a view's source holds of these rides."""
    return rows[[*KEYS[view], *VIEWS[view], "at"]][: None if KEYS[view] else 1]


@dataclass
class Rides:
    owner: Owner
    writer: Owner
    """Differs from `owner` for a remote store, which is filled behind its server."""
    server: Any = None

    @classmethod
    def make(cls, root, online_store, server=None, tags=None):
        owner = Owner(root).configure(online_store=online_store)
        entities = {
            "driver_id": Entity(name="driver", join_keys=["driver_id"], value_type=ValueType.INT64),
            "city": Entity(name="town", join_keys=["city"], value_type=ValueType.STRING),
        }
        views = []
        for name, types in VIEWS.items():
            own, rows = [entities[key] for key in KEYS[name]], rows_of(name, RIDES)
            views.append(owner.view(name, own, rows, types, ttl=TTL, tags=(tags or {}).get(name)))
            owner.source(name, rows, at=rows["at"])
        owner.apply(*entities.values(), *views, FeatureService(name="scoring", features=views))
        rides = cls(owner, owner, server)
        owner.materialize()
        return rides

    def read_through(self, root, online_store, server=None):
        """A copy of the repo and of any workspace, with another online store."""
        shutil.copytree(self.owner.repo, root / "repo")
        owner = Owner(root).configure(online_store=online_store)
        if self.owner.workspace.exists():
            shutil.copytree(self.owner.workspace.root, owner.workspace.root)
            owner.workspace.settings_file.write_text('feast_repo = "../repo"\n')
        return Rides(owner, self.writer, server or self.server)

    def adopt(self):
        """Return its notes, but for one on the deadline, which a busy machine raises."""
        notes = self.owner.adopt(PIPELINE).notes
        gc.collect()  # Feast's drivers close their connections only when they are freed.
        return [note for note in notes if "deadline_ms" not in note]

    def adopted(self):
        assert self.adopt() == []
        return self

    def problems(self):
        """What `doctor` finds wrong."""
        workspace = self.owner.workspace
        findings = run_checks(AdoptedApplication(workspace, load_settings(workspace)))
        return [each.text for each in findings if each.verdict == "wrong"]

    @contextmanager
    def serving(self, **flags):
        with self.owner.serving(**{"refresh_seconds": 0, "admin_token": "token"} | flags) as client:
            client.headers["Authorization"] = "Bearer token"
            yield client

    def fill(self):
        """Make the tables of a store that the repo was not applied to, and materialize."""
        feast = self.owner.feast
        feast.provider.update_infra(feast.project, [], feast.list_feature_views(), [], [], True)
        self.owner.materialize()

    def write(self, rows):
        feast = self.writer.feast
        for view in ("drivers", "fares"):
            feast.write_to_online_store(view, rows_of(view, rows))

    def write_cell(self, driver_id, feature, value, at=NOW):
        """Past Feast's check of types."""
        feast = self.writer.feast
        key = EntityKey(join_keys=["driver_id"], entity_values=[Value(int64_val=int(driver_id))])
        row = (key, {feature: value}, at, None)
        feast.provider.online_write_batch(
            feast.config, feast.get_feature_view("drivers"), [row], None
        )

    @property
    def schema(self):
        return current_manifest(self.owner.workspace.model_dir).schema

    @property
    def config(self):
        return load_feast_config(self.owner.workspace, load_settings(self.owner.workspace))

    @contextmanager
    def reading(self, deadline=20, schema=None):
        """Yields the reader, and a function that reads a table of ids with it or with another."""
        schema = schema or self.schema
        with asyncio.Runner() as runner:
            reader = reader_for(self.config, schema, BreakerConfig(deadline, 5))
            runner.run(reader.open())

            def read(ids, reader=reader):
                runner.run(asyncio.sleep(0.01))  # For the breaker's probes.
                columns = [ids[key.name].tolist() for key in schema.keys]
                return runner.run(reader.read(columns, monotonic()))

            try:
                yield reader, read
            finally:
                runner.run(reader.close())

    @contextmanager
    def listing(self):
        """Yields a function that runs a coroutine, and the store's listing."""
        stack, opening = AsyncExitStack(), open_listing(self.config, Layout.of(self.schema).groups)
        with asyncio.Runner() as runner:
            try:
                yield runner.run, runner.run(stack.enter_async_context(opening))
            finally:
                runner.run(stack.aclose())


def lookups(client, rows=RIDES[:1], view="drivers"):
    return [each["views"][view]["lookup"] for each in batch(client, rows[IDS.columns])]


def assert_scores(client, rows=RIDES):
    results = batch(client, rows[IDS.columns])
    np.testing.assert_allclose(scores(results), expected_scores(rows), rtol=0, atol=1e-9)
    return results


def assert_is_read(client):
    eventually(lambda: sources(assert_scores(client)) == {"store"}, seconds=60)


def newcomers(*driver_ids, **columns):
    """Rides that no source has."""
    return RIDES[: len(driver_ids)].assign(driver_id=driver_ids, **columns)
