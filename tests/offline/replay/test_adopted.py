"""`replay --data` on an adopted repo with two entities, text, nulls and a request's input."""

import tomllib
from datetime import UTC, datetime

import joblib
import numpy as np
import pandas as pd
import pytest
from feast import Entity, FeatureService, FeatureStore, FeatureView, Field, FileSource, ValueType
from feast.types import Bool, Float32, Float64, Int64, String
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import average_precision_score, root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from failsoft.workspace.paths import Workspace
from failsoft.workspace.settings import Settings
from failsoft_offline.adopt.adopt import TrainingData, adopt
from failsoft_offline.replay.arms import ReplayError
from failsoft_offline.replay.choices import Choices
from tests.offline.replay.replays import replay

INPUTS = ["tier", "trips", "rating", "busy", "distance", "city_id"]


def rides(count=700):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "rider": [f"r{number}" for number in range(count)],
            "city_id": random.integers(3, size=count),
            "tier": random.choice(["gold", "basic"], count),
            "trips": random.poisson(4, count),
            "rating": np.where(
                random.random(count) < 0.1, np.nan, random.integers(16, size=count) / 4
            ),
            "distance": random.normal(size=count),
        }
    )
    fare = rows["trips"] + 2 * (rows["tier"] == "gold") + rows["distance"] + rows["city_id"]
    fare += random.normal(size=count)
    size = np.array(["small", "medium", "large"])[np.digitize(fare, [5, 7])]
    tipped = np.where(fare > 7, "yes", "no")
    return rows.assign(busy=rows["city_id"] == 1, fare=fare, tipped=tipped, size=size)


TRAINING, HELD_OUT = rides()[:400], rides()[400:]


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    repo = tmp_path_factory.mktemp("rides")
    (repo / "feature_store.yaml").write_text(
        "project: rides\nprovider: local\nregistry: registry.db\n"
        "online_store: {type: sqlite, path: online.db}\nentity_key_serialization_version: 3\n"
    )
    rides().assign(spare=1.0, time=datetime(2024, 1, 1, tzinfo=UTC)).to_parquet(
        repo / "rides.parquet"
    )
    source = FileSource(path=str(repo / "rides.parquet"), timestamp_field="time")
    rider = Entity(name="rider", value_type=ValueType.STRING)
    city = Entity(name="city", join_keys=["city_id"], value_type=ValueType.INT64)
    fields = {
        "riders": (rider, {"tier": String, "trips": Int64, "rating": Float32, "spare": Float64}),
        "cities": (city, {"busy": Bool}),
    }
    views = [
        FeatureView(
            name=name,
            entities=[entity],
            schema=[Field(name=each, dtype=dtype) for each, dtype in dtypes.items()],
            source=source,
        )
        for name, (entity, dtypes) in fields.items()
    ]
    FeatureStore(str(repo)).apply(
        [rider, city, *views, FeatureService(name="ride", features=views)]
    )
    TRAINING.to_csv(repo / "training.csv", index=False)
    HELD_OUT.to_csv(repo / "held_out.csv", index=False)
    return repo


def adopted(repo, root, label, with_training_data=True):
    columns = make_column_transformer((OneHotEncoder(), ["tier"]), remainder="passthrough")
    model = LinearRegression() if label == "fare" else LogisticRegression(max_iter=500)
    pipeline = make_pipeline(columns, SimpleImputer(), model).fit(TRAINING[INPUTS], TRAINING[label])
    joblib.dump(pipeline, root / "model.joblib")
    training = TrainingData(repo / "training.csv", label) if with_training_data else None
    adopt(Workspace(root / "workspace"), repo, "ride", root / "model.joblib", training)
    return Workspace(root / "workspace"), pipeline


def test_a_classifier_is_evaluated_by_ap_and_keeps_its_snapshot(repo, tmp_path):
    workspace, pipeline = adopted(repo, tmp_path, "tipped")
    results = replay(workspace, Choices(seeds=1), tmp_path, data=repo / "held_out.csv")
    scores = pipeline.predict_proba(HELD_OUT[INPUTS])[:, 1]
    assert results.healthy_ap == pytest.approx(
        average_precision_score(HELD_OUT["tipped"] == "yes", scores)
    )
    losses = {(arm.lost, arm.rate, arm.policy): arm.ap_loss for arm in results.arms}
    assert losses["riders", 0.5, "reduced"] > 10 * abs(losses["cities", 0.5, "reduced"])
    assert "The positives are the rows of class yes." in (tmp_path / "report.html").read_text()
    outage = {
        it.snapshot_age_days: it.loss for it in results.arms if it.policy == "auto" and it.rate == 1
    }
    assert outage[0] == 0 < outage[None]
    assert (
        "No lag was replayed. The file does not give every row"
        in (tmp_path / "report.html").read_text()
    )
    assert "nan" in results.refused
    assert all(arm.policy != "nan" for arm in results.arms)
    assert results.recommendation.steps[0] == "snapshot"
    Settings(**tomllib.loads(results.recommendation.toml))


def test_a_regressor_is_evaluated_by_its_error(repo, tmp_path):
    workspace, pipeline = adopted(repo, tmp_path, "fare")
    choices = Choices(scenarios=("outage",), policies=("zero",), seeds=1)
    results = replay(workspace, choices, tmp_path, data=repo / "held_out.csv")
    zeroed = HELD_OUT.assign(tier=TRAINING["tier"].mode()[0], trips=0, rating=0.0, busy=False)
    healthy, failed = (
        root_mean_squared_error(HELD_OUT["fare"], pipeline.predict(rows[INPUTS]))
        for rows in (HELD_OUT, zeroed)
    )
    (arm,) = results.arms
    assert (results.measure, results.healthy_ap, arm.ap_loss) == ("rmse", None, None)
    assert (results.healthy["rmse"], arm.loss) == pytest.approx((healthy, failed - healthy))
    assert 0 < arm.interval.low < arm.loss < arm.interval.high
    assert '["snapshot", "stale", "zero"]' in results.recommendation.toml
    assert results.recommendation.policy == "snapshot,stale,zero"


def test_several_classes_without_training_data(repo, tmp_path):
    workspace, pipeline = adopted(repo, tmp_path, "size", with_training_data=False)
    choices = Choices(scenarios=("outage",), seeds=1)
    results = replay(workspace, choices, tmp_path, data=repo / "held_out.csv", label="size")
    wrong = 1 - pipeline.score(HELD_OUT[INPUTS], HELD_OUT["size"])
    assert results.healthy == {"error_rate": pytest.approx(wrong)}
    assert {arm.policy: arm.figures["error_rate"] for arm in results.arms}["auto"] == 1
    assert "training statistics" in results.refused["median"]


def test_what_cannot_be_replayed_is_refused(repo, tmp_path):
    workspace, _ = adopted(repo, tmp_path, "tipped")
    TRAINING[::-1].to_parquet(tmp_path / "resaved.parquet")
    HELD_OUT[HELD_OUT["tipped"] == "no"].to_csv(tmp_path / "one_label.csv")
    held_out = {"data": repo / "held_out.csv"}
    for choices, message in [
        ({}, "Give --data"),
        ({"data": repo / "training.csv"}, "training rows"),
        ({"data": tmp_path / "resaved.parquet"}, "training rows"),
        ({"data": tmp_path / "one_label.csv"}, "has the label no"),
        (held_out | {"trained": ("gaps",)}, "can only be clean"),
        (held_out | {"scenarios": ("new",)}, "Use `row`"),
        (held_out | {"snapshot_ages": ("7",)}, "Leave out --snapshot-age"),
        (held_out | {"policies": ("nan",), "seeds": 1}, "cannot take `nan`"),
    ]:
        data = choices.pop("data", None)
        with pytest.raises(ReplayError, match=message):
            replay(workspace, Choices(**choices), tmp_path / "out", data=data)
    assert not (tmp_path / "out" / "report.html").exists()
