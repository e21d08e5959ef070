"""A repo with modules of its own, which a new process has to find."""

import shutil

import joblib
import pytest
from sklearn.linear_model import LinearRegression

from tests.offline.adopt.repos import IDS, USERS, Owner, batch, feast, scores, sources
from tests.running import failsoft, running

STORE = """
import time
from typing import Literal

from feast.infra.online_stores.sqlite import SqliteOnlineStore, SqliteOnlineStoreConfig


class SlowOnlineStoreConfig(SqliteOnlineStoreConfig):
    type: Literal["slow_store.SlowOnlineStore"] = "slow_store.SlowOnlineStore"


class SlowOnlineStore(SqliteOnlineStore):
    @staticmethod
    def _get_db_path(config):
        return str(config.repo_path / "online.db")

    def online_read(self, config, *arguments):
        while (config.repo_path.parent / "stalled").exists():
            time.sleep(0.05)
        return super().online_read(config, *arguments)
"""
DEFINITIONS = """
import pandas as pd
from feast import Entity, FeatureService, FeatureView, Field, FileSource, ValueType
from feast.on_demand_feature_view import on_demand_feature_view
from feast.types import Float64

from arithmetic import doubled

user = Entity(name="user", join_keys=["user_id"], value_type=ValueType.INT64)
activity = FeatureView(
    name="activity",
    entities=[user],
    schema=[Field(name="spend", dtype=Float64)],
    source=FileSource(path="activity.parquet", timestamp_field="at"),
)


@on_demand_feature_view(sources=[activity], schema=[Field(name="twice", dtype=Float64)])
def derived(rows: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({"twice": doubled(rows["spend"])})


scoring = FeatureService(name="scoring", features=[derived])
"""


def test_its_store_is_held_to_the_deadline_and_its_function_runs_on_the_snapshot(tmp_path):
    owner = Owner(tmp_path).configure()
    owner.source("activity", USERS)
    (owner.repo / "arithmetic.py").write_text("def doubled(values):\n    return values * 2\n")
    (owner.repo / "own_definitions.py").write_text(DEFINITIONS)
    feast(owner.repo, "apply")
    feast(owner.repo, "materialize", "2020-01-01", "2100-01-01")
    (owner.repo / "slow_store.py").write_text(STORE)
    owner.configure(online_store={"type": "slow_store.SlowOnlineStore"})
    shutil.rmtree(owner.repo / "__pycache__", ignore_errors=True)
    rows = (USERS[["spend"]] * 2).rename(columns={"spend": "twice"})
    joblib.dump(LinearRegression().fit(rows, rows["twice"] + 1), tmp_path / "model.joblib")
    expected = pytest.approx(rows["twice"].to_numpy() + 1, rel=0, abs=1e-9)
    before, place = owner.belongings(), ("--dir", owner.workspace.root)
    env = {"PYTHONDONTWRITEBYTECODE": "", "FAILSOFT_DEADLINE_MS": "1000"}

    options = ("--feast-repo", owner.repo, "--feature-service", "scoring")
    failsoft("adopt", *place, *options, "--model", tmp_path / "model.joblib", env=env)
    with running("serve", *place, env=env) as service:
        results = batch(service.client, IDS)
        assert (scores(results), sources(results)) == (expected, {"store"})
        (tmp_path / "stalled").touch()
        results = batch(service.client, IDS)
        (tmp_path / "stalled").unlink()
    assert (scores(results), sources(results)) == (expected, {"snapshot"})
    assert results[0]["views"]["activity"]["lookup"] == "timeout"
    assert owner.belongings() == before
