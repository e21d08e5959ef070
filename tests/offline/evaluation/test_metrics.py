import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import rankdata
from sklearn.metrics import average_precision_score, roc_auc_score

from failsoft_offline.evaluation.bootstrap import draw_weights, interval, weighted_means
from failsoft_offline.evaluation.metrics import Ranking, average_precision, roc_auc


@st.composite
def rankings(draw):
    """Two months that each have both labels, with scores from all tied to all distinct."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    count = draw(st.integers(4, 200))
    labels = random.random(count) < draw(st.floats(0.05, 0.95))
    months = random.integers(2, size=count)
    labels[:4], months[:4] = [0, 1, 0, 1], [0, 0, 1, 1]
    return labels, random.integers(draw(st.sampled_from([1, 3, 20, 10**9])), size=count), months


def by_month(measure, labels, scores, months, weights=None):
    weights = np.ones(len(labels)) if weights is None else weights
    parts = [months == month for month in (0, 1)]
    return np.mean([measure(labels[it], scores[it], sample_weight=weights[it]) for it in parts])


@given(rankings())
def test_ap_and_roc_auc_equal_scikit_learns_ties_included(ranking):
    assert average_precision(*ranking) == pytest.approx(by_month(average_precision_score, *ranking))
    assert roc_auc(*ranking) == pytest.approx(by_month(roc_auc_score, *ranking))


@given(rankings())
def test_weighted_ap_equals_scikit_learns_ties_included(ranking):
    labels, _, months = ranking
    weights = draw_weights(months, draws=4)
    for ours, counts in zip(Ranking(*ranking).average_precisions(weights), weights.T, strict=True):
        if all(counts[labels & (months == month)].any() for month in (0, 1)):
            theirs = by_month(average_precision_score, *ranking, counts.astype(float))
            assert ours == pytest.approx(theirs, abs=1e-12)
        else:
            assert math.isnan(ours)


@given(rankings())
def test_places_and_the_top_share_split_ties_evenly(ranking):
    _, scores, months = ranking
    places, top = Ranking(*ranking).places(), Ranking(*ranking).top(0.2)
    for rows in (months == 0, months == 1):
        assert places[rows] == pytest.approx((rankdata(-scores[rows]) - 1) / (rows.sum() - 1))
        assert top[rows].sum() == pytest.approx(round(rows.sum() / 5))
        assert (np.diff(top[rows][np.argsort(scores[rows])]) >= 0).all()


def test_a_group_is_ranked_as_if_the_rest_were_absent():
    group = np.array([True, False, True, True])
    assert Ranking([0, 1, 1, 0], [4, 3, 2, 1], among=group).average_precision() == 0.5


def test_a_month_with_one_kind_of_label_is_left_out():
    assert average_precision([1, 0, 0, 0], [1, 2, 3, 4], [0, 0, 1, 1]) == 0.5
    assert math.isnan(average_precision([0, 0], [1, 2]))
    assert math.isnan(roc_auc([1, 1], [1, 2]))


def test_each_draw_keeps_the_size_of_each_month():
    months = np.array([7, 8, 7, 7, 8])
    weights = draw_weights(months, draws=50)
    assert (weights[months == 7].sum(axis=0) == 3).all()
    assert (weights[months == 8].sum(axis=0) == 2).all()
    assert (weights == draw_weights(months, draws=50)).all()
    assert weighted_means(months.astype(float), weights) == pytest.approx(7.4)


def test_an_interval_is_the_middle_95_percent_or_undefined():
    assert interval(np.arange(1001)) == pytest.approx((25, 975))
    assert interval(np.arange(1001)).excludes_zero
    assert not interval(np.zeros(10)).excludes_zero
    assert interval([1.0, np.nan, 2.0]) is None
