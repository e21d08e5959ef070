import math
import os
import pickle
import shutil
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from feast import Entity, FeatureService, ValueType
from feast.infra.offline_stores.dask import DaskOfflineStore
from feast.types import Float64
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.cluster import KMeans
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

from failsoft.errors import FailsoftError
from failsoft.model import repository
from failsoft.workspace.paths import Workspace
from failsoft.workspace.settings import load_settings
from failsoft_offline.adopt.adopt import adopt
from failsoft_offline.adopt.snapshots import refresh_snapshot
from failsoft_offline.jobs.private_redis import PrivateRedis
from tests.offline.adopt.repos import (
    IDS,
    INPUTS,
    TRAINING,
    USERS,
    Owner,
    batch,
    on_redis,
    plain_definitions,
    plain_owner,
    plain_pipeline,
    scores,
    sources,
)
from tests.offline.commands import forget, run_checks
from tests.running import eventually, failsoft

NUMBERS, LABELS = TRAINING[["spend", "visits"]], TRAINING["label"]


def centred(rows):
    return rows - rows.mean()


def as_text(rows):
    return rows.astype(str)


class Picking(TransformerMixin, BaseEstimator):
    def __init__(self, key):
        self.key = key

    def fit(self, rows, labels):
        return self

    def transform(self, rows):
        return rows[self.key]


def linear(*steps, rows=NUMBERS):
    return make_pipeline(*steps, LogisticRegression()).fit(rows, LABELS)


@pytest.mark.parametrize(
    ("pipeline", "options", "message"),
    [
        (LinearSVC().fit(NUMBERS, LABELS), {}, "LinearSVC .* gives no probabilities"),
        (KMeans(2).fit(NUMBERS), {}, "neither a classifier nor a regressor"),
        (LogisticRegression(), {}, "is not fitted"),
        ({"model": 1}, {}, "dict .* cannot predict"),
        (LinearRegression().fit(NUMBERS, NUMBERS), {}, "predicts 2 values for each row"),
        (linear(FunctionTransformer(centred)), {}, "another score alone than among"),
        (linear(rows=NUMBERS.add_prefix("x")), {}, "none of that comes from a stored view"),
        (linear(OneHotEncoder(), rows=as_text(TRAINING[["visits"]])), {}, "knows visits by"),
        (linear(rows=NUMBERS.to_numpy()), {"features": ["spend"]}, "takes 2 columns"),
        (linear(), {"features": ["visits", "spend"]}, "--features says otherwise"),
        (linear(), {"service": "scorin"}, "Use one of: scoring"),
        (linear(), {"training": TRAINING.drop(columns="visits")}, "no column for visits"),
        (linear(), {"training": TRAINING.assign(label=7)}, r"classes \(no, yes\)"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_nothing(owner, pipeline, options, message):
    with pytest.raises(FailsoftError, match=message):
        owner.adopt(pipeline, **options)
    assert not owner.workspace.root.exists()


def test_a_name_that_two_views_have_is_refused(owner):
    user, activity, *_ = plain_definitions(owner)
    twin = owner.view("twin", [user], USERS, {"spend": Float64})
    owner.apply(twin, FeatureService(name="both", features=[activity, twin]))
    with pytest.raises(FailsoftError, match="activity__spend or twin__spend"):
        owner.adopt(linear(), service="both")


@pytest.mark.parametrize(
    ("key", "kind", "options", "message"),
    [
        ("user_id", ValueType.INT64, {"online": False}, "odd is not served online"),
        ("plan", ValueType.BYTES, {}, "key plan of odd is a Bytes"),
        ("model", ValueType.INT64, {}, "key model has the name of a field"),
    ],
)
def test_a_view_that_cannot_be_served_is_refused(owner, key, kind, options, message):
    entity = Entity(name="other", join_keys=[key], value_type=kind)
    rows = USERS.assign(model=1, plan=b"x")
    odd = owner.view("odd", [entity], rows, {"spend": Float64}, **options)
    owner.apply(entity, odd, FeatureService(name="odd", features=[odd]))
    with pytest.raises(FailsoftError, match=message):
        owner.adopt(linear(rows=TRAINING[["spend"]]), service="odd")


@pytest.mark.parametrize("compress", [0, 3, ("xz", 1)])
@pytest.mark.parametrize("has_moved", [False, True])
def test_another_scikit_learn_version_is_refused(owner, monkeypatch, has_moved, compress):
    with monkeypatch.context() as patch:
        patch.setattr("sklearn.base.__version__", "1.6.1")
        gone = type("Gone", (), {"__module__": "sklearn.base"})
        patch.setattr("sklearn.base.Gone", gone, raising=False)
        pipeline = linear()
        pipeline[0].loss_ = gone() if has_moved else None
        joblib.dump(pipeline, owner.root / "old.joblib", compress)
    message = rf"1\.6\.1, and this is {sklearn.__version__}.*pip install scikit-learn==1\.6\.1"
    with pytest.raises(FailsoftError, match=message):
        adopt(owner.workspace, owner.repo, "scoring", owner.root / "old.joblib")


def test_a_step_of_the_saving_script_is_named(owner, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(centred, "__module__", "__main__")
        patch.setattr("__main__.centred", centred, raising=False)
        (owner.root / "m.joblib").write_bytes(pickle.dumps(linear(FunctionTransformer(centred))))
    with pytest.raises(FailsoftError, match=r"notebook that saved it.*'centred'\. Move that"):
        adopt(owner.workspace, owner.repo, "scoring", owner.root / "m.joblib")


@pytest.mark.parametrize(
    "registry", ["new.db", {"registry_type": "sql", "path": "sqlite:///new.db"}]
)
def test_a_missing_registry_is_not_created(owner, registry):
    before = owner.configure(registry=registry).belongings()
    with pytest.raises(FailsoftError, match="no Feast registry"):
        owner.adopt(linear())
    assert owner.belongings() == before


def test_a_sql_registry_gets_no_row_for_a_wrong_project(tmp_path):
    owner = Owner(tmp_path).configure(registry={"registry_type": "sql", "path": "sqlite:///r.db"})
    owner.apply(*plain_definitions(owner))
    before = owner.configure(project="typo").belongings()
    with pytest.raises(FailsoftError, match=r"project typo\. It has the project theirs"):
        owner.adopt(linear())
    assert owner.belongings() == before


def test_the_workspace_may_not_be_in_the_repo(owner):
    with pytest.raises(FailsoftError, match="inside the Feast repo"):
        adopt(Workspace(owner.repo / "ws"), owner.repo, "scoring", owner.root / "model.joblib")


def test_a_new_model_is_loaded_by_a_running_service_and_rolls_back(owner):
    first, second = plain_pipeline(), linear(rows=TRAINING[["spend"]])
    old = owner.adopt(first, TRAINING).manifest.id
    settings = owner.workspace.settings_file
    settings.write_text(settings.read_text().replace("# deadline_ms = 50", "deadline_ms = 70"))
    written = settings.read_text()
    forget(owner.workspace, load_settings(owner.workspace), ["2"])

    def served(model):
        eventually(lambda: batch(client, IDS[:1])[0]["model"] == model)
        return batch(client, IDS)

    with owner.serving() as client:
        new = owner.adopt(second, TRAINING).manifest.id
        assert np.allclose(scores(served(new)), second.predict_proba(USERS[["spend"]])[:, 1])
        refresh_snapshot(owner.workspace, load_settings(owner.workspace))
        repository.rollback(owner.workspace.model_dir)
        assert np.allclose(scores(served(old)), first.predict_proba(USERS[INPUTS])[:, 1])
    (owner.repo / "online.db").unlink()
    with owner.serving() as client:
        kept, forgotten = batch(client, IDS[:2])
    assert (sources([kept]), sources([forgotten])) == ({"snapshot"}, {"fill"})
    assert settings.read_text() == written


def test_a_model_that_the_policy_cannot_take_is_not_published(owner):
    old = owner.adopt(linear(SimpleImputer()), TRAINING).manifest.id
    with owner.workspace.settings_file.open("a") as settings:
        settings.write('policy = "nan"\n')
    with pytest.raises(FailsoftError, match="policy nan cannot be used"):
        owner.adopt(linear(), TRAINING)
    assert repository.current_manifest(owner.workspace.model_dir).id == old


def test_a_row_that_raises_fails_alone_and_its_category_is_counted(owner):
    pipeline = plain_pipeline()
    owner.adopt(pipeline)
    with owner.serving() as client:
        results = batch(client, IDS[:3], pd.DataFrame({"plan": ["free", "gold", "pro"]}))
        metrics = client.get("/metrics").text
    assert "unknown categories ['gold']" in results[1]["error"]
    expected = pipeline.predict_proba(USERS[INPUTS][:3:2].assign(plan=["free", "pro"]))[:, 1]
    assert scores(results[::2]) == pytest.approx(expected)
    assert 'failsoft_unseen_categories_total{feature="plan"} 1' in metrics


def test_a_filled_row_does_not_turn_its_neighbours_integers_into_floats(owner):
    encoder = OneHotEncoder(handle_unknown="ignore")
    pipeline = linear(FunctionTransformer(as_text), encoder, rows=TRAINING[["visits"]])
    owner.adopt(pipeline, TRAINING)
    with owner.serving() as client:
        results = batch(client, pd.DataFrame({"user_id": [1, 999, 2, 3]}), policy="mean")
    assert sources([results.pop(1)]) == {"fill"}
    assert scores(results) == pytest.approx(pipeline.predict_proba(USERS[["visits"]][:3])[:, 1])


@pytest.mark.parametrize(
    ("key", "rows"), [(["visits"], NUMBERS), (np.s_[:, 1:], NUMBERS.to_numpy())]
)
def test_a_first_step_that_keeps_no_names_gets_what_it_was_fitted_on(owner, key, rows):
    pipeline = linear(Picking(key), rows=rows)
    owner.adopt(pipeline, features=["spend", "visits"])
    with owner.serving() as client:
        assert scores(batch(client, IDS)) == pytest.approx(pipeline.predict_proba(rows)[:, 1])


def test_a_column_that_was_always_null_in_training_is_accepted(owner):
    rows = TRAINING.assign(spend=np.nan)
    pipeline = linear(SimpleImputer(keep_empty_features=True), rows=rows[["spend", "visits"]])
    assert owner.adopt(pipeline, rows).manifest.nullable == ("spend",)


def test_null_text_is_none_and_the_nan_step_gives_nan(owner):
    rows = TRAINING.assign(plan=TRAINING["plan"].where(TRAINING.index % 5 > 0))
    imputer = SimpleImputer(strategy="most_frequent")
    pipeline = linear(imputer, OneHotEncoder(handle_unknown="ignore"), rows=rows[["plan"]])
    (note,) = owner.adopt(pipeline, rows).notes
    with owner.serving() as client:
        null = batch(client, IDS[:1], pd.DataFrame({"plan": [None]}))
        filled = batch(client, IDS[:1] + 999, policy="nan")
    expected = pipeline.predict_proba(pd.DataFrame({"plan": [None, math.nan]}, dtype=object))[:, 1]
    assert expected[0] != expected[1]
    assert scores(null + filled) == pytest.approx(expected)
    assert "plan comes from Feast as None" in note


@pytest.mark.parametrize("picked", [[1, 2], slice(1, 3), make_column_selector("spend|visits")])
def test_columns_that_the_pipeline_drops_are_not_asked_for(owner, picked):
    columns = make_column_transformer((StandardScaler(), picked), (OneHotEncoder(), [3]))
    search = GridSearchCV(make_pipeline(columns, LogisticRegression()), {}, cv=2)
    adopted = owner.adopt(search.fit(USERS.assign(notes="x"), LABELS), TRAINING)
    assert (adopted.manifest.schema.inputs, adopted.reduced_models) == (tuple(INPUTS), 2)
    with owner.serving() as client:
        expected = search.predict_proba(USERS)[:, 1]
        assert scores(batch(client, IDS)) == pytest.approx(expected)


@pytest.mark.parametrize("password", ["hunter2", "$hunter2"])
def test_a_workspace_serves_from_redis_without_its_repo_and_holds_no_password(
    tmp_path, monkeypatch, password
):
    with PrivateRedis("--requirepass", password) as server:
        owner = Owner(tmp_path).configure(online_store=on_redis(server, f",password={password}"))
        plain_owner(tmp_path).adopt(plain_pipeline())
        files = [path for path in owner.workspace.root.rglob("*") if path.is_file()]
        assert not any(b"hunter2" in path.read_bytes() for path in files)
        shutil.rmtree(owner.repo)
        monkeypatch.setenv("FAILSOFT_REDIS_PASSWORD", password)
        with owner.serving() as client:
            assert sources(batch(client, IDS)) == {"store"}


def test_variables_stay_unexpanded_in_any_option(owner, monkeypatch):
    for name, value in {"KIND": "redis", "ADDRESS": "127.0.0.1:1", "SECRET": "hunter2"}.items():
        monkeypatch.setenv(name, value)
    (owner.repo / "feature_store.yaml").write_text(
        "project: theirs\nprovider: local\nregistry: registry.db\n"
        'online_store: {type: ${KIND}, connection_string: "${ADDRESS},password=${SECRET}"}\n'
    )
    owner.adopt(linear())
    copy = (owner.workspace.root / "online_store.yaml").read_text()
    assert "type: ${KIND}\n  connection_string: ${ADDRESS},password=${SECRET}\n" in copy


def test_the_offline_store_is_asked_from_the_repos_folder(owner, monkeypatch):
    """DuckDB's ignores `repo_path`."""
    pull, folders = DaskOfflineStore.pull_latest_from_table_or_query, set()

    def watched(**arguments):
        folders.add(Path.cwd())
        return pull(**arguments)

    monkeypatch.setattr(DaskOfflineStore, "pull_latest_from_table_or_query", staticmethod(watched))
    owner.adopt(linear())
    run_checks(owner.workspace)
    assert folders == {owner.repo}


def test_the_command_leaves_no_bytecode_beside_the_owners_step(owner, monkeypatch):
    (owner.repo / "own_steps.py").write_text("def halved(rows):\n    return rows / 2\n")
    monkeypatch.syspath_prepend(owner.repo)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    joblib.dump(
        linear(FunctionTransformer(__import__("own_steps").halved)), owner.root / "m.joblib"
    )
    before, place = owner.belongings(), ("--dir", owner.workspace.root)
    env = {"PYTHONPATH": os.fspath(owner.repo), "PYTHONDONTWRITEBYTECODE": ""}
    options = ("--feast-repo", owner.repo, "--feature-service", "scoring")
    done = failsoft("adopt", *place, *options, "--model", owner.root / "m.joblib", check=False)
    assert "put its module on PYTHONPATH" in done.stderr  # As `serve` would have found too late.
    done = failsoft("adopt", *place, *options, "--model", owner.root / "m.joblib", env=env)
    assert "the probability of class 'yes', against 'no'" in done.stdout
    done = failsoft("doctor", *place, check=False)
    assert done.returncode == 1
    assert "No module named 'own_steps'. Install it, or put its module on PYTHONPATH" in done.stdout
    assert owner.belongings() == before
