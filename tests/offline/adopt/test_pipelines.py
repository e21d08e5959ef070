"""Pipelines as people build them, and training files as they keep them."""

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, VotingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from xgboost import XGBClassifier

from failsoft.errors import FailsoftError
from failsoft.model import repository
from failsoft_offline.adopt.labelled import read_for
from tests.offline.adopt.repos import (
    IDS,
    INPUTS,
    NOW,
    TRAINING,
    USERS,
    batch,
    plain_pipeline,
    scores,
    sources,
)

ROWS = TRAINING.assign(label=(TRAINING["label"] == "yes").astype(int))
LABELS = ROWS["label"]


def encoding(last=None):
    columns = make_column_transformer((OneHotEncoder(), [2, 3]), ("passthrough", [1]))
    return make_pipeline(columns, last or LogisticRegression())


def calibrated_afterwards(fitted):
    try:
        from sklearn.frozen import FrozenEstimator
    except ImportError:  # scikit-learn 1.5
        return CalibratedClassifierCV(fitted, cv="prefit")
    return CalibratedClassifierCV(FrozenEstimator(fitted))


def filled_from_the_others(rows):
    return rows.fillna(rows.mean())


def served(owner):
    with owner.serving() as client:
        return batch(client, IDS)


@pytest.mark.parametrize(
    "wrapper",
    [
        CalibratedClassifierCV(encoding(), cv=2),
        calibrated_afterwards(encoding().fit(USERS.assign(notes="x"), LABELS)),
        TunedThresholdClassifierCV(encoding(), cv=2),
        TransformedTargetRegressor(encoding(LinearRegression())),
    ],
)
def test_the_pipeline_inside_a_wrapper_is_inspected(owner, wrapper):
    rows = USERS.assign(notes="x")
    adopted = owner.adopt(wrapper.fit(rows, LABELS), ROWS)
    assert (adopted.manifest.schema.inputs, adopted.reduced_models) == (tuple(INPUTS), 2)
    assert adopted.manifest.categories["visits"] == (0, 1, 2, 3)
    expected = wrapper.predict_proba(rows)[:, 1] if adopted.classes else wrapper.predict(rows)
    assert scores(served(owner)) == pytest.approx(expected)


def test_an_encoder_that_cannot_be_seen_is_not_given_a_median_between_categories(owner):
    rows = ROWS.assign(visits=np.tile([0, 1, 2, 3], len(ROWS) // 4))
    voting = VotingClassifier([("only", encoding())], voting="soft").fit(rows[[*USERS]], LABELS)
    adopted = owner.adopt(voting, rows)
    assert (adopted.manifest.statistics["visits"].median, adopted.reduced_models) == (1, 2)


@pytest.mark.parametrize(
    "model",
    [
        LGBMClassifier(n_estimators=5, min_child_samples=2, min_data_per_group=2, verbose=-1),
        XGBClassifier(n_estimators=5, enable_categorical=True),
        HistGradientBoostingClassifier(max_iter=5, min_samples_leaf=2),
    ],
)
def test_a_model_that_was_fitted_on_pandas_categories_is_given_them(owner, model):
    rows = USERS[INPUTS].astype({"visits": "category", "plan": "category"})
    assert owner.adopt(model.fit(rows, LABELS), ROWS).reduced_models == 2
    expected = model.predict_proba(rows)[:, 1]
    with owner.serving() as client:
        assert scores(batch(client, IDS)) == pytest.approx(expected)
        assert scores(batch(client, IDS[5:6])) == pytest.approx(expected[5:6])


def test_xgboost_gets_a_null_category_alone_and_among_others(owner):
    kinds = {"visits": "category", "plan": "category"}
    rows = USERS[INPUTS].astype(kinds)
    for start, name in enumerate(kinds):
        rows.iloc[start::5, rows.columns.get_loc(name)] = np.nan
    model = XGBClassifier(n_estimators=5, enable_categorical=True).fit(rows, LABELS)
    training = ROWS.assign(**{name: rows[name].astype(object).to_numpy() for name in kinds})
    assert set(owner.adopt(model, training).manifest.nullable) == set(kinds)
    expected = model.predict_proba(rows)[:, 1]
    supplied = rows[list(kinds)].astype(object).where(rows.notna(), None)
    with owner.serving() as client:
        for some in (slice(0, 1), slice(1, 2), slice(None)):
            results = batch(client, IDS[some], supplied[some])
            assert scores(results) == pytest.approx(expected[some])
            assert not any(each["degraded"] for each in results)


def test_null_text_is_nan_for_a_pipeline_that_refuses_none(owner):
    rows = ROWS.assign(plan=ROWS["plan"].where(ROWS.index % 5 > 0))
    steps = SimpleImputer(strategy="most_frequent"), OneHotEncoder(), LogisticRegression()
    pipeline = make_pipeline(*steps).fit(rows[["plan"]], LABELS)
    owner.source("account", rows, at=NOW)
    owner.materialize()
    owner.adopt(pipeline, rows)
    results = served(owner)
    assert sources(results) == {"store"}
    assert scores(results) == pytest.approx(pipeline.predict_proba(rows[["plan"]])[:, 1])


def test_a_pipeline_that_was_fitted_on_none_gets_no_note_about_it(owner):
    rows = TRAINING.assign(plan=TRAINING["plan"].where(TRAINING.index % 5 > 0, None))
    adopted = owner.adopt(plain_pipeline(rows=rows, handle_unknown="ignore"), rows)
    assert (adopted.manifest.nullable, adopted.notes) == (("plan",), [])


@pytest.mark.parametrize(("stored", "saved"), [(" ", " "), ("é ", "e\u0301\xa0")])
def test_a_files_texts_are_spelled_as_the_pipeline_knows_them(owner, stored, saved):
    rows = TRAINING.assign(plan=stored + TRAINING["plan"])
    owner.source("account", rows, at=NOW)
    rows.assign(plan=saved + TRAINING["plan"]).to_csv(file := owner.root / "rows.csv")
    assert owner.adopt(plain_pipeline(rows=rows), file).reduced_models == 2
    read = read_for(repository.load_model(owner.workspace.model_dir), file)
    assert read.rows["plan"].tolist() == rows["plan"].tolist()


def test_a_step_that_fills_a_null_from_other_rows_is_refused(owner):
    steps = FunctionTransformer(filled_from_the_others), SimpleImputer(strategy="constant")
    pipeline = make_pipeline(*steps, LogisticRegression()).fit(USERS[["spend", "visits"]], LABELS)
    with pytest.raises(FailsoftError, match="another score alone than among"):
        owner.adopt(pipeline)


def test_features_may_be_named_by_feasts_references(owner):
    rows = USERS[["visits", "spend"]].to_numpy()
    model = LogisticRegression().fit(rows, LABELS)
    owner.adopt(model, ROWS, features=["activity:visits", "activity:spend"])
    assert scores(served(owner)) == pytest.approx(model.predict_proba(rows)[:, 1])
