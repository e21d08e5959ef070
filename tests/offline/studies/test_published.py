"""The published figures of Online Retail II that need no search. Telco's are with its example."""

import pytest

from failsoft_offline.shop.exports import ExportOptions
from failsoft_offline.shop.feature_study.candidates import Candidate, Learner, all_but
from failsoft_offline.shop.feature_study.evaluator import Evaluator
from failsoft_offline.shop.feature_study.last_lines import RAW_COLUMNS, with_last_lines
from failsoft_offline.shop.features import CUTOFF, FEATURES
from failsoft_offline.shop.ingestion import Choices, ingest
from failsoft_offline.shop.layout import Shop
from failsoft_offline.shop.orders import Orders
from failsoft_offline.shop.training import load_history

RAW_WINNER = {"learning_rate": 0.03, "max_leaf_nodes": 7, "min_samples_leaf": 400, "max_iter": 500}
TUNED_RAW = Candidate(RAW_COLUMNS, Learner("boosting", tuple(RAW_WINNER.items())))
PUBLISHED = {
    Candidate(learner=Learner("random")): 0.1960,
    Candidate(learner=Learner("most_recent_first")): 0.380,
    Candidate(RAW_COLUMNS): 0.3929,
    TUNED_RAW: 0.3930,
    Candidate(): 0.5450,
    Candidate(learner=Learner("logistic")): 0.5349,
    Candidate(learner=Learner("logistic_on_logs")): 0.527,
    Candidate(("frequency",)): 0.476,
    Candidate(("money",)): 0.453,
    Candidate(("recency_days",)): 0.375,
    Candidate(all_but(["frequency"])): 0.507,
    Candidate((*RAW_COLUMNS, *FEATURES)): 0.548,
}


def test_online_retail(shared_data, tmp_path):
    shop = Shop.at(tmp_path)
    ingest(shop, shared_data / "online_retail_ii.parquet", ExportOptions(), Choices())
    history = load_history(shop)
    rows, split = with_last_lines(history.rows, Orders(shop.orders_file)), history.split
    evaluator = Evaluator(rows[rows[CUTOFF].isin(split.train)], rows[rows[CUTOFF].isin(split.test)])
    records = evaluator.seed_scores(dict.fromkeys(PUBLISHED, 1), "Testing")
    assert {each: it.ap for each, it in records.items()} == pytest.approx(PUBLISHED, abs=0.01)
    added = records[Candidate()] - records[TUNED_RAW]
    assert added.interval == pytest.approx((0.140, 0.163), abs=0.01)
