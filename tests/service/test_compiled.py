import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from failsoft.core.columns import Columns
from failsoft.model import compiled
from failsoft.model.manifest import Manifest
from failsoft.model.predictor import Predictor
from tests.service.site import FEATURES, SCHEMA, expected_scores, fitted, random_rows

MANIFEST = Manifest(schema=SCHEMA, auto=("reject",))


def with_gaps(rows, share, seed):
    rows = rows[FEATURES].round(1)
    return rows.mask(np.random.default_rng(seed).random(rows.shape) < share)


def assert_same_scores(predictor, pipeline, rows):
    values = Columns(SCHEMA.columns, rows[list(SCHEMA.column_index)].to_numpy().T)
    assert predictor.predict(values) == pytest.approx(expected_scores(rows, pipeline), abs=1e-12)


def boosted(rows, *before, **options):
    labels = rows["spend"].isna() | (rows.sum(axis=1) * 7 % 3 > 1.5)
    estimator = HistGradientBoostingClassifier(max_iter=8, **options)
    return make_pipeline(*before, estimator).fit(rows, labels)


@settings(max_examples=15)
@given(
    seed=st.integers(0, 1000),
    gaps=st.sampled_from([0, 0.3]),
    leaves=st.sampled_from([2, 31, 64]),
    smallest_leaf=st.sampled_from([1, 20, 5000]),
)
def test_compiled_trees_give_the_pipelines_scores(seed, gaps, leaves, smallest_leaf):
    rows = with_gaps(random_rows(1000, seed), gaps, seed)
    pipeline = boosted(rows, max_leaf_nodes=leaves, min_samples_leaf=smallest_leaf)
    predictor = Predictor.of(pipeline, MANIFEST)
    assert predictor.is_compiled
    extremes = pd.DataFrame([[1e300, -1e300, 0, -0.0]], columns=FEATURES)
    unseen = with_gaps(random_rows(300, seed + 1), 0.2, seed + 1)
    assert_same_scores(predictor, pipeline, pd.concat([unseen, extremes]))


def test_a_scaled_logistic_regression_is_compiled():
    pipeline = fitted("logistic").pipeline
    predictor = Predictor.of(pipeline, MANIFEST)
    assert predictor.is_compiled
    assert_same_scores(predictor, pipeline, random_rows(100))


@pytest.mark.parametrize(
    ("before", "options"),
    [([FunctionTransformer(np.log1p)], {}), ([], {"max_leaf_nodes": 65, "min_samples_leaf": 1})],
)
def test_any_other_pipeline_runs_as_it_is(before, options):
    rows = with_gaps(random_rows(1000), 0.1, 0)
    pipeline = boosted(rows, *before, **options)
    predictor = Predictor.of(pipeline, MANIFEST)
    assert not predictor.is_compiled
    assert_same_scores(predictor, pipeline, rows)


def test_compiled_code_that_disagrees_with_the_pipeline_is_not_used(monkeypatch):
    monkeypatch.setattr(compiled, "_tabulate", lambda *_: None)
    predictor = Predictor.of(fitted().pipeline, MANIFEST)
    assert not predictor.is_compiled
    assert_same_scores(predictor, fitted().pipeline, random_rows(50))
