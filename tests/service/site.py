"""A small workspace for the service's tests: real Feast, two views, and no shop."""

from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache

import httpx
import numpy as np
import pandas as pd
import yaml
from feast import Entity, FeatureStore, FeatureView, Field, FileSource, ValueType
from feast.infra.online_stores.helpers import _redis_key
from feast.protos.feast.types.EntityKey_pb2 import EntityKey
from feast.protos.feast.types.Value_pb2 import Value
from feast.types import Float64
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from failsoft.core.fills import INDICATOR, column_statistics
from failsoft.core.schema import Feature, Key, Schema, View
from failsoft.features.snapshot import write_snapshot
from failsoft.model.manifest import Manifest, Model
from failsoft.model.repository import publish
from failsoft.workspace.paths import Facts, Workspace
from tests.embedded import embedded

DAY = 86_400
NOW = datetime(2024, 6, 1, tzinfo=UTC)
TTL_DAYS = 10
VIEWS = {"visits": ["recency", "sessions"], "orders": ["spend", "basket"]}
FEATURES = ["recency", "spend", "sessions", "basket"]
SCHEMA = Schema(
    keys=(Key("user_id", "string"),),
    views=tuple(
        View(name, ("user_id",), tuple(map(Feature, features)), TTL_DAYS * DAY)
        for name, features in VIEWS.items()
    ),
    inputs=tuple(FEATURES),
)
TOKEN = "admin-token"


def random_rows(count, seed=0, age_days=1):
    """Features by id, for the ids "0" and up."""
    values = np.random.default_rng(seed).lognormal(size=(count, len(FEATURES)))
    rows = pd.DataFrame(values, columns=FEATURES, index=map(str, range(count)))
    return rows.rename_axis("user_id").assign(event_timestamp=NOW - timedelta(days=age_days))


ROWS = random_rows(300)


@cache
def fitted(kind="boosting", seed=0, nullable=(), indicator=False):
    training = random_rows(2000, seed=100 + seed)[FEATURES]
    random = np.random.default_rng(seed)
    labels = np.log(training).sum(axis=1) + random.normal(size=len(training)) > 0
    for name in nullable:
        training.loc[random.random(len(training)) < 0.2, name] = np.nan
    statistics = column_statistics(training, SCHEMA.columns)
    if indicator:
        training[INDICATOR] = (labels & (random.random(len(training)) < 0.3)).astype(float)

    def fit(lost=()):
        steps = [HistGradientBoostingClassifier(max_iter=25, random_state=seed)]
        if kind == "logistic":
            steps = [StandardScaler(), LogisticRegression()]
        held = {name: statistics[name].median for name in lost}
        return make_pipeline(*steps).fit(training.assign(**held), labels)

    manifest = Manifest(
        schema=SCHEMA,
        auto=("snapshot", "stale", "reduced", "median"),
        statistics=statistics,
        nullable=nullable,
        indicator=indicator,
    )
    return Model(manifest, fit(), {frozenset([view]): fit(VIEWS[view]) for view in VIEWS})


def expected_scores(rows, pipeline=None):
    return (pipeline or fitted().pipeline).predict_proba(rows[FEATURES])[:, 1]


def redis_store(server):
    return {"type": "redis", "connection_string": f"127.0.0.1:{server.port}"}


SQLITE = {"type": "sqlite", "path": "online.db"}


@dataclass
class Site:
    workspace: Workspace
    feast: FeatureStore

    @classmethod
    def make(cls, root, online_store, rows=ROWS, model=None):
        workspace = Workspace(root)
        workspace.record(Facts(kind="adopted"))
        publish(workspace.model_dir, model or fitted())
        site = cls(workspace, None)
        site.configure(online_store)
        site.feast = FeatureStore(str(root / "feature_repo"))
        user = Entity(name="user", join_keys=["user_id"], value_type=ValueType.STRING)
        rows.reset_index().to_parquet(root / "feature_repo" / "rows.parquet")
        source = FileSource(path="rows.parquet", timestamp_field="event_timestamp")
        views = [
            FeatureView(
                name=name,
                entities=[user],
                ttl=timedelta(days=TTL_DAYS),
                schema=[Field(name=feature, dtype=Float64) for feature in features],
                source=source,
            )
            for name, features in VIEWS.items()
        ]
        site.feast.apply([user, *views])
        site.write(rows)
        return site

    def configure(self, online_store):
        repo = self.workspace.root / "feature_repo"
        repo.mkdir(exist_ok=True)
        config = {
            "project": "site",
            "provider": "local",
            "registry": "registry.db",
            "online_store": online_store,
            "entity_key_serialization_version": 3,
        }
        (repo / "feature_store.yaml").write_text(yaml.safe_dump(config))

    def write(self, rows, views=VIEWS):
        for view in views:
            self.feast.write_to_online_store(view, rows.reset_index())

    def snapshot(self, rows=ROWS, **by_view):
        frames = {view: by_view.get(view, rows).reset_index() for view in VIEWS}
        write_snapshot(self.workspace.snapshot_file, SCHEMA, frames)

    @contextmanager
    def serving(self, **flags):
        """A client of the service on a thread, by default with a long deadline and no live copy."""
        flags = {"as_of": NOW, "deadline_ms": 2000, "refresh_seconds": 0} | flags
        with embedded(self.workspace, **flags) as (service, url), Client(url) as client:
            client.service = service
            yield client

    def serving_chaos(self, **flags):
        return self.serving(chaos=True, admin_token=TOKEN, **flags)


class Client(httpx.Client):
    def __init__(self, url):
        super().__init__(base_url=url, timeout=30, headers={"Authorization": f"Bearer {TOKEN}"})

    def score(self, user_id, **fields):
        response = self.post("/v1/score", json={"user_id": user_id, **fields})
        assert response.status_code == 200, response.text
        return response.json()

    def batch(self, user_ids, **fields):
        response = self.post("/v1/score/batch", json={"user_id": list(user_ids), **fields})
        assert response.status_code == 200, response.text
        return response.json()["results"]

    def fault(self, **fault):
        response = self.post("/v1/chaos", json=fault)
        assert response.status_code == 200, response.text
        return response.json()

    def empties(self, view="visits"):
        """One view's counts, added up in case the hour turns during a test."""
        total = {"lookups": 0, "empties": {}, "injected": {}}
        for hour in self.get("/v1/empties").json()["hours"]:
            if hour["feature_view"] == view:
                total["lookups"] += hour["lookups"]
                for side in ("empties", "injected"):
                    for outcome, count in hour[side].items():
                        total[side][outcome] = total[side].get(outcome, 0) + count
        return total


def lookups(result):
    return {view["lookup"] for view in result["views"].values()}


def sources(result):
    return {view["source"] for view in result["views"].values()}


def redis_key(user_id):
    key = EntityKey(join_keys=["user_id"], entity_values=[Value(string_val=user_id)])
    return _redis_key("site", key)
