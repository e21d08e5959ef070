from collections import Counter

import numpy as np
import pytest

from failsoft.core.policy import BUILT_IN, Policy
from failsoft_offline.evaluation.train_options import Gaps
from failsoft_offline.replay.arms import Failure, ReplayError
from failsoft_offline.replay.choices import Choices
from failsoft_offline.replay.plan import Planner
from failsoft_offline.shop.replay_source import ShopSource


@pytest.fixture(scope="module")
def source(small_shop):
    return ShopSource.load(small_shop)


def plan(source, named=BUILT_IN, **choices):
    return Planner(source, named).plan(Choices(**choices))


def keys(planned):
    return [
        (arm.failure.scenario, arm.failure.rate, arm.trained, *arm.setup[1:])
        for arm in planned.arms
    ]


def test_the_published_experiment_is_nine_failures_by_eleven_setups(source):
    published = plan(source, published=True)
    assert published.seeds == 20
    assert list(Counter(arm.failure for arm in published.arms).values()) == [11] * 9
    assert set(published.arms) < set(plan(source).arms)


def test_only_what_was_asked_for_is_planned_and_no_trained_means_both(source):
    planned = plan(
        source, scenarios=("view",), rates=("20%",), policies=("nan", "auto"), snapshot_ages=("30",)
    )
    assert keys(planned) == [
        ("view", 0.2, "clean", "nan", None),
        ("view", 0.2, "clean", "auto", 30),
        ("view", 0.2, "gaps", "nan", None),
        ("view", 0.2, "gaps", "auto", 30),
    ]
    gaps = [arm.setup.training.gaps for arm in planned.arms[2:]]
    assert gaps == [Gaps("view", 0.2, "nan"), Gaps("view", 0.2, "median")]


def test_quick_drops_no_combination_of_a_named_policy(source):
    assert plan(source, policies=("nan",), quick=True).arms == plan(source, policies=("nan",)).arms


def test_without_options_it_covers_what_was_left_untested_and_the_users_policies(source):
    everything = plan(source, BUILT_IN | {"mine": Policy(steps=("reduced", "zero"))})
    assert set(keys(everything)) >= {
        ("outage", 1.0, "clean", "auto", 30),
        ("shard", 0.2, "clean", "nan", None),
        ("burst", 0.2, "clean", "auto", 30),
        ("best", 0.2, "clean", "mean", None),
        ("column", 0.2, "clean", "median", None),
        ("row", 0.2, "gaps:0.05", "nan", None),
        ("view", 0.2, "logistic", "reduced", None),
        ("row", 0.5, "clean", "stale", 60),
        ("row", 0.5, "clean", "auto", 7),
        ("row", 0.2, "clean", "mine", None),
    }


@pytest.mark.parametrize(
    ("policies", "ages", "met"),
    [
        (("auto", "stale", "nan"), (), [30, 30, None]),
        (("stale", "nan"), (), [60, None]),
        (("auto",), ("7", "45", "46"), [45]),
    ],
)
def test_candidates_for_the_recommendation_get_the_same_snapshot(source, policies, ages, met):
    planned = plan(source, policies=policies, snapshot_ages=ages, trained=("clean",))
    assert [each.snapshot_age_days for each in planned.candidates] == met


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"rates": ("20",)}, "such as 0.2 or 20%"),
        ({"rates": ("nan",)}, "such as 0.2 or 20%"),
        ({"scenarios": ("rows",)}, "no scenario 'rows'"),
        ({"scenarios": ("column:monye",)}, "Use: recency_days"),
        ({"policies": ("median,snapshot",)}, "no policy"),
        ({"snapshot_ages": ("-1",)}, "whole days"),
        ({"trained": ("dirty",)}, "takes clean, gaps"),
        ({"policies": ("indicator",), "trained": ("clean",)}, "needs --trained gaps"),
    ],
)
def test_a_mistake_is_named(source, choices, message):
    with pytest.raises(ReplayError, match=message):
        plan(source, **choices)


def test_each_scenario_fails_the_right_rows(source):
    dataset = source.dataset
    scores = np.random.default_rng(0).random(len(dataset.rows))
    rows = dataset.rows.assign(month=dataset.months, score=scores)
    for scenario in ("row", "shard", "burst", "best"):
        rows[scenario] = source.failed_rows(Failure(scenario, 0.2), 3, scores)
        assert rows[scenario].mean() == pytest.approx(0.2, abs=0.05)
    assert not (rows["row"] & source.new_customers()).any()
    assert (rows.groupby("customer_id")["shard"].nunique() == 1).all()
    for _, month in rows.groupby("month"):
        assert (np.diff(np.flatnonzero(month["burst"])) == 1).all()
        assert month["score"][month["best"]].min() > month["score"][~month["best"]].max()
