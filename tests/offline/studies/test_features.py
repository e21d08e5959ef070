import json
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier

from failsoft_offline.reports.writing import write_report
from failsoft_offline.shop.feature_study import candidates
from failsoft_offline.shop.feature_study.candidates import Candidate, Learner
from failsoft_offline.shop.feature_study.last_lines import with_last_lines
from failsoft_offline.shop.feature_study.report import page_of
from failsoft_offline.shop.feature_study.study import Effort, study_features
from failsoft_offline.shop.features import CUTOFF, FEATURES, KEY, LABEL
from failsoft_offline.shop.ingestion import ingest_frame
from failsoft_offline.shop.layout import Shop
from failsoft_offline.shop.orders import Orders
from failsoft_offline.shop.simulation import simulate
from failsoft_offline.shop.splits import Split
from failsoft_offline.shop.training import load_history
from failsoft_offline.studies.errors import StudyError

LINES = simulate(200).drop(columns="country")
VIEWS = {"<b>when</b>": ("recency_days", "tenure_days"), "all": FEATURES}
GRID = [
    *(Learner("boosting", (("max_leaf_nodes", leaves),)) for leaves in (2, 7, 31)),
    Learner("forest", (("n_estimators", 5),)),
]


@pytest.fixture(scope="module", autouse=True)
def few_trees():
    with pytest.MonkeyPatch.context() as patch:
        small = partial(HistGradientBoostingClassifier, max_iter=3)
        patch.setattr(candidates, "HistGradientBoostingClassifier", small)
        yield


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    shop = Shop.at(tmp_path_factory.mktemp("shop"))
    ingest_frame(shop, LINES)
    return shop


@pytest.fixture(scope="module")
def history(shop):
    return load_history(shop)


@pytest.fixture(scope="module")
def study(shop):
    effort = Effort(GRID, seeds=2, part_seeds=1, most_rows=10**6)
    return lambda history: study_features(history, Orders(shop.orders_file), VIEWS, effort)


@pytest.fixture(scope="module")
def results(study, history):
    return study(history)


def relabelled(history, cutoffs, labels):
    rows = history.rows
    changed = rows[LABEL].mask(rows[CUTOFF].isin(cutoffs), labels)
    return replace(history, rows=rows.assign(**{LABEL: changed}))


def test_the_test_months_labels_change_no_choice(study, history, results):
    flipped = study(relabelled(history, history.split.test, ~history.rows[LABEL]))
    assert flipped.test_ap["logistic"] != pytest.approx(results.test_ap["logistic"], abs=0.1)
    assert (flipped.tuning, flipped.splits) == (results.tuning, results.splits)


def test_the_validation_months_labels_do(study, history, results):
    flipped = study(relabelled(history, history.split.validation, ~history.rows[LABEL]))
    assert flipped.tuning["features"].winner != results.tuning["features"].winner
    assert flipped.splits[0].views != results.splits[0].views
    assert flipped.test_ap["features_default"] == results.test_ap["features_default"]


def test_februarys_labels_do_not_train_a_model_that_is_tested_on_march(study, history):
    cutoffs = history.split.cutoffs
    march = max(place for place, each in enumerate(cutoffs[:-1]) if each.month == 3)
    split = Split(cutoffs[:march], cutoffs[march : march + 1], cutoffs[march + 1 :])
    assert study(replace(history, split=split)).months["train"][-1].endswith("-01")


def test_validation_months_without_a_buyer_are_refused(study, history):
    with pytest.raises(StudyError, match="No validation month"):
        study(relabelled(history, history.split.validation, False))


def test_raw_columns_are_those_of_the_last_line_before_the_cutoff(shop, history):
    rows = with_last_lines(history.rows, Orders(shop.orders_file))
    lines = pd.read_parquet(shop.orders_file)
    for _, row in rows.sample(40, random_state=0).iterrows():
        cutoff = row[CUTOFF].tz_convert(None)
        last = lines[(lines["customer"] == row[KEY]) & (lines["time"] < cutoff)].iloc[-1]
        names = ["quantity", "price", "amount", "is_return"]
        assert row[names].tolist() == last[names].tolist()
        assert row["hours_since"] == pytest.approx((cutoff - last["time"]).total_seconds() / 3600)


def test_more_countries_than_boosting_takes_and_unseen_ones_get_scores():
    train = pd.DataFrame({"country": [*map(str, range(299)), np.nan], LABEL: [0, 1] * 150})
    rows = pd.DataFrame({"country": ["7", "Atlantis", np.nan]})
    assert np.isfinite(Candidate(("country",)).scores(train, rows, seed=0)).all()


def test_every_split_into_two_views_is_tried_once(results):
    assert len({frozenset(split.views) for split in results.splits}) == 31
    assert all(sorted(sum(it.views, ())) == sorted(FEATURES) for it in results.splits)
    assert results.splits[0].validation_ap == max(it.validation_ap for it in results.splits)
    assert tuple(view.features for view in results.cheapest_views) == results.splits[0].views


def test_losing_more_costs_more(results):
    assert results.views["all"].reduced.ap > results.views["<b>when</b>"].reduced.ap
    assert results.views["all"].median.is_measurable


def test_the_example_adds_up(results):
    lines, features = results.example.lines, results.example.features
    bought = [line for line in lines if not line.is_return]
    assert features == pytest.approx(
        {
            "recency_days": lines[-1].days_before,
            "frequency": len({line.order for line in bought}),
            "money": sum(line.amount for line in lines),
            "return_share": 1 - len(bought) / len(lines),
            "tenure_days": lines[0].days_before,
            "products": len({line.product for line in bought}),
        }
    )


def test_the_report_says_what_is_lacking_and_names_nobody(results, tmp_path):
    write_report(tmp_path, page_of(results), results)
    page, saved = (tmp_path / "report.html").read_text(), (tmp_path / "results.json").read_text()
    assert "lines lack them: <code>country</code>" in page
    assert "<b>when" not in page
    assert json.loads(saved)["test_ap"] == results.test_ap
    for name in {*LINES["customer"], *LINES["order"], *LINES["product"]}:
        assert f'"{name}"' not in saved
        assert f">{name}<" not in page
