"""A wrapped booster gives the scores of its library's own estimator."""

import pickle

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.base import is_classifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from failsoft.model.boosters import BoosterModel, with_sklearn_interface

RANDOM = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "spend": RANDOM.normal(size=200),
        "plan": pd.Categorical(RANDOM.choice(["a", "b", "c"], 200), ["c", "a", "b"]),
    }
)
AMOUNTS = np.exp(ROWS["spend"] + (ROWS["plan"] == "a") + RANDOM.normal(size=200))
TWO, THREE = (AMOUNTS > 2).astype(int), np.digitize(AMOUNTS, [1, 3])
XGB = {"n_estimators": 4, "enable_categorical": True, "n_jobs": 1}
LGB = {"n_estimators": 4, "verbose": -1, "n_jobs": 1}
CAT = {"iterations": 4, "cat_features": ["plan"], "thread_count": 1}
CAT |= {"verbose": 0, "allow_writing_files": False}


def bare(model):
    if hasattr(model, "get_booster"):
        return model.get_booster()
    return getattr(model, "booster_", model)


@pytest.mark.parametrize(
    ("model", "labels"),
    [
        (xgboost.XGBClassifier(**XGB), TWO),
        (xgboost.XGBClassifier(**XGB), THREE),
        (xgboost.XGBClassifier(objective="multi:softmax", **XGB), THREE),
        (xgboost.XGBRegressor(objective="count:poisson", **XGB), AMOUNTS),
        (lightgbm.LGBMClassifier(**LGB), TWO),
        (lightgbm.LGBMClassifier(**LGB), THREE),
        (lightgbm.LGBMRegressor(objective="poisson", **LGB), AMOUNTS),
        (catboost.CatBoostClassifier(**CAT), np.where(TWO, "yes", "no")),
        (catboost.CatBoostClassifier(**CAT), THREE),
        (catboost.CatBoostRegressor(**CAT), AMOUNTS),
        (catboost.CatBoostRegressor(loss_function="Poisson", **CAT), AMOUNTS),
    ],
    ids=lambda value: type(value).__name__,
)
def test_scores_names_categories_and_classes_come_from_the_booster(model, labels):
    wrapped = pickle.loads(pickle.dumps(with_sklearn_interface(bare(model.fit(ROWS, labels)))))
    assert wrapped.feature_names == ["spend", "plan"]
    kept = None if isinstance(model, catboost.CatBoost) else ["c", "a", "b"]
    assert wrapped.categories == {1: kept}
    has_classes = hasattr(model, "predict_proba")
    assert is_classifier(wrapped) == hasattr(wrapped, "predict_proba") == has_classes
    if has_classes:
        assert wrapped.classes == model.classes_.tolist()
        assert wrapped.predict_proba(ROWS) == pytest.approx(model.predict_proba(ROWS), abs=1e-6)
    else:
        assert wrapped.predict(ROWS) == pytest.approx(model.predict(ROWS))


def test_trees_after_the_best_iteration_do_not_count():
    model = xgboost.XGBClassifier(**XGB | {"n_estimators": 50, "early_stopping_rounds": 3})
    model.fit(ROWS[:100], TWO[:100], eval_set=[(ROWS[100:], TWO[100:])], verbose=False)
    wrapped = with_sklearn_interface(model.get_booster())
    assert wrapped.iterations == wrapped.booster.num_boosted_rounds() - 3
    assert wrapped.predict_proba(ROWS) == pytest.approx(model.predict_proba(ROWS), abs=1e-6)


def test_a_booster_may_be_the_last_step_of_a_pipeline():
    encoder = OneHotEncoder().fit(ROWS[["plan"]])
    model = xgboost.XGBClassifier(**XGB).fit(sparse := encoder.transform(ROWS[["plan"]]), TWO)
    joined = with_sklearn_interface(make_pipeline(encoder, model.get_booster()))
    assert isinstance(joined[-1], BoosterModel)
    expected = model.predict_proba(sparse)
    assert joined.predict_proba(ROWS[["plan"]]) == pytest.approx(expected, abs=1e-6)
