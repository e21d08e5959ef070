"""Feast repos as their owners have them, and the check that failsoft serves one rightly."""

import subprocess
import sys
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import joblib
import numpy as np
import pandas as pd
import redis
import yaml
from feast import Entity, FeatureService, FeatureStore, FeatureView, Field, FileSource, ValueType
from feast.types import Float64, Int64, String
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from failsoft.workspace.paths import Workspace
from failsoft_offline.adopt.adopt import TrainingData, adopt
from tests.embedded import embedded

NOW = datetime.now(UTC).replace(microsecond=0)
YESTERDAY = NOW - timedelta(days=1)
WEEK = timedelta(days=7)


@dataclass
class Owner:
    """Has a repo in `root`/repo, and adopts it into `root`/workspace."""

    root: Path

    @property
    def repo(self):
        return self.root / "repo"

    @property
    def workspace(self):
        return Workspace(self.root / "workspace")

    @property
    def feast(self):
        with chdir(self.repo):
            store = FeatureStore(str(self.repo))
            store.registry.list_projects()
        return store

    def configure(self, **changes):
        self.repo.mkdir(exist_ok=True)
        file = self.repo / "feature_store.yaml"
        config = {"project": "theirs", "provider": "local", "registry": "registry.db"}
        config |= {"online_store": {"type": "sqlite", "path": "online.db"}}
        config |= yaml.safe_load(file.read_text()) if file.exists() else {}
        file.write_text(yaml.safe_dump(config | changes))
        return self

    def source(self, name, rows, at=YESTERDAY):
        rows.assign(at=at).to_parquet(self.repo / f"{name}.parquet", index=False)
        return FileSource(name=name, path=f"{name}.parquet", timestamp_field="at")

    def view(self, name, entities, rows, types, **options):
        schema = [Field(name=feature, dtype=dtype) for feature, dtype in types.items()]
        source = self.source(name, rows)
        return FeatureView(name=name, entities=entities, schema=schema, source=source, **options)

    def apply(self, *objects):
        self.feast.apply(list(objects))

    def materialize(self, *views):
        self.feast.materialize(NOW - 100 * WEEK, NOW, list(views) or None)

    def sdk_values(self, service, entities, **options):
        store = self.feast
        service = store.get_feature_service(service)
        return store.get_online_features(service, entities.to_dict("list"), **options).to_df()

    def adopt(self, pipeline, training=None, service="scoring", **options):
        """`training` has the column "label"."""
        joblib.dump(pipeline, self.root / "model.joblib")
        if isinstance(training, pd.DataFrame):
            training.to_parquet(self.root / "training.parquet")
            training = self.root / "training.parquet"
        data = training and TrainingData(training, "label")
        model = self.root / "model.joblib"
        return adopt(self.workspace, self.repo, service, model, data, **options)

    def belongings(self, server=None):
        """Every file and folder of the repo, and every key of its Redis."""
        owned = {
            path: (path.is_file() and path.read_bytes(), path.stat().st_mtime_ns)
            for path in self.repo.rglob("*")
        }
        for database in range(4) if server else ():
            with redis.Redis(port=server.port, db=database) as client:
                owned |= {
                    (database, it): (client.dump(it), client.ttl(it)) for it in client.scan_iter()
                }
        return owned

    @contextmanager
    def serving(self, **flags):
        with (
            embedded(self.workspace, **{"deadline_ms": 5000} | flags) as (_, url),
            httpx.Client(base_url=url, timeout=60) as client,
        ):
            yield client


def feast(folder, *arguments):
    command = [Path(sys.executable).with_name("feast"), *arguments]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def on_redis(server, options=""):
    return {"type": "redis", "connection_string": f"127.0.0.1:{server.port}{options}"}


def batch(client, ids, features=None, **fields):
    body = ids.to_dict("list") | fields
    if features is not None:
        body["features"] = features.to_dict("list")
    response = client.post("/v1/score/batch", json=body)
    assert response.status_code == 200, response.text
    return response.json()["results"]


def scores(results):
    return np.array(
        [list(it["scores"].values()) if "scores" in it else it["score"] for it in results]
    )


def sources(results):
    return {view["source"] for result in results for view in result["views"].values()}


def check_served(owner, ids, expected, features=None, server=None, **fields):
    """From the store, together and alone, then from the snapshot, with no registry either time."""
    hidden = [path.rename(owner.root / path.name) for path in owner.repo.rglob("registry.db")]
    with owner.serving() as client:
        results = batch(client, ids, features)
        assert sources(results) == {"store"}
        np.testing.assert_allclose(scores(results), expected, rtol=0, atol=1e-9)
        for row in range(min(len(ids), 12)):
            own = None if features is None else features[row : row + 1]
            alone = scores(batch(client, ids[row : row + 1], own))
            np.testing.assert_allclose(alone[0], expected[row], rtol=0, atol=1e-9)
        if server:
            server.kill()
        else:
            (store,) = owner.repo.rglob("online*.db")
            store.unlink()
        results = batch(client, ids, features, **fields)
        assert sources(results) == {"snapshot"}
        np.testing.assert_allclose(scores(results), expected, rtol=0, atol=1e-9)
    assert hidden
    assert not list(owner.repo.rglob("*.db"))


def users(count=60, seed=0):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "user_id": np.arange(count) + 1,
            "spend": random.lognormal(size=count),
            "visits": random.integers(0, 4, count),
            "plan": random.choice(["free", "plus", "pro"], count),
        }
    )


USERS = users()
IDS = USERS[["user_id"]]
TRAINING = USERS.assign(label=np.where(USERS["spend"] * USERS["visits"] > 1, "yes", "no"))
INPUTS = ["spend", "visits", "plan"]


def plain_definitions(owner, key_type=ValueType.INT64, ttl=WEEK, spend=Float64):
    user = Entity(name="user", join_keys=["user_id"], value_type=key_type)
    activity = owner.view("activity", [user], USERS, {"spend": spend, "visits": Int64}, ttl=ttl)
    account = owner.view("account", [user], USERS, {"plan": String}, ttl=ttl)
    return user, activity, account, FeatureService(name="scoring", features=[activity, account])


def plain_owner(root, server=None, materialized=()):
    """Two views of users. `materialized` narrows which are."""
    owner = Owner(root).configure(**{"online_store": on_redis(server)} if server else {})
    owner.apply(*plain_definitions(owner))
    owner.materialize(*materialized)
    return owner


def plain_pipeline(inputs=INPUTS, rows=TRAINING, **encoder):
    columns = make_column_transformer((OneHotEncoder(**encoder), ["plan"]), remainder="passthrough")
    return make_pipeline(columns, LogisticRegression()).fit(rows[inputs], rows["label"])
