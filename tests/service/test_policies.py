import math
from dataclasses import replace
from datetime import timedelta
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from failsoft.core.fills import INDICATOR
from failsoft.errors import FailsoftError
from failsoft_offline.jobs.private_redis import PrivateRedis
from tests.service.site import (
    DAY,
    FEATURES,
    NOW,
    ROWS,
    TTL_DAYS,
    VIEWS,
    Site,
    expected_scores,
    fitted,
    random_rows,
    redis_store,
    sources,
)

# Ages in days. The snapshot's old rows lie on either side of the store's.
IN_STORE = {"ok": 1, "null": 1, "expired": 20, "not_found": None, "error": 1}
IN_SNAPSHOT = {"fresh": 3, "newer": 15, "older": 30, "absent": None}
STATES = list(product(IN_STORE, IN_SNAPSHOT))
CUSTOMERS = {str(n): dict(zip(VIEWS, both)) for n, both in enumerate(product(STATES, STATES))}  # noqa: B905
STORED, KEPT = random_rows(len(CUSTOMERS), seed=1), random_rows(len(CUSTOMERS), seed=2)
CONSTANTS = dict(zip(FEATURES, [11, 12.5, 13, 14], strict=True))
EMPTIES = ["null", "not_found", "expired", "timeout", "circuit_open", "error"]


def dated(rows, view, side, ages):
    days = pd.Series({user: ages[states[view][side]] for user, states in CUSTOMERS.items()})
    return rows.assign(event_timestamp=NOW - pd.to_timedelta(days, "D"))[days.notna()]


@pytest.fixture(scope="module")
def every_state(tmp_path_factory):
    """One customer for each pair of states of the two views, in the store and the snapshot."""
    with PrivateRedis() as server:
        nobody = random_rows(1).set_axis(["nobody"]).rename_axis("user_id")
        site = Site.make(tmp_path_factory.mktemp("states"), redis_store(server), nobody)
        for view, (first, _) in VIEWS.items():
            rows = dated(STORED, view, 0, IN_STORE)
            for state, value in {"null": np.nan, "error": np.inf}.items():
                rows.loc[
                    [each for each in rows.index if CUSTOMERS[each][view][0] == state], first
                ] = value
            site.write(rows, [view])
        site.snapshot(**{view: dated(KEPT, view, 1, IN_SNAPSHOT) for view in VIEWS})
        with site.serving_chaos() as client:
            yield site, client


def steps_of(policy, view, outcome):
    for rules in (policy["views"].get(view, {}), policy):
        for key in (outcome, "timeout" if outcome == "circuit_open" else outcome, "steps"):
            if key in rules:
                return rules[key]
    return ["snapshot", "stale", "reduced", "median"]


def by_the_book(user, policy, failure):
    """The documented rules, one customer and one view at a time."""
    views, cells, undecided = {}, {}, {}
    for view, names in VIEWS.items():
        in_store, in_snapshot = CUSTOMERS[user][view]
        outcome = failure or in_store
        steps = steps_of(policy, view, outcome)
        max_lag = (
            policy["views"].get(view, {}).get("max_lag", policy.get("max_lag", math.inf)) / DAY
        )
        # These rows were never seen in the store, so their lag is their age.
        is_kept = in_snapshot != "absent" and IN_SNAPSHOT[in_snapshot] <= max_lag
        older = [(IN_SNAPSHOT[in_snapshot], KEPT)] if is_kept else []
        older += [(IN_STORE[in_store], STORED)] if outcome == "expired" else []
        limit = min(policy.get("max_age", math.inf) / DAY, TTL_DAYS + max_lag)
        usable = {
            "snapshot": [each for each in older if each[0] <= TTL_DAYS],
            "stale": [each for each in older if TTL_DAYS < each[0] <= limit],
        }
        source = next((step for step in steps if usable.get(step)), None)
        views[view] = {"lookup": outcome, "source": "store"}
        cells |= STORED.loc[user, names].to_dict()
        if outcome == "null":
            undecided[view] = (steps[-1:], names[:1])
        elif outcome != "ok" and source:
            days, rows = min(usable[source], key=lambda each: each[0])
            views[view] |= {"source": source, "age_seconds": days * DAY}
            views[view] |= {"lag_seconds": days * DAY} if rows is KEPT else {}
            cells |= rows.loc[user, names].to_dict()
        elif outcome != "ok":
            undecided[view] = (steps, names)

    model = fitted()
    pipeline, hidden = model.pipeline, []
    wholly_lost = [view for view in undecided if views[view]["lookup"] != "null"]
    for view, (steps, names) in undecided.items():
        statistics = model.manifest.statistics
        step = steps[-1]
        if "reduced" in steps and len(wholly_lost) == 1:
            pipeline, hidden, step = model.reduced[frozenset([view])], names, "median"
            views[view]["source"] = "reduced"
        else:
            views[view]["source"] = None if step == "reject" else "fill"
        for name in names:
            cells[name] = {
                "nan": math.nan,
                "reject": math.nan,
                "zero": 0,
                "sentinel": -1,
                "mean": statistics[name].mean,
                "median": statistics[name].median,
                "constant": CONSTANTS[name],
            }[step]
    return views, cells, pipeline, hidden


def check(client, policy, failure, **fields):
    results = client.batch(CUSTOMERS, policy=policy, explain=True, **fields)
    book = [by_the_book(user, policy, failure) for user in CUSTOMERS]
    frame = pd.DataFrame([cells for _, cells, *_ in book])
    model = fitted()
    scores = {
        id(each): expected_scores(frame, each) for each in (model.pipeline, *model.reduced.values())
    }
    for row, (result, (views, cells, pipeline, hidden)) in enumerate(
        zip(results, book, strict=True)
    ):
        assert result["views"] == views
        assert result["degraded"] == any(view["lookup"] != "ok" for view in views.values())
        shown = {
            name: None if name in hidden or cell != cell else cell for name, cell in cells.items()
        }
        assert result["features"] == shown
        rejected = any(view["source"] is None for view in views.values())
        assert result["score"] == (
            None if rejected else pytest.approx(scores[id(pipeline)][row], abs=1e-12)
        )


LAST_STEPS = ["nan", "zero", "sentinel", "mean", "median", "constant", "reject"]
step_lists = st.builds(
    lambda chosen, last: [
        *(step for step in ("snapshot", "stale", "reduced") if step in chosen),
        last,
    ],
    st.sets(st.sampled_from(["snapshot", "stale", "reduced"])),
    st.sampled_from(LAST_STEPS),
)
rules = st.builds(
    dict.__or__,
    st.dictionaries(st.sampled_from(["steps", *EMPTIES]), step_lists, max_size=3),
    st.fixed_dictionaries({}, optional={"max_lag": st.sampled_from([2 * DAY, 5 * DAY, 16 * DAY])}),
)
policies = st.builds(
    lambda own, views, max_age: own | {"views": views, "constants": CONSTANTS} | max_age,
    rules,
    st.dictionaries(st.sampled_from(list(VIEWS)), rules),
    st.fixed_dictionaries({}, optional={"max_age": st.sampled_from([17 * DAY, 25 * DAY])}),
)


@settings(max_examples=25)
@given(policy=policies, failure=st.sampled_from([None, None, "timeout"]))
def test_any_policy_treats_every_outcome_as_documented(every_state, policy, failure):
    _, client = every_state
    check(client, policy, failure, faults=[{"kind": failure}] if failure else [])


@pytest.mark.parametrize("last", LAST_STEPS)
def test_each_last_step_treats_every_outcome_as_documented(every_state, last):
    _, client = every_state
    policy = {"steps": [last], "views": {}, "constants": CONSTANTS}
    check(client, policy, None)
    check(client, policy, "timeout", faults=[{"kind": "timeout"}])


def test_an_open_breaker_is_treated_as_documented(every_state):
    site, _ = every_state
    with site.serving_chaos(breaker_failures=1) as client:
        client.fault(kind="outage")
        client.score(0)

        @settings(max_examples=8)
        @given(policy=policies)
        def each_policy(policy):
            check(client, policy, "circuit_open")

        each_policy()


@pytest.mark.parametrize(
    ("kind", "status"),
    [("not_found", 404), ("expired", 404), ("null", 503), ("timeout", 503), ("error", 503)],
)
def test_reject_gives_a_single_call_a_status_by_outcome(client, kind, status):
    body = {"user_id": 1, "policy": "reject", "faults": [{"kind": kind, "views": ["orders"]}]}
    response = client.post("/v1/score", json=body)
    assert response.status_code == status
    assert f"orders is {kind}" in response.json()["detail"]


def test_a_real_zero_is_never_filled(site):
    site.write(ROWS[:1].assign(spend=0.0, basket=np.nan, event_timestamp=NOW))
    with site.serving() as client:
        features = client.score(0, policy="sentinel", explain=True)["features"]
    assert (features["spend"], features["basket"]) == (0, -1)


def test_a_null_in_a_snapshot_row_gets_the_last_step(site):
    site.snapshot(ROWS.assign(basket=np.nan))
    with site.serving_chaos() as client:
        result = client.score(
            0, policy=["snapshot", "zero"], faults=[{"kind": "error"}], explain=True
        )
    assert result["features"] == ROWS.loc["0", FEATURES].to_dict() | {"basket": 0}
    assert result["views"]["orders"] == {
        "lookup": "error",
        "source": "snapshot",
        "age_seconds": DAY,
        "lag_seconds": DAY,
    }


@pytest.mark.parametrize(
    ("policy", "views", "source"),
    [
        ("auto", ["visits"], "reduced"),
        ("auto", ["orders"], "snapshot"),
        (["snapshot", "median"], ["visits"], "fill"),
        (["snapshot", "reject"], ["visits"], "snapshot"),
        (["snapshot", "reduced", "reject"], ["visits"], "reduced"),
        ({"steps": ["snapshot", "median"], "max_lag": 2 * DAY}, ["visits"], "snapshot"),
        ({"steps": ["snapshot", "reject"], "max_lag": 60}, ["visits"], None),
    ],
)
def test_a_measured_limit_on_lag_holds_unless_the_row_would_be_rejected(
    limited, policy, views, source
):
    faults = [{"kind": "error", "views": views}]
    [result] = limited.batch([0], policy=policy, faults=faults)
    assert result["views"][views[0]]["source"] == source


@pytest.fixture(scope="module")
def limited(tmp_path_factory):
    """The snapshot is a day behind, and the limit of `visits` is an hour."""
    model = fitted()
    model = replace(model, manifest=structs.replace(model.manifest, max_lags={"visits": 3600}))
    with PrivateRedis() as server:
        site = Site.make(tmp_path_factory.mktemp("limited"), redis_store(server), model=model)
        site.snapshot()
        with site.serving_chaos() as client:
            yield client


def test_indicator_adds_its_column_to_the_medians(tmp_path, redis_server):
    model = fitted(indicator=True)
    with Site.make(tmp_path, redis_store(redis_server), model=model).serving() as client:
        results = client.batch([0, "nobody"], policy="indicator", explain=True)
    medians = {name: model.manifest.statistics[name].median for name in FEATURES}
    seen = [ROWS.loc["0", FEATURES].to_dict() | {INDICATOR: 0}, medians | {INDICATOR: 1}]
    assert [result["features"] for result in results] == seen
    scores = model.pipeline.predict_proba(pd.DataFrame(seen))[:, 1]
    assert [result["score"] for result in results] == pytest.approx(scores, abs=1e-12)


def test_policies_are_named_in_the_settings_file(site):
    site.workspace.settings_file.write_text(
        'policy = "mine"\n[policies.mine]\nsteps = ["zero"]\n'
        '[policies.mine.views.orders]\nnot_found = ["sentinel"]\n'
    )
    with site.serving() as client:
        features = client.score("nobody", explain=True)["features"]
    assert features == {"recency": 0, "sessions": 0, "spend": -1, "basket": -1}


def test_ages_are_judged_by_the_pinned_clock(site):
    with site.serving(as_of=NOW + timedelta(days=30)) as client:
        visits = client.score(0)["views"]["visits"]
    assert visits == {"lookup": "expired", "source": "stale", "age_seconds": 31 * DAY}


def test_a_policy_that_the_model_cannot_take_is_refused(tmp_path, redis_server):
    site = Site.make(tmp_path, redis_store(redis_server), model=fitted("logistic"))
    with site.serving() as client:
        assert client.score(4)["score"] == pytest.approx(
            expected_scores(ROWS, fitted("logistic").pipeline)[4], abs=1e-12
        )
        for policy in ("nan", ["snapshot", "nan"], "indicator"):
            response = client.post("/v1/score", json={"user_id": 4, "policy": policy})
            assert response.status_code == 422
            assert "`nan`" in response.text or "`indicator`" in response.text
    with pytest.raises(FailsoftError, match="cannot take `nan`"), site.serving(policy="nan"):
        pass


@pytest.mark.parametrize(("max_age", "source"), [(600, "fill"), (2 * 86_400, "snapshot")])
def test_max_age_binds_the_snapshot_too(site, max_age, source):
    site.snapshot()
    policy = {"steps": ["snapshot", "stale", "median"], "max_age": max_age}
    with site.serving_chaos() as client:
        assert sources(client.score(1, policy=policy, faults=[{"kind": "error"}])) == {source}


def test_an_answer_lists_the_stored_values_that_the_request_replaced(client):
    assert client.score(1, features={"spend": 3})["supplied"] == ["spend"]
    results = client.batch([1, 2], features={"basket": [1, 2], "recency": [3, 4]}, explain=True)
    assert [each["supplied"] for each in results] == [["recency", "basket"]] * 2
    assert "supplied" not in client.score(1, features={})


def test_overrides_can_be_forbidden(site):
    with site.serving(allow_overrides=False) as client:
        refused = client.post("/v1/score", json={"user_id": 1, "features": {"spend": 3}})
        assert refused.status_code == 422
        assert "spend" in refused.json()["detail"]
        assert sources(client.score(1)) == {"store"}
