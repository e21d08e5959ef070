import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from failsoft.core.fills import INDICATOR
from failsoft.errors import ModelError, PolicyError, SettingsError
from failsoft.model.repository import PIPELINE, load_model
from failsoft_offline.evaluation.train_options import Gaps
from failsoft_offline.shop.definitions import load_definitions
from failsoft_offline.shop.features import CUTOFF, FEATURES, KEY
from failsoft_offline.shop.gaps import is_new, who_fails
from failsoft_offline.shop.ingestion import Choices, ingest_frame
from failsoft_offline.shop.lags import with_limits_on_lag
from failsoft_offline.shop.layout import Shop
from failsoft_offline.shop.models import fit_model, healthy_scores
from failsoft_offline.shop.training import load_history, train
from tests.offline.shop.shops import utc

SCHEMA = load_definitions().schema
HISTORY = ["frequency", "money", "return_share", "products"]


@pytest.fixture(scope="module")
def rows(simulated, tmp_path_factory):
    shop = Shop.at(tmp_path_factory.mktemp("shop"))
    ingest_frame(shop, simulated)
    return load_history(shop).rows


def test_a_shop_whose_last_month_says_nothing_of_this_one_gets_a_short_limit_on_lag(rows):
    model = fit_model(rows, SCHEMA, "logistic")
    limits = with_limits_on_lag(model, rows).manifest.max_lags
    assert all(limit > 60 * 86_400 for limit in limits.values())
    shuffled = rows.assign(
        **{KEY: rows.groupby(CUTOFF)[KEY].transform(np.random.default_rng(0).permutation)}
    )
    limits = with_limits_on_lag(model, shuffled).manifest.max_lags
    assert len(limits) == 2
    assert max(limits.values()) < 31 * 86_400


@pytest.mark.parametrize("kind", ["boosting", "logistic"])
def test_a_pipeline_picks_columns_by_name_and_a_reduced_one_ignores_its_lost_view(rows, kind):
    model = fit_model(rows, SCHEMA, kind)
    shuffled = rows[[KEY, *reversed(FEATURES)]]
    assert (model.pipeline.predict_proba(shuffled)[:, 1] == healthy_scores(model, rows)).all()
    assert set(model.reduced) == {frozenset([view.name]) for view in SCHEMA.views}
    reduced = model.reduced[frozenset(["customer_history"])]
    scores = reduced.predict_proba(rows)
    assert scores == pytest.approx(reduced.predict_proba(rows.assign(**dict.fromkeys(HISTORY, 1))))
    assert scores[:, 1].std() > 0.05


def test_known_customers_fail_by_month_and_new_ones_only_as_new(rows):
    failed = who_fails(rows, "row", 0.2, seed=1)
    known = rows[~is_new(rows)].groupby(CUTOFF).size()
    assert rows[failed].groupby(CUTOFF).size().tolist() == [round(0.2 * n) for n in known]
    assert not (failed & who_fails(rows, "new", 0, seed=1)).any()
    assert (failed == who_fails(rows, "view", 0.2, seed=1)).all()
    assert (failed <= who_fails(rows, "row", 0.5, seed=1)).all()
    assert (failed != who_fails(rows, "row", 0.2, seed=2)).any()
    last = (rows[CUTOFF] == rows[CUTOFF].max()).to_numpy()
    assert (failed[last] == who_fails(rows[last], "row", 0.2, seed=1)).all()


def test_gaps_are_filled_from_the_rows_that_were_not_blanked(rows):
    model = fit_model(rows, SCHEMA, "logistic", seed=3, gaps=Gaps("view", 0.5, "indicator"))
    blanked = who_fails(rows, "view", 0.5, seed=3)
    median = rows.loc[~blanked, "money"].median()
    assert model.manifest.statistics["money"].median == median
    seen = dict(zip(model.manifest.inputs, model.pipeline["scale"].mean_, strict=True))
    assert seen["money"] == pytest.approx(rows["money"].mask(blanked, median).mean())
    assert seen["recency_days"] == pytest.approx(rows["recency_days"].mean())
    assert seen[INDICATOR] == pytest.approx(blanked.mean())


def test_only_boosting_learns_from_nan(rows):
    gaps = Gaps("view", 0.2, "nan")
    assert list(fit_model(rows, SCHEMA, gaps=gaps, reduced=False).manifest.nullable) == HISTORY
    with pytest.raises(PolicyError, match="cannot take NaN"):
        fit_model(rows, SCHEMA, "logistic", gaps=gaps)


def test_gaps_are_parsed():
    assert Gaps.parse(None, None) is None
    assert Gaps.parse("row:20%", "nan") == Gaps.parse("row:0.2", "nan") == Gaps("row", 0.2, "nan")
    assert Gaps.parse("new", "median") == Gaps("new", 0, "median")


@pytest.mark.parametrize(
    ("gaps", "fill"),
    [("row:20", "nan"), ("row", "nan"), ("x:0.2", "nan"), ("row:0.2", None), (None, "nan")],
)
def test_other_gaps_are_refused(gaps, fill):
    with pytest.raises(SettingsError, match="--gaps"):
        Gaps.parse(gaps, fill)


def test_training_sees_nothing_from_the_as_of_date_on(tmp_path, simulated):
    as_of = utc("2025-08-15")
    models = []
    for name, lines in {"all": simulated, "past": simulated[simulated["time"] < as_of]}.items():
        ingest_frame(Shop.at(tmp_path / name), lines, Choices(as_of=as_of))
        models.append(train(Shop.at(tmp_path / name), "logistic"))
    assert models[0].id == models[1].id
    assert models[0].training["months"]["test"][-1] == "2025-07"


def test_the_published_pipeline_loads_with_scikit_learn_alone(shop, simulated):
    ingest_frame(shop, simulated)
    train(shop, force=True, gaps=Gaps("row", 0.2, "indicator"))
    check = (
        "import joblib, sys; joblib.load(sys.argv[1]); "
        "assert not {'failsoft', 'failsoft_offline', 'feast', 'dill'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", check, shop.workspace.model_dir / PIPELINE], check=True)


def test_a_model_below_the_baseline_needs_force(shop):
    # Customers buy every other month until October, and from then on the recent ones keep buying.
    months = pd.date_range("2024-01-10", periods=12, freq=pd.DateOffset(months=1))
    lines = [
        (str(customer), time, str(month), 10.0)
        for month, time in enumerate(months)
        for customer in range(40)
        if (min(month, 8) + customer) % 2
    ]
    lines = pd.DataFrame(lines, columns=["customer", "time", "order", "amount"])
    ingest_frame(shop, lines)
    with pytest.raises(ModelError, match="--force"):
        train(shop)
    assert not shop.workspace.model_dir.exists()
    assert train(shop, force=True).id == load_model(shop.workspace.model_dir).manifest.id


def test_a_model_that_is_no_better_than_chance_needs_force(shop):
    # Everyone buys on random days at the same rate, so the past says nothing about the future.
    random = np.random.default_rng(1)
    days = pd.to_timedelta(random.uniform(0, 365, 1500), unit="D").round("s")
    lines = {"customer": random.integers(300, size=1500).astype(str), "amount": 10.0}
    lines |= {"time": pd.Timestamp("2024-01-01") + days, "order": np.arange(1500).astype(str)}
    ingest_frame(shop, pd.DataFrame(lines))
    with pytest.raises(ModelError, match=r"chance alone reaches 0\.5.*--force"):
        train(shop, "logistic")
    assert not shop.workspace.model_dir.exists()
    held_out = train(shop, "logistic", force=True).held_out
    assert held_out["ap"] > held_out["baseline_ap"]
    assert held_out["roc_auc"] > 0.5


def test_a_shop_where_nobody_returns_is_told_so(shop, simulated):
    ingest_frame(shop, simulated.assign(customer=simulated["order"]))
    with pytest.raises(ModelError, match="bought again 0 times"):
        train(shop)


def test_a_large_shop_learns_from_whole_histories_of_a_sample(shop, simulated, rows):
    ingest_frame(shop, simulated)
    sample = load_history(shop, most_rows=3000)
    assert sample.rows[KEY].nunique() == pytest.approx(sample.share * 300, rel=0.2)
    same = rows[rows[KEY].isin(sample.rows[KEY])]
    assert np.array_equal(sample.rows[list(FEATURES)], same[list(FEATURES)])
