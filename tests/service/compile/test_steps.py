"""Steps and options that the random pipelines lack, and those that cannot be compiled."""

import warnings

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from catboost import CatBoostClassifier, CatBoostRegressor
from sklearn import ensemble, feature_selection, linear_model, model_selection, preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from failsoft.core.columns import Columns
from failsoft.core.frames import frame_of
from failsoft.core.schema import Feature, Key, Schema, View
from failsoft.model import uncompiled
from failsoft.model.boosters import with_sklearn_interface
from failsoft.model.compile.steps import sklearn_trees
from failsoft.model.compile.trees import sums
from failsoft.model.manifest import Manifest
from failsoft.model.predictor import Predictor
from failsoft.model.reduced import as_seconds
from failsoft.model.uncompiled import run_pipeline
from tests.service.compile.random_pipelines import (
    CATEGORIES,
    NUMBERS,
    manifest_with,
    random_values,
    training_rows,
)

MANIFEST, WITH_CATEGORIES = manifest_with(), manifest_with("category")
FEW_TREES = {"n_estimators": 5, "n_jobs": 1}
QUIET_CATBOOST = {"iterations": 5, "verbose": 0, "thread_count": 1, "allow_writing_files": False}


def encoded(*steps, numbers=None, sparse_threshold=0):
    columns = [
        ("numbers", numbers or SimpleImputer(), NUMBERS),
        ("categories", OneHotEncoder(handle_unknown="ignore"), CATEGORIES),
    ]
    return make_pipeline(ColumnTransformer(columns, sparse_threshold=sparse_threshold), *steps)


def fitted(pipeline, task="binary", manifest=MANIFEST):
    with warnings.catch_warnings(action="ignore"):
        return pipeline.fit(*training_rows(manifest, task))


def checked(pipeline, manifest=MANIFEST, surprises=0.0):
    """Compile the pipeline, and compare the scores on new rows."""
    predictor, values = (
        Predictor.of(pipeline, manifest),
        random_values(manifest, 300, 7, surprises=surprises),
    )
    expected = run_pipeline(pipeline, manifest, values)
    assert predictor.predict(values) == pytest.approx(expected, rel=1e-6, abs=1e-6)
    return predictor


@pytest.mark.parametrize("task", ["binary", "multiclass"])
@pytest.mark.parametrize(
    "steps",
    [
        [LinearDiscriminantAnalysis()],
        [linear_model.SGDClassifier("modified_huber", alpha=10, random_state=0)],
        [
            make_union(SimpleImputer(missing_values=0), "passthrough"),
            linear_model.SGDClassifier("log_loss"),
        ],
        [ensemble.GradientBoostingClassifier(n_estimators=3, init="zero")],
        [ensemble.HistGradientBoostingClassifier(max_iter=3, min_samples_leaf=5000)],
        [xgboost.XGBClassifier(num_parallel_tree=3, subsample=0.5, **FEW_TREES)],
        [xgboost.XGBClassifier(booster="dart", rate_drop=0.5, **FEW_TREES)],
        [xgboost.XGBClassifier(missing=0, tree_method="exact", gamma=3, **FEW_TREES)],
        [lightgbm.LGBMClassifier(boosting_type="dart", verbose=-1, **FEW_TREES)],
    ],
    ids=lambda steps: type(steps[-1]).__name__,
)
def test_other_estimators_are_compiled(steps, task):
    assert checked(fitted(encoded(*steps), task)).obstacle is None


@pytest.mark.skipif(
    "categorical_features" not in ensemble.RandomForestClassifier().get_params(),
    reason="this scikit-learn has no categories in forests",
)
@pytest.mark.parametrize("kind", [ensemble.RandomForestClassifier, ensemble.ExtraTreesClassifier])
def test_a_forest_splits_on_categories(kind):
    forest = fitted(kind(5, categorical_features=CATEGORIES), manifest=WITH_CATEGORIES)
    assert checked(forest, WITH_CATEGORIES, surprises=0.02).obstacle is None


@pytest.mark.parametrize(
    "steps",
    [
        [linear_model.ElasticNet(0.01)],
        [linear_model.BayesianRidge()],
        [linear_model.SGDRegressor(penalty="l1", alpha=1, eta0=1e-5)],
        [linear_model.TweedieRegressor(power=1.5)],
        [linear_model.GammaRegressor()],
        [feature_selection.RFE(linear_model.Ridge(), step=5), linear_model.LinearRegression()],
        [feature_selection.SelectFromModel(linear_model.Ridge()), linear_model.HuberRegressor()],
        [model_selection.RandomizedSearchCV(linear_model.Ridge(), {"alpha": [1, 2]}, cv=2)],
    ],
    ids=lambda steps: type(steps[0]).__name__,
)
def test_other_regressors_and_selectors_are_compiled(steps):
    assert checked(fitted(encoded(*steps), "regression")).obstacle is None


def test_a_frozen_pipeline_is_compiled_inside_other_wrappers():
    frozen = pytest.importorskip("sklearn.frozen")
    pipeline = frozen.FrozenEstimator(fitted(encoded(linear_model.LogisticRegression())))
    tuned = model_selection.TunedThresholdClassifierCV(CalibratedClassifierCV(pipeline), cv=2)
    assert checked(fitted(tuned)).obstacle is None


def test_a_reduced_models_timestamps_are_compiled():
    view = View("all", ("id",), (Feature("seen", "timestamp"),))
    manifest = Manifest(schema=Schema((Key("id", "string"),), (view,), ("seen",)), auto=("reject",))
    values = Columns(manifest.columns, 1.7e9 + 977 * np.arange(200.0)[np.newaxis])
    trees = ensemble.HistGradientBoostingRegressor(max_iter=5)
    pipeline = make_pipeline(FunctionTransformer(as_seconds), trees)
    pipeline.fit(frame_of(values), np.sin(np.arange(200) / 20))
    scores = Predictor.of(pipeline, manifest).predict_compiled(values)
    assert scores == pytest.approx(pipeline.predict(frame_of(values)), abs=1e-9)


def test_boosters_stop_at_their_best_iteration():
    rows, labels = training_rows(WITH_CATEGORIES, "binary")
    train, held_out = (rows[:200], labels[:200]), (rows[200:], labels[200:])
    xgb = xgboost.XGBClassifier(early_stopping_rounds=3, enable_categorical=True, n_jobs=1)
    xgb.fit(*train, eval_set=[held_out], verbose=False)
    lgb = lightgbm.train(
        {"objective": "binary", "learning_rate": 0.5, "verbose": -1, "early_stopping_round": 3},
        lightgbm.Dataset(*train),
        valid_sets=[lightgbm.Dataset(*held_out)],
        keep_training_booster=True,
    )
    assert xgb.best_iteration + 1 < xgb.get_booster().num_boosted_rounds()
    assert lgb.best_iteration < lgb.num_trees()
    for model in (xgb, xgb.get_booster(), lgb):
        assert checked(with_sklearn_interface(model), WITH_CATEGORIES).obstacle is None


@pytest.mark.parametrize(
    ("kind", "objective", "task"),
    [
        (xgboost.XGBClassifier, "multi:softmax", "multiclass"),
        (xgboost.XGBClassifier, "multi:softprob", "multiclass"),
        (xgboost.XGBRegressor, "count:poisson", "regression"),
        (xgboost.XGBRegressor, "reg:absoluteerror", "regression"),
        (lightgbm.LGBMClassifier, "cross_entropy", "binary"),
        (lightgbm.LGBMClassifier, "multiclass", "multiclass"),
        (lightgbm.LGBMClassifier, "multiclassova", "multiclass"),
        (lightgbm.LGBMRegressor, "quantile", "regression"),
    ],
)
def test_a_bare_booster_scores_as_its_estimator_does(kind, objective, task):
    is_xgboost = kind.__name__.startswith("XGB")
    model = kind(objective=objective, verbosity=0 if is_xgboost else -1, **FEW_TREES)
    pipeline = fitted(encoded(model), task)
    bare = make_pipeline(pipeline[0], model.get_booster() if is_xgboost else model.booster_)
    predictor, values = checked(with_sklearn_interface(bare)), random_values(MANIFEST, 50, 1)
    assert predictor.obstacle is None
    expected = run_pipeline(pipeline, MANIFEST, values)
    assert predictor.predict(values) == pytest.approx(expected, rel=1e-6, abs=1e-6)


def test_the_wrappers_that_the_random_pipelines_lack_are_compiled():
    frozen = pytest.importorskip("sklearn.frozen").FrozenEstimator
    selector = feature_selection.RFE(linear_model.Ridge(), n_features_to_select=6, step=10)
    inner = fitted(encoded(selector, linear_model.LogisticRegression()))
    for wrapper in (
        CalibratedClassifierCV(frozen(inner), cv=2),
        model_selection.TunedThresholdClassifierCV(inner, cv=2),
        model_selection.RandomizedSearchCV(inner, {}, n_iter=1, cv=2),
    ):
        assert checked(fitted(wrapper)).obstacle is None


def test_lightgbm_takes_plain_numbers_as_categories():
    manifest = manifest_with(takes_array=True)
    rows, labels = training_rows(manifest, "binary")
    numbers = ColumnTransformer([("all", "passthrough", [0, 4, 5, 7])])
    model = lightgbm.LGBMClassifier(verbose=-1, min_data_per_group=3, cat_smooth=1, **FEW_TREES)
    pipeline = make_pipeline(numbers, model)
    whole = rows.assign(spend=rows["spend"].abs().round()).to_numpy()
    pipeline.fit(whole, labels, lgbmclassifier__categorical_feature=[0, 2, 3])
    assert checked(pipeline, manifest, surprises=0.05).obstacle is None


def test_a_matrix_stays_sparse_for_xgboost_when_it_is_validated():
    steps = (
        FunctionTransformer(validate=True, accept_sparse=True),
        xgboost.XGBRegressor(**FEW_TREES),
    )
    assert checked(fitted(encoded(*steps, sparse_threshold=1), "regression")).obstacle is None


@pytest.mark.parametrize("steps", [1, 10**9])
def test_both_tree_kernels_give_the_same_scores(monkeypatch, steps):
    monkeypatch.setattr(sums, "walk_steps", lambda _: steps)
    model = lightgbm.LGBMClassifier(verbose=-1, min_data_per_group=3, n_estimators=20, n_jobs=1)
    model = fitted(model, "multiclass", WITH_CATEGORIES)
    assert checked(model, WITH_CATEGORIES, surprises=0.05).obstacle is None


def with_total(rows):
    return rows.assign(total=rows["spend"] + rows["visits"])


@pytest.mark.parametrize(
    ("pipeline", "obstacle", "tail"),
    [
        (
            make_pipeline(
                FunctionTransformer(with_total), encoded(linear_model.LogisticRegression())
            ),
            "FunctionTransformer calls the function with_total.",
            "ColumnTransformer, LogisticRegression",
        ),
        (
            encoded(PCA(3), preprocessing.StandardScaler(), ensemble.RandomForestClassifier(3)),
            "PCA is not among the steps that can be compiled.",
            "StandardScaler, RandomForestClassifier",
        ),
        (
            encoded(
                xgboost.XGBClassifier(**FEW_TREES),
                numbers=preprocessing.QuantileTransformer(n_quantiles=9),
                sparse_threshold=1,
            ),
            "QuantileTransformer is not among the steps that can be compiled.",
            "XGBClassifier",
        ),
    ],
)
def test_the_steps_after_an_unknown_one_are_compiled(pipeline, obstacle, tail, monkeypatch):
    predictor = checked(fitted(pipeline), surprises=0.03)
    assert predictor.obstacle == f"{obstacle} Only the end of the pipeline is compiled: {tail}."
    monkeypatch.setattr(type(pipeline[-1]), "predict_proba", None)
    assert np.isfinite(predictor.predict(random_values(MANIFEST, 20, 1))).all()


def with_dummies(rows):
    numbers = rows[NUMBERS].astype(np.float32)
    return numbers.assign(is_paid=rows["plan"] == "paid", is_new=rows["is_new"].astype(np.uint8))


def test_trees_after_a_step_that_gives_narrow_dtypes_are_compiled():
    pipeline = make_pipeline(FunctionTransformer(with_dummies), xgboost.XGBClassifier(**FEW_TREES))
    assert checked(fitted(pipeline)).obstacle.endswith("is compiled: XGBClassifier.")


def in_narrow_dtypes(rows):
    return rows[["ratio", "is_new"]].astype({"ratio": np.float32, "is_new": np.int8})


def as_float16(rows):
    return rows[["ratio"]].to_numpy(np.float16)


def as_large_integers(rows):
    return rows[["visits"]].to_numpy(np.int64) + 2**25


@pytest.mark.parametrize(
    ("head", "tail"),
    [
        (in_narrow_dtypes, [preprocessing.StandardScaler(), linear_model.Ridge()]),
        (as_float16, [preprocessing.StandardScaler(), linear_model.Ridge()]),
        (as_large_integers, [lightgbm.LGBMRegressor(verbose=-1, **FEW_TREES)]),
    ],
)
def test_the_last_steps_are_checked_on_the_dtypes_that_they_get(head, tail):
    """On each of these, the library computes in fewer than 64 bits."""
    pipeline = fitted(make_pipeline(FunctionTransformer(head), *tail), "regression")
    values = random_values(MANIFEST, 300, 7)
    expected = run_pipeline(pipeline, MANIFEST, values)
    assert Predictor.of(pipeline, MANIFEST).predict(values) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("positive_index", [0, 1])
def test_a_forests_share_of_votes_is_exact_since_it_may_equal_a_threshold(positive_index):
    manifest = manifest_with(positive_index=positive_index)
    pipeline = fitted(encoded(ensemble.RandomForestClassifier(10, random_state=0)))
    values = random_values(manifest, 300, 7)
    scores = Predictor.of(pipeline, manifest).predict_compiled(values)
    assert scores.tolist() == run_pipeline(pipeline, manifest, values).tolist()


class Doubled(linear_model.Ridge):
    def predict(self, rows):
        return 2 * super().predict(rows)


@pytest.mark.parametrize(
    ("estimator", "task", "obstacle"),
    [
        (GaussianNB(), "binary", "GaussianNB is not among the steps that can be compiled."),
        (
            xgboost.XGBRegressor(booster="gblinear", **FEW_TREES),
            "regression",
            "XGBRegressor is linear, or has several targets.",
        ),
        (Doubled(), "regression", "Doubled is not among the steps that can be compiled."),
        (
            lightgbm.LGBMRegressor(linear_tree=True, verbose=-1, **FEW_TREES),
            "regression",
            "LGBMRegressor has linear models in its leaves.",
        ),
    ],
)
def test_an_unknown_estimator_runs_as_it_is(estimator, task, obstacle):
    assert checked(fitted(encoded(estimator), task)).obstacle == obstacle


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_catboost_gets_an_array(task, monkeypatch):
    kind = CatBoostRegressor if task == "regression" else CatBoostClassifier
    names = ["city", "plan", "tier", "spend", "visits"]
    texts = SimpleImputer(missing_values=None, strategy="constant", fill_value="none")
    columns = ColumnTransformer(
        [("texts", texts, names[:2]), ("others", "passthrough", names[2:])],
        verbose_feature_names_out=False,
    ).set_output(transform="pandas")
    pipeline = make_pipeline(columns, kind(cat_features=names[:3], **QUIET_CATBOOST))
    predictor = checked(with_sklearn_interface(fitted(pipeline, task)))
    assert predictor.obstacle == "CatBoost runs on its own library, without a DataFrame."
    monkeypatch.setattr(uncompiled, "frame_of", None)
    assert np.isfinite(predictor.predict(random_values(MANIFEST, 20, 1))).all()


def test_catboost_tells_apart_categories_beyond_the_precision_of_floats():
    ids = [10, 2**60 + 1, 2**60 + 2]
    rows = pd.DataFrame({"tier": ids * 30})
    model = CatBoostRegressor(cat_features=["tier"], one_hot_max_size=5, **QUIET_CATBOOST)
    columns = ColumnTransformer([("id", "passthrough", ["tier"])], verbose_feature_names_out=False)
    pipeline = make_pipeline(columns.set_output(transform="pandas"), model)
    pipeline = with_sklearn_interface(pipeline.fit(rows, [0, 1, 5] * 30))
    values = MANIFEST.typical_columns(rows=3)
    values = values.with_cells([(MANIFEST.schema.column_index["tier"], ids)])
    predictor = Predictor.of(pipeline, MANIFEST)
    assert predictor.obstacle.startswith("CatBoost runs on its own library")
    assert predictor.predict(values) == pytest.approx(pipeline.predict(rows[:3]))


def test_a_threshold_that_is_one_bit_off_is_found_as_the_model_loads(monkeypatch):
    pipeline = fitted(encoded(ensemble.RandomForestClassifier(3, random_state=0)))
    exact = sklearn_trees.float32_threshold
    monkeypatch.setattr(sklearn_trees, "float32_threshold", lambda it: np.nextafter(exact(it), 99))
    assert checked(pipeline).obstacle == "Compiled code would give other scores than the model."


def test_a_mismatch_that_only_a_real_row_shows_is_found():
    pipeline = fitted(encoded(linear_model.Ridge()), "regression")
    own = pipeline.predict
    pipeline.predict = lambda rows: own(rows) + (pd.Series(rows["spend"]) == 123.456).to_numpy()
    real_rows = MANIFEST.typical_columns({"spend": 123.456})
    assert Predictor.of(pipeline, MANIFEST).is_compiled
    assert not Predictor.of(pipeline, MANIFEST, real_rows).is_compiled
