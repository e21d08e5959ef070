from failsoft_offline.shop.exports import ExportOptions
from failsoft_offline.shop.ingestion import Choices, ingest
from failsoft_offline.shop.layout import Shop
from loadtest import nightly


def test_the_materialize_benchmark_compares_whole_stores(tmp_path, monkeypatch):
    monkeypatch.setattr(nightly, "_ROUNDS", 1)
    _speed, *differences = nightly.compare_materialize(tmp_path, customers=3000)
    assert [check.figure for check in differences] == ["0", "0"]


def test_the_simulated_export_has_about_twenty_lines_a_customer(tmp_path):
    lines, export = nightly._export(tmp_path, customers=500)
    _, ingested = ingest(Shop.at(tmp_path / "shop"), export, ExportOptions(), Choices())
    assert (ingested.lines, ingested.customers) == (lines, 500)
    assert 15 * 500 < lines < 25 * 500
