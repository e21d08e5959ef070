from collections import Counter

import numpy as np
import pytest

from failsoft.core.policy import BUILT_IN, Policy
from failsoft_offline.evaluation.train_options import Gaps
from failsoft_offline.replay.arms import Failure, ReplayError
from failsoft_offline.replay.choices import Choices
from failsoft_offline.replay.plan import Planner
from failsoft_offline.replay.scenarios import hit_by
from failsoft_offline.shop.replay_source import ShopSource


@pytest.fixture(scope="module")
def trial(small_shop):
    return ShopSource(small_shop)


def plan(trial, named=BUILT_IN, **choices):
    return Planner(trial, named).plan(Choices(**choices))


def keys(planned):
    return [
        (arm.failure.scenario, arm.failure.rate, arm.trained, *arm.setup[1:])
        for arm in planned.arms
    ]


def test_the_published_experiment_is_nine_failures_by_eleven_setups(trial):
    published = plan(trial, published=True)
    assert published.seeds == 20
    assert list(Counter(arm.failure for arm in published.arms).values()) == [11] * 9
    assert set(published.arms) < set(plan(trial).arms)


def test_only_what_was_asked_for_is_planned_and_no_trained_means_both(trial):
    planned = plan(
        trial, scenarios=("view",), rates=("20%",), policies=("nan", "auto"), snapshot_ages=("30",)
    )
    assert keys(planned) == [
        ("view", 0.2, "clean", "nan", None),
        ("view", 0.2, "clean", "auto", 30),
        ("view", 0.2, "gaps", "nan", None),
        ("view", 0.2, "gaps", "auto", 30),
    ]
    gaps = [arm.setup.training.gaps for arm in planned.arms[2:]]
    assert gaps == [Gaps("view", 0.2, "nan"), Gaps("view", 0.2, "median")]


def test_quick_drops_no_combination_of_a_named_policy(trial):
    assert plan(trial, policies=("nan",), quick=True).arms == plan(trial, policies=("nan",)).arms


def test_without_options_it_covers_what_was_left_untested_and_the_users_policies(trial):
    everything = plan(trial, BUILT_IN | {"mine": Policy(steps=("reduced", "zero"))})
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
def test_rivals_for_the_recommendation_meet_the_same_snapshot(trial, policies, ages, met):
    planned = plan(trial, policies=policies, snapshot_ages=ages, trained=("clean",))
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
def test_a_mistake_is_named(trial, choices, message):
    with pytest.raises(ReplayError, match=message):
        plan(trial, **choices)


def test_whom_each_scenario_hits(trial):
    evidence = trial.evidence
    scores = np.random.default_rng(0).random(len(evidence.rows))
    rows = evidence.rows.assign(month=evidence.months, score=scores)
    for scenario in ("row", "shard", "burst", "best"):
        rows[scenario] = hit_by(Failure(scenario, 0.2), trial, 3, scores)
        assert rows[scenario].mean() == pytest.approx(0.2, abs=0.05)
    assert not (rows["row"] & trial.new_customers()).any()
    assert (rows.groupby("customer_id")["shard"].nunique() == 1).all()
    for _, month in rows.groupby("month"):
        assert (np.diff(np.flatnonzero(month["burst"])) == 1).all()
        assert month["score"][month["best"]].min() > month["score"][~month["best"]].max()
