"""The published figures of Online Retail II."""

import numpy as np
import pytest

from failsoft_offline.evaluation.metrics import average_precision, roc_auc
from failsoft_offline.shop.definitions import load_definitions
from failsoft_offline.shop.exports import ExportOptions
from failsoft_offline.shop.features import CUTOFF, FEATURES, KEY, LABEL
from failsoft_offline.shop.gaps import is_new, who_fails
from failsoft_offline.shop.ingestion import Choices, ingest
from failsoft_offline.shop.layout import Shop
from failsoft_offline.shop.models import fit_model, healthy_scores
from failsoft_offline.shop.orders import Orders
from failsoft_offline.shop.training import load_history, train
from tests.offline.shop.shops import utc


@pytest.fixture(scope="module")
def retail(shared_data, tmp_path_factory):
    shop = Shop.at(tmp_path_factory.mktemp("retail"))
    ingest(shop, shared_data / "online_retail_ii.parquet", ExportOptions(), Choices())
    return shop


@pytest.fixture(scope="module")
def history(retail):
    return load_history(retail)


def test_counts(retail, history):
    summary = Orders(retail.orders_file).summary
    assert (summary.lines, summary.customers, retail.as_of) == (809_561, 5942, utc("2011-12-10"))
    early, middle, late = map(history.at, vars(history.split).values())
    assert (len(early), len(middle), len(late)) == (44_521, 14_673, 26_851)
    assert (round(early[LABEL].mean(), 3), round(late[LABEL].mean(), 3)) == (0.234, 0.197)
    assert (is_new(late).sum(), who_fails(late, "row", 0.2, seed=0).sum()) == (716, 5228)


@pytest.mark.parametrize(
    ("customer", "cutoff", "expected"),
    [
        ("12349", "2011-07-01", [245.6507, 3, 2646.99, 0.046729, 573.4660, 90, 0]),
        ("12498", "2011-11-01", [18.6042, 1, 247.25, 0, 18.6042, 13, 1]),
    ],
)
def test_two_customers(history, customer, cutoff, expected):
    row = history.at([utc(cutoff)]).set_index(KEY).loc[customer, [*FEATURES, LABEL]]
    assert row.astype(float).tolist() == pytest.approx(expected, abs=5e-5)


def test_boosting_over_twenty_seeds(history):
    early, late = history.at(history.split.train), history.at(history.split.test)
    schema = load_definitions().schema
    figures = []
    for seed in range(20):
        scores = healthy_scores(fit_model(early, schema, seed=seed, reduced=False), late)
        figures.append([f(late[LABEL], scores, late[CUTOFF]) for f in (average_precision, roc_auc)])
    assert np.mean(figures, axis=0) == pytest.approx([0.5452, 0.797], abs=0.002)


def test_train_reports_the_logistic_model_and_the_baseline(retail):
    manifest = train(retail, "logistic")
    assert manifest.held_out["ap"] == pytest.approx(0.5349, abs=0.002)
    assert manifest.held_out["baseline_ap"] == pytest.approx(0.380, abs=0.001)
    assert manifest.training["rows"] == 44_521 + 14_673 + 26_851
    assert all(limit > 180 * 86_400 for limit in manifest.max_lags.values())
