"""Limits on lag, for a fraud model whose features move at known speeds."""

import re
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from feast import Entity, FeatureService, FeatureView, Field, FileSource, ValueType
from feast.infra.offline_stores.dask import DaskOfflineStore
from feast.types import Bool, Float64, Int64, String
from hypothesis import given
from hypothesis import strategies as st
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from failsoft.core.schema import View
from failsoft.workspace.settings import load_settings
from failsoft_offline.adopt.lag_wording import describe_limit
from failsoft_offline.adopt.snapshots import refresh_snapshot
from failsoft_offline.feast_repo.history import TIME, in_time_order, rows_as_of, utc_times
from failsoft_offline.replay.choices import Choices
from failsoft_offline.replay.lag_curve import lag_table
from tests.offline.adopt.fraud import DAY, HOUR, adopt, drifting, fraud_owner, noisy
from tests.offline.adopt.repos import NOW, Owner
from tests.offline.commands import run_checks
from tests.offline.replay.replays import replay


@pytest.fixture(scope="module")
def fraud(tmp_path_factory):
    """`spend` moves in an hour, `velocity` in two, and `risk` in a year."""
    histories = {
        "spend": drifting("spend", HOUR),
        "velocity": drifting("velocity", 2 * HOUR),
        "risk": drifting("risk", 365 * DAY),
    }
    gone = histories["spend"][:30].assign(card=range(100, 130), at=NOW - timedelta(3))
    sources = histories | {"spend": pd.concat([gone, histories["spend"]])}
    owner = fraud_owner(tmp_path_factory.mktemp("fraud"), {"spend"}, **sources)
    return owner, adopt(owner, *histories), histories


def test_a_limit_is_near_the_lag_at_which_the_correlation_has_halved(fraud):
    """There an old value and the mean have the same squared error."""
    _, adopted, _ = fraud
    limits = adopted.manifest.max_lags
    assert limits.keys() == {"spend", "velocity"}
    assert HOUR <= limits["spend"] <= 2 * HOUR < limits["velocity"] <= 5 * HOUR
    words = describe_limit("spend", adopted.limits["spend"])
    assert re.match(r"spend: a copied row is used up to 1\.\d hours behind the store", words)


def test_the_last_view_is_kept_while_it_beats_the_fill(tmp_path):
    """Beside a current `spend`, the two tell the same, so that any lag is worse than `reduced`."""
    spend = drifting("spend", 4 * HOUR)
    owner = fraud_owner(tmp_path, (), spend=spend, twin=spend.rename(columns={"spend": "twin"}))
    rows = spend[::30].assign(twin=spend["spend"])[["spend", "twin"]]
    model = LogisticRegression().fit(rows, labels := noisy(rows["spend"]))
    limits = owner.adopt(model, rows.assign(label=labels)).manifest.max_lags
    assert 3 * HOUR <= max(limits.values()) <= 8 * HOUR


@pytest.mark.parametrize("with_training_data", [True, False])
def test_views_without_a_history_that_shows_their_speed(tmp_path, with_training_data):
    histories = {
        "batch": drifting("batch", HOUR, steps=1),
        "empty": drifting("empty", HOUR)[:0],
        "backfilled": drifting("backfilled", HOUR, step=DAY, steps=20),
    }
    owner = fraud_owner(tmp_path, {"empty", "backfilled"}, **histories)
    limits = adopt(owner, *histories, with_training_data=with_training_data).manifest.max_lags
    assert limits == {"empty": 900, "backfilled": 900}


@pytest.mark.parametrize("with_training_data", [True, False])
def test_text_nulls_corrections_a_view_without_keys_and_a_request(tmp_path, with_training_data):
    owner, rows = Owner(tmp_path).configure(), drifting("spend", HOUR, steps=100)
    rows = rows.assign(
        card=rows["card"].map("c{}".format),
        tier=np.where(rows["spend"] > 0, "high", "low"),
        count=(rows["spend"] * 3).round().astype("Int64").mask(rows.index % 7 == 0),
        is_high=rows["spend"] > 1,
        load=rows.groupby("at")["spend"].transform("first"),
        amount=rows.index % 5,
        created=NOW,
    )
    replaced = rows.assign(tier="no such tier", created=NOW - timedelta(1))
    pd.concat([rows, replaced]).to_parquet(owner.repo / "rows.parquet")
    source = FileSource(
        path="rows.parquet", timestamp_field="at", created_timestamp_column="created"
    )
    card = Entity(name="card", value_type=ValueType.STRING)
    fields = {"tier": String, "count": Int64, "is_high": Bool}
    schema = [Field(name=name, dtype=dtype) for name, dtype in fields.items()]
    views = [
        FeatureView(name="cards", entities=[card], schema=schema, source=source),
        FeatureView(name="site", schema=[Field(name="load", dtype=Float64)], source=source),
    ]
    owner.apply(card, *views, FeatureService(name="scoring", features=views))
    training = rows[[*fields, "load", "amount"]].astype({"count": float})
    labels = noisy(rows["spend"] + rows["load"])
    columns = make_column_transformer((OneHotEncoder(), ["tier"]), remainder=SimpleImputer())
    model = make_pipeline(columns, LogisticRegression()).fit(training, labels)
    adopted = owner.adopt(model, training.assign(label=labels) if with_training_data else None)
    assert adopted.manifest.max_lags.keys() == {"cards", "site"}
    assert all(600 < limit < 4 * HOUR for limit in adopted.manifest.max_lags.values())


def test_an_offline_store_that_gives_only_the_latest_rows(tmp_path, monkeypatch):
    monkeypatch.delattr(DaskOfflineStore, "pull_all_from_table_or_query")
    adopted = adopt(fraud_owner(tmp_path, {"spend"}, spend=drifting("spend", HOUR)), "spend")
    assert adopted.manifest.max_lags == {"spend": 900}
    assert "does not give its history" in describe_limit("spend", adopted.limits["spend"])


def test_the_offline_store_is_read_only_as_far_back_as_a_policy_reaches(fraud, monkeypatch):
    (owner, adopted, _), ages = fraud, {}
    pull = DaskOfflineStore.pull_latest_from_table_or_query

    def watched(**arguments):
        ages[arguments["data_source"].name] = arguments["end_date"] - arguments["start_date"]
        return pull(**arguments)

    def snapshot(**settings):
        return refresh_snapshot(owner.workspace, load_settings(owner.workspace, **settings)).rows

    monkeypatch.setattr(DaskOfflineStore, "pull_latest_from_table_or_query", staticmethod(watched))
    run_checks(owner.workspace)
    assert set(ages.values()) == {timedelta(1)}
    assert snapshot(policies={"own": {"steps": ["stale", "reject"]}})["spend"] == 60
    assert snapshot(policies={"own": {"max_lag": 3 * DAY}})["spend"] == 60
    assert snapshot()["spend"] == adopted.snapshot.rows["spend"] == 30
    assert ages["spend"].total_seconds() == DAY + adopted.manifest.max_lags["spend"]
    assert ages["risk"].days > 50 * 365


def test_replay_gives_the_cost_of_a_total_outage_at_each_lag(fraud, tmp_path):
    owner, _, histories = fraud
    rows = histories["spend"].assign(**{name: own[name] for name, own in histories.items()})
    rows = rows[-4000::7].rename(columns={"at": TIME})
    rows.assign(label=rows[list(histories)].sum(axis=1) > 0).to_csv(data := tmp_path / "rows.csv")
    choices = Choices(scenarios=("outage",), policies=("auto", "any_lag"), seeds=1)
    results = replay(owner.workspace, choices, tmp_path, data=data)
    losses = {lag: tuple(map(float, own)) for lag, *own in lag_table(results).rows}
    assert list(losses)[-2:] == ["1 day", "no copy"]  # The history has under three days.
    assert losses["0 seconds"] == (0, 0)
    assert 0 < losses["30 minutes"][0] == losses["30 minutes"][1] < losses["2 hours"][0]
    assert losses["12 hours"][0] < losses["12 hours"][1] < losses["no copy"][0]
    assert "auto without its limits" in (tmp_path / "report.html").read_text()


@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(0, 9)), min_size=1),
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 12)), min_size=1),
    st.integers(0, 4),
)
def test_a_request_gets_the_last_row_that_was_written_by_then(written, asked, lag):
    def frame(pairs):
        keys, seconds = zip(*pairs, strict=True)
        times = utc_times(pd.Series([NOW + timedelta(seconds=it) for it in seconds]))
        return pd.DataFrame({"card": keys, TIME: times})

    history = in_time_order(frame(written).assign(value=2**60 + np.arange(len(written))))
    found = rows_as_of(View("view", ("card",), ()), history, frame(asked), lag)["value"]
    for (card, moment), value in zip(asked, found, strict=True):
        rows = [(at, row) for row, (key, at) in enumerate(written) if key == card]
        newest = max((row for row in rows if row[0] <= moment - lag), default=None)
        assert value == 2**60 + newest[1] if newest else pd.isna(value)
