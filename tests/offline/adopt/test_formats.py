"""Each format of a model, from its file to a served score."""

import importlib
import sys

import catboost
import cloudpickle
import joblib
import lightgbm
import numpy as np
import pytest
import skops.io
import xgboost
from feast import Entity, FeatureService, ValueType
from feast.types import Float64
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from failsoft.errors import FailsoftError
from failsoft_offline.adopt.adopt import TrainingData, adopt
from failsoft_offline.adopt.model_files import signature_columns
from failsoft_offline.adopt.pipelines import load_pipeline
from tests.offline.adopt.repos import (
    IDS,
    INPUTS,
    TRAINING,
    USERS,
    batch,
    plain_definitions,
    plain_pipeline,
    scores,
    sources,
)
from tests.offline.commands import run_checks

LABELS = (TRAINING["label"] == "yes").astype(int)
ROWS = USERS[INPUTS].astype({"plan": "category", "visits": "category"})
NUMBERS = USERS[["visits", "spend"]]

PIPELINE = plain_pipeline()
XGB = xgboost.XGBClassifier(enable_categorical=True, early_stopping_rounds=2, n_jobs=1)
XGB.fit(ROWS, LABELS, eval_set=[(ROWS, LABELS.where(ROWS.index % 4 > 0, 1))], verbose=False)
LGB = lightgbm.LGBMClassifier(n_estimators=5, min_child_samples=2, min_data_per_group=2, n_jobs=1)
LGB.set_params(verbose=-1).fit(ROWS, LABELS)
CAT = catboost.CatBoostClassifier(5, verbose=0, allow_writing_files=False, thread_count=1)
CAT.fit(ROWS, TRAINING["label"], cat_features=["plan", "visits"])

SAVERS = {
    "pipeline.skops": (PIPELINE, lambda path: skops.io.dump(PIPELINE, path)),
    "xgboost.json": (XGB, XGB.save_model),
    "xgboost.ubj": (XGB, XGB.save_model),
    "xgboost.joblib": (XGB, lambda path: joblib.dump(XGB.get_booster(), path)),
    "lightgbm.txt": (LGB, LGB.booster_.save_model),
    "catboost.cbm": (CAT, lambda path: CAT.save_model(str(path))),
    "catboost.joblib": (CAT, lambda path: joblib.dump(CAT, path)),
}


def saved(name, folder):
    SAVERS[name][1](folder / name)
    return folder / name


@pytest.fixture
def save_with_mlflow(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "mlruns").as_uri())

    def save(flavor, model, **options):
        module = importlib.import_module(f"mlflow.{flavor}")
        module.save_model(model, str(tmp_path / "mlflow"), pip_requirements=[], **options)
        return tmp_path / "mlflow"

    return save


def check_served(owner, path, expected, **options):
    adopted = adopt(owner.workspace, owner.repo, None, path, **options)
    with owner.serving() as client:
        assert scores(batch(client, IDS)) == pytest.approx(expected, abs=1e-6)
        assert scores(batch(client, IDS[5:6])) == pytest.approx(expected[5:6], abs=1e-6)
    return adopted


@pytest.mark.parametrize("name", SAVERS)
def test_a_file_is_served_with_its_own_names_categories_and_classes(owner, name):
    model = SAVERS[name][0]
    adopted = check_served(owner, saved(name, owner.root), model.predict_proba(ROWS)[:, 1])
    assert adopted.classes == model.classes_.tolist()
    assert (adopted.reduced_models, adopted.notes) == (2, [])


def test_the_xgboost_model_stopped_early():
    assert XGB.best_iteration + 1 < XGB.get_booster().num_boosted_rounds()


def test_an_mlflow_signature_names_the_columns_of_a_model_without_names(owner, save_with_mlflow):
    model = LogisticRegression().fit(NUMBERS.to_numpy(), LABELS)
    signature = importlib.import_module("mlflow.models").infer_signature(NUMBERS.astype(float))
    folder = save_with_mlflow("sklearn", model, signature=signature)
    adopted = check_served(owner, folder, model.predict_proba(NUMBERS.to_numpy())[:, 1])
    assert adopted.notes == []


@pytest.mark.parametrize(
    ("flavor", "model", "options"),
    [
        ("sklearn", PIPELINE, {"serialization_format": "cloudpickle"}),
        ("xgboost", XGB, {}),
        ("lightgbm", LGB, {"serialization_format": "cloudpickle"}),
        ("catboost", CAT, {}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_mlflow_flavor_is_read(save_with_mlflow, flavor, model, options):
    loaded = load_pipeline(save_with_mlflow(flavor, model, **options))
    assert loaded.predict_proba(ROWS) == pytest.approx(model.predict_proba(ROWS), abs=1e-6)


def test_an_mlflow_model_of_another_flavor_is_refused(tmp_path):
    (tmp_path / "MLmodel").write_text("flavors: {python_function: {}, pytorch: {}}")
    with pytest.raises(FailsoftError, match=r"only the flavors python_function, pytorch\. Save"):
        load_pipeline(tmp_path)


@pytest.mark.parametrize(
    ("read", "text"),
    [
        (load_pipeline, "flavors:\n  sklearn:"),
        (signature_columns, "flavors: {sklearn: {}}\nsignature:\n  inputs: '[{\"name'"),
    ],
)
def test_an_mlflow_description_that_ends_early_is_refused(tmp_path, read, text):
    (tmp_path / "MLmodel").write_text(text)
    with pytest.raises(FailsoftError, match="MLmodel is damaged"):
        read(tmp_path)


def test_a_model_with_several_targets_is_refused(owner):
    labels = np.column_stack([LABELS, USERS["visits"] > USERS["visits"].median()])
    xgb = xgboost.XGBClassifier(n_estimators=2, n_jobs=1).fit(NUMBERS, labels)
    others = Ridge(), OneVsRestClassifier(LogisticRegression())
    for model in (xgb, xgb.get_booster(), *(each.fit(NUMBERS, labels) for each in others)):
        with pytest.raises(FailsoftError, match="predicts 2 values for each row"):
            owner.adopt(model)


@pytest.mark.parametrize("model", [xgboost.XGBRegressor(), lightgbm.LGBMRegressor()])
def test_a_boosted_model_that_is_not_fitted_is_refused(tmp_path, model):
    joblib.dump(model, tmp_path / "model.joblib")
    with pytest.raises(FailsoftError, match="is not fitted"):
        load_pipeline(tmp_path / "model.joblib")


def test_a_catboost_ranker_gives_its_predictions(tmp_path):
    ranker = catboost.CatBoostRanker(**CAT.get_params())
    ranker.fit(NUMBERS, LABELS, group_id=np.arange(len(USERS)) // 10)
    joblib.dump(ranker, tmp_path / "model.joblib")
    loaded = load_pipeline(tmp_path / "model.joblib")
    assert loaded.predict(NUMBERS) == pytest.approx(ranker.predict(NUMBERS))


def test_an_encoder_is_joined_to_its_booster_in_a_pipeline(owner):
    encoder = PIPELINE[0]
    matrix = xgboost.DMatrix(encoder.transform(ROWS), LABELS)
    booster = xgboost.train({"objective": "binary:logistic", "nthread": 1}, matrix, 3)
    joblib.dump(make_pipeline(encoder, booster), path := owner.root / "joined.joblib")
    check_served(owner, path, booster.predict(matrix))


@pytest.mark.parametrize("name", ["xgboost.json", "lightgbm.txt"])
def test_a_text_model_may_have_been_saved_again_on_windows(tmp_path, name):
    path = saved(name, tmp_path)
    text = path.read_text().replace("\n", " \n") + "\n" * 20
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    expected = SAVERS[name][0].predict_proba(ROWS)
    assert load_pipeline(path).predict_proba(ROWS) == pytest.approx(expected, abs=1e-6)
    assert list(load_pipeline(path).categories) == [1, 2]


@pytest.mark.parametrize("name", SAVERS)
def test_half_a_file_is_refused(tmp_path, name):
    path = saved(name, tmp_path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(FailsoftError, match=f"{name} is not a"):
        load_pipeline(path)


@pytest.mark.parametrize(
    ("name", "library"),
    [("pipeline.skops", "skops"), ("xgboost.json", "xgboost"), ("catboost.joblib", "catboost")],
)
def test_a_missing_library_gets_its_install_command(tmp_path, monkeypatch, name, library):
    path = saved(name, tmp_path)
    for module in [each for each in sys.modules if each.partition(".")[0] == library]:
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(FailsoftError, match=f"Run `pip install {library}`"):
        load_pipeline(path)


@pytest.mark.parametrize(
    ("version", "remedy"),
    [
        ("1.4.2", "does not run on that version, so fit the model again"),
        ("1.5.1", r"`pip install scikit-learn==1\.5\.1` \(pip builds it from source"),
        ("1.8.0", r"`pip install scikit-learn==1\.8\.0`, or"),
    ],
)
def test_only_a_supported_scikit_learn_is_offered(tmp_path, monkeypatch, version, remedy):
    with monkeypatch.context() as patch:
        patch.setattr("sklearn.base.__version__", version)
        path = saved("pipeline.skops", tmp_path)
    with pytest.raises(FailsoftError, match=remedy):
        load_pipeline(path)


def test_code_that_was_pickled_by_value_is_refused(tmp_path):
    model = make_pipeline(FunctionTransformer(lambda rows: rows), LogisticRegression())
    (tmp_path / "model.pkl").write_bytes(cloudpickle.dumps(model.fit(NUMBERS, LABELS)))
    with pytest.raises(FailsoftError, match="Move that into a module"):
        load_pipeline(tmp_path / "model.pkl")


def test_xgboost_categories_that_the_model_does_not_keep_are_refused(tmp_path):
    codes = xgboost.DMatrix(NUMBERS.to_numpy(), LABELS, feature_types=["c", "q"])
    xgboost.train({"nthread": 1}, codes, 2).save_model(tmp_path / "model.json")
    with pytest.raises(FailsoftError, match="no record of their categories"):
        load_pipeline(tmp_path / "model.json")
    options = {"feature_types": ["c", "q"], "enable_categorical": True, "n_jobs": 1}
    estimator = xgboost.XGBClassifier(n_estimators=2, **options).fit(NUMBERS, LABELS)
    joblib.dump(estimator, tmp_path / "model.joblib")
    with pytest.raises(FailsoftError, match="no record of their categories"):
        load_pipeline(tmp_path / "model.joblib")


def test_lightgbms_ordered_categories_are_refused_by_name(owner):
    rows = lightgbm.Dataset(ROWS.assign(plan=ROWS["plan"].cat.as_ordered()), LABELS)
    with pytest.raises(FailsoftError, match="does not record which columns had pandas' category"):
        owner.adopt(lightgbm.train({"verbose": -1, "num_threads": 1}, rows, 1))


def test_catboost_may_have_been_fitted_on_an_array_with_categories(owner):
    rows = NUMBERS.astype(object).to_numpy()
    model = catboost.CatBoostClassifier(**CAT.get_params()).fit(rows, LABELS, cat_features=[0])
    model.save_model(str(path := owner.root / "model.cbm"))
    check_served(owner, path, model.predict_proba(rows)[:, 1], features=list(NUMBERS))


def test_a_booster_gets_reduced_models_from_a_file_without_labels(owner):
    USERS.to_csv(rows := owner.root / "rows.csv", index=False)
    path = saved("xgboost.ubj", owner.root)
    adopted = adopt(owner.workspace, owner.repo, "scoring", path, TrainingData(rows))
    assert "reduced" in adopted.manifest.auto
    with owner.serving() as client:
        results = batch(client, IDS + 1000, NUMBERS)
    assert sources(results) == {"request", "reduced"}
    assert np.corrcoef(scores(results), XGB.predict_proba(ROWS)[:, 1])[0, 1] > 0.9


def test_without_training_data_reduced_is_there_for_a_policy_but_not_in_auto(owner):
    adopted = owner.adopt(PIPELINE)
    assert adopted.manifest.auto == ("snapshot", "reject")
    assert owner.adopt(PIPELINE).manifest.id == adopted.manifest.id
    with owner.serving() as client:
        assert {each["score"] for each in batch(client, IDS + 1000, NUMBERS)} == {None}
        results = batch(client, IDS + 1000, NUMBERS, policy=["reduced", "reject"])
    assert np.corrcoef(scores(results), PIPELINE.predict_proba(ROWS)[:, 1])[0, 1] > 0.9


def test_without_a_feature_service_only_the_models_views_count(owner):
    user, activity, *_ = plain_definitions(owner)
    shop = Entity(name="shop", join_keys=["shop_id"], value_type=ValueType.INT64)
    other = owner.view("shops", [shop], USERS.assign(shop_id=1, size=1.0), {"size": Float64})
    twin = owner.view("twin", [user], USERS, {"spend": Float64}, online=False)
    renamed = FeatureService(name="renamed", features=[activity.with_name("buyer")])
    owner.apply(shop, other, twin, renamed)

    def adopt_on(*names):
        model = LogisticRegression().fit(NUMBERS.set_axis(names, axis=1), LABELS)
        return owner.adopt(model, service=None).manifest.schema

    schema = adopt_on("activity__visits", "spend")
    assert [it.name for it in (*schema.keys, *schema.views)] == ["user_id", "activity"]
    owner.apply(owner.view("twin", [user], USERS, {"spend": Float64}))
    assert [it.text for it in run_checks(owner.workspace) if it.verdict == "wrong"] == []
    with pytest.raises(FailsoftError, match="activity__spend or twin__spend"):
        adopt_on("visits", "spend")
    with pytest.raises(FailsoftError, match="Give --feature-service renamed"):
        adopt_on("visits", "buyer__spend")
    with pytest.raises(FailsoftError, match="No view of the project theirs has any"):
        adopt_on("a", "b")
