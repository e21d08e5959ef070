"""A slice of the published experiment on Online Retail II, at its full 20 seeds."""

import pytest

from failsoft_offline.replay.choices import Choices
from failsoft_offline.shop import ingestion
from failsoft_offline.shop.exports import ExportOptions
from failsoft_offline.shop.layout import Shop
from tests.offline.replay.replays import replay


def test_a_fifth_of_rows_lost(shared_data, tmp_path):
    shop, orders = Shop.at(tmp_path / "retail"), shared_data / "online_retail_ii.parquet"
    ingestion.ingest(shop, orders, ExportOptions(), ingestion.Choices())
    choices = Choices(
        scenarios=("row",),
        rates=("0.2",),
        policies=("nan", "mean", "snapshot"),
        trained=("clean",),
        snapshot_ages=("30",),
    )
    results = replay(shop.workspace, choices, tmp_path)
    nan, mean, snapshot = results.arms
    assert results.healthy_ap == pytest.approx(0.5452, abs=0.002)
    assert (nan.ap_loss, mean.ap_loss) == pytest.approx((0.0529, 0.0682), abs=0.002)
    assert results.ceiling.ap == pytest.approx(0.4926, abs=0.002)
    assert nan.figures["failed_rows"] == 5228
    published = {"block_score": 0.157, "left": 1056, "buyers_left": 528, "failed_true_ap": 0.548}
    assert {name: nan.figures[name] for name in published} == pytest.approx(published, rel=0.05)
    assert snapshot.ap_loss <= 0.001
    assert results.recommendation.policy == "snapshot"
