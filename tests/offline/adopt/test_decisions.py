"""A threshold adds `decision` to each answer."""

import io
import math

import catboost
import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from typer.testing import CliRunner

import failsoft
from failsoft.model import repository
from failsoft.model.boosters import with_sklearn_interface
from failsoft_cli.app import app
from failsoft_cli.commands import adopt, shop  # noqa: F401  They register their commands.
from failsoft_offline.adopt.positive_class import choose_positive_class
from failsoft_offline.adopt.thresholds import choose_threshold
from tests.offline.adopt.repos import IDS, INPUTS, TRAINING, USERS, batch, plain_pipeline

NUMBERS, LABELS = USERS[["spend", "visits"]], TRAINING["label"]
FIXED = FixedThresholdClassifier(plain_pipeline(), threshold=0.8).fit(USERS[INPUTS], LABELS)
CAT = catboost.CatBoostClassifier(5, verbose=0, allow_writing_files=False, thread_count=1)
CAT.fit(NUMBERS, LABELS).set_probability_threshold(0.8)


def decisions(results):
    return [result["decision"] for result in results]


def test_the_models_own_threshold_decides_in_every_interface(owner):
    expected = (FIXED.predict(USERS[INPUTS]) == "yes").tolist()
    owner.adopt(FIXED, TRAINING)
    with owner.serving() as client:
        assert decisions(batch(client, IDS)) == expected
        one = {"user_id": expected.index(True) + 1}
        assert client.post("/v1/score", json=one).json()["decision"] is True
        guesses = [
            *batch(client, IDS[:1] + 1000),
            *batch(client, IDS[:2] + 1000, NUMBERS[:2]),
            *batch(client, IDS[:1] + 1000, policy="reject"),
            *batch(client, IDS[:1], pd.DataFrame({"plan": ["unknown"]})),
        ]
        used = [each["views"]["account"]["source"] for each in guesses]
        assert used == ["fill", "reduced", "reduced", None, "request"]
        assert decisions(guesses) == [None] * 5
        result = client.get("/openapi.json").json()["components"]["schemas"]["Result"]
        assert result["properties"]["decision"]["anyOf"] == [{"type": "boolean"}, {"type": "null"}]
    with failsoft.open(owner.workspace.root, deadline_ms=5000) as client:
        assert client.score(one).decision is True
        frame = client.score_batch({"user_id": [*IDS["user_id"], 1000]})
        assert frame["decision"].tolist() == [*expected, None]
    written = CliRunner().invoke(app, ["score", "--dir", str(owner.workspace.root)]).stdout
    assert pd.read_csv(io.StringIO(written)).sort_values("user_id")["decision"].tolist() == expected


def test_the_flag_sets_a_threshold_for_one_model(owner):
    joblib.dump(pipeline := plain_pipeline(), path := owner.root / "flagged.joblib")
    flags = ["--dir", owner.workspace.root, "--feast-repo", owner.repo, "--model", path]
    printed = CliRunner().invoke(app, ["adopt", *map(str, flags), "--threshold", "0.25"]).stdout
    assert "true from a score of 0.25" in printed
    adopted = owner.adopt(pipeline)
    assert "answers lose `decision`" in adopted.notes[0]
    with owner.serving() as client:
        assert "decision" not in batch(client, IDS)[0]
    assert repository.rollback(owner.workspace.model_dir).threshold == 0.25
    (owner.repo / "online.db").unlink()
    with owner.serving() as client:
        results = batch(client, IDS)
    assert all(each["degraded"] for each in results)
    assert decisions(results) == (pipeline.predict_proba(USERS)[:, 1] >= 0.25).tolist()


def threshold_of(model, tmp_path, given=None, positive=None):
    model = with_sklearn_interface(model)
    chosen = choose_positive_class(model, positive, tmp_path)
    return choose_threshold(model, given, chosen, tmp_path)


@pytest.mark.parametrize("positive", ["yes", "no"])
@pytest.mark.parametrize(
    "model",
    [
        FixedThresholdClassifier(KNeighborsClassifier(10), threshold=0.3),
        FixedThresholdClassifier(KNeighborsClassifier(10), threshold=0.9, pos_label="no"),
        FixedThresholdClassifier(LogisticRegression()),
        make_pipeline(StandardScaler(), TunedThresholdClassifierCV(LogisticRegression(), cv=2)),
        GridSearchCV(FixedThresholdClassifier(LogisticRegression()), {"threshold": [0.2]}, cv=2),
        CAT,
    ],
)
def test_a_decision_is_the_models_own_prediction_also_on_the_threshold(tmp_path, model, positive):
    model = model if model is CAT else model.fit(NUMBERS, LABELS)
    threshold = threshold_of(model, tmp_path, positive=positive).value
    chances = model.predict_proba(NUMBERS)[:, int(positive == "yes")]
    assert ((chances >= threshold) == (model.predict(NUMBERS) == positive)).all()


@pytest.mark.parametrize("positive", [1, 2])
def test_a_tuned_threshold_is_for_the_class_that_its_metric_has_by_default(tmp_path, positive):
    model = TunedThresholdClassifierCV(LogisticRegression(), scoring="f1", cv=2)
    model.set_params(thresholds=[0.2, 0.3])
    model.fit(NUMBERS, np.where(LABELS == "yes", 1, 2))
    threshold = threshold_of(model, tmp_path, positive=str(positive)).value
    assert (threshold < 0.5) == (positive == 1)
    chances = model.predict_proba(NUMBERS)[:, positive - 1]
    assert ((chances >= threshold) == (model.predict(NUMBERS) == positive)).all()


def test_catboost_keeps_its_threshold_when_it_is_frozen(tmp_path):
    frozen = pytest.importorskip("sklearn.frozen").FrozenEstimator(CAT)
    assert threshold_of(frozen, tmp_path).value == pytest.approx(0.8)


def test_a_threshold_on_margins_gets_a_note(tmp_path):
    model = FixedThresholdClassifier(LogisticRegression(), response_method="decision_function")
    threshold, (note,) = threshold_of(model.fit(NUMBERS, LABELS), tmp_path)
    assert threshold is None
    assert "adopt again with --threshold" in note


@pytest.mark.parametrize(
    ("model", "given", "message"),
    [
        (FIXED, 30, "a probability from 0 to 1"),
        (LinearRegression().fit(NUMBERS, np.arange(len(USERS))), math.nan, "a finite number"),
        (LogisticRegression().fit(NUMBERS, USERS["plan"]), 0.5, "has 3 classes"),
    ],
)
def test_a_threshold_that_cannot_apply_is_refused(tmp_path, model, given, message):
    with pytest.raises(failsoft.FailsoftError, match=message):
        threshold_of(model, tmp_path, given)
