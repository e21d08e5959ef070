"""A model's own column names decide which value goes where."""

import lightgbm
import pandas as pd
import pytest
from feast import FeatureService
from feast.types import Float64
from msgspec.structs import replace
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from xgboost import XGBRegressor

from failsoft.errors import FailsoftError
from failsoft.model import repository
from failsoft.model.manifest import Model
from tests.offline.adopt.repos import IDS, USERS, batch, plain_definitions, scores
from tests.offline.commands import run_checks

NUMBERS = USERS[["spend", "visits"]]
TARGET = USERS["spend"] + 3 * USERS["visits"]
SMALL = {"min_child_samples": 2, "min_data_per_group": 2, "verbose": -1, "n_jobs": 1}


class Logging(TransformerMixin, BaseEstimator):
    """Passes its rows on, and keeps no record of their columns."""

    def fit(self, rows, labels):
        return self

    def transform(self, rows):
        return rows


class Picking(Logging):
    def transform(self, rows):
        return rows[["spend", "visits"]]


class Relabelling(Logging):
    def transform(self, rows):
        return rows.set_axis(["spend", "visits"], axis=1)


class Wrapper:
    """Hides its model's column names."""

    def __init__(self, model):
        self.model = model

    def predict(self, rows):
        return self.model.predict(rows)


def booster(rows):
    return lightgbm.train(SMALL, lightgbm.Dataset(rows, TARGET), 5)


def regressor(rows):
    return lightgbm.LGBMRegressor(n_estimators=5, **SMALL).fit(rows, TARGET)


def served(owner):
    with owner.serving() as client:
        return scores(batch(client, IDS))


@pytest.mark.parametrize(
    "model",
    [booster(NUMBERS), regressor(NUMBERS), XGBRegressor(n_estimators=5).fit(NUMBERS, TARGET)],
)
def test_a_boosted_models_names_are_used(owner, model):
    with pytest.raises(FailsoftError, match=r"named columns \(spend, visits\)"):
        owner.adopt(model, features=["visits", "spend"])
    owner.adopt(model)
    assert served(owner) == pytest.approx(model.predict(NUMBERS))


@pytest.mark.parametrize("fit", [booster, regressor])
@pytest.mark.parametrize("rows", [NUMBERS.to_numpy(), pd.DataFrame(NUMBERS.to_numpy())])
def test_numbered_columns_are_not_names(owner, fit, rows):
    with pytest.raises(FailsoftError, match="order is never guessed"):
        owner.adopt(model := fit(rows))
    owner.adopt(model, features=["spend", "visits"])
    assert served(owner) == pytest.approx(model.predict(rows))


@pytest.mark.parametrize("last", [LinearRegression(), lightgbm.LGBMRegressor(**SMALL)])
def test_names_count_behind_a_step_that_has_none(owner, last):
    pipeline = make_pipeline(Logging(), last).fit(NUMBERS, TARGET)
    with pytest.raises(FailsoftError, match="fitted on spend, visits, and is given visits, spend"):
        owner.adopt(pipeline, features=["visits", "spend"])
    picking = make_pipeline(Picking(), last)
    for model, features in [(pipeline, ["spend", "visits"]), (picking, ["visits", "spend"])]:
        owner.adopt(model, features=features)
        assert served(owner) == pytest.approx(pipeline.predict(NUMBERS))


def behind(step):
    return make_pipeline(step, LinearRegression()).fit(NUMBERS, TARGET)


@pytest.mark.parametrize(
    "model", [Wrapper(booster(NUMBERS)), booster(NUMBERS.to_numpy()), behind(Relabelling())]
)
def test_an_order_that_cannot_be_checked_gets_a_note(owner, model):
    (note,) = owner.adopt(model, features=["visits", "spend"]).notes
    assert "--features could not be checked" in note
    assert "visits, spend" in note


@pytest.mark.parametrize(
    ("model", "prefix"),
    [(booster(NUMBERS), ""), (behind(Logging()), ""), (behind(Relabelling()), "activity__")],
)
def test_an_order_that_was_checked_gets_no_note(owner, model, prefix):
    assert owner.adopt(model, features=[prefix + "spend", prefix + "visits"]).notes == []


def test_a_wrapper_that_names_its_columns_needs_no_flag(owner):
    model = Wrapper(booster(NUMBERS))
    model.feature_names_in_ = list(NUMBERS)
    assert owner.adopt(model).notes == []
    assert served(owner) == pytest.approx(model.predict(NUMBERS))


def offer(owner, rows):
    user, *_ = plain_definitions(owner)
    view = owner.view("spaced", [user], IDS.join(rows), dict.fromkeys(rows, Float64))
    owner.apply(view, FeatureService(name="scoring", features=[view]))
    owner.materialize("spaced")


@pytest.mark.parametrize("fit", [booster, regressor])
def test_names_with_spaces_are_found_although_lightgbm_rewrites_them(owner, fit):
    rows = NUMBERS.astype(float).rename(columns={"spend": "total spend"})
    offer(owner, rows)
    adopted = owner.adopt(model := fit(rows))
    assert adopted.manifest.schema.inputs == ("total spend", "visits")
    assert served(owner) == pytest.approx(model.predict(rows))

    offer(owner, rows.assign(total_spend=0.0))
    with pytest.raises(FailsoftError, match="could be 'total spend' or 'total_spend'"):
        owner.adopt(model)
    assert owner.adopt(model, features=list(rows)).manifest.id == adopted.manifest.id


def test_a_booster_is_given_pandas_categories(owner):
    rows = NUMBERS.assign(visits=pd.Categorical(NUMBERS["visits"], [3, 1, 0, 2]))
    manifest = owner.adopt(model := booster(rows), features=list(rows)).manifest
    assert served(owner) == pytest.approx(model.predict(rows))

    repository.publish(owner.workspace.model_dir, Model(replace(manifest, takes_array=True), model))
    with pytest.raises(FailsoftError, match="fitted on pandas categories"):
        repository.load_model(owner.workspace.model_dir)


@pytest.mark.parametrize("prefix", ["", "activity__"])
def test_a_model_that_was_stored_with_another_order_is_refused(owner, prefix):
    features = [prefix + "visits", prefix + "spend"]
    manifest = owner.adopt(booster(NUMBERS.to_numpy()), features=features).manifest
    repository.publish(owner.workspace.model_dir, Model(manifest, model := booster(NUMBERS)))
    (fault,) = [finding for finding in run_checks(owner.workspace) if finding.verdict == "wrong"]
    assert "would give wrong scores: it was fitted on spend, visits" in fault.text
    owner.adopt(model)
    assert served(owner) == pytest.approx(model.predict(NUMBERS))
