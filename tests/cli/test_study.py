import json

import pytest

from failsoft_offline.shop.ingestion import ingest_frame
from failsoft_offline.shop.layout import Shop
from failsoft_offline.shop.simulation import simulate
from failsoft_offline.shop.training import train
from tests.running import failsoft


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    shop = Shop.at(tmp_path_factory.mktemp("shop"))
    ingest_frame(shop, simulate(60))
    return shop.workspace.root, train(shop, "logistic", force=True).held_out


def test_features_agrees_with_train(shop):
    root, held_out = shop
    printed = failsoft("study", "features", "--quick", "--dir", root).stdout
    test_ap = json.loads((root / "reports/features/results.json").read_text())["test_ap"]
    assert test_ap["logistic"] == pytest.approx(held_out["ap"])
    assert test_ap["most_recent_first"] == held_out["baseline_ap"]
    assert f"{test_ap['logistic']:.4f}" in printed
    assert "<svg" in (root / "reports/features/report.html").read_text()


def test_pipeline_with_a_grid(shop, tmp_path):
    (grid := tmp_path / "grid.toml").write_text('model__C = [0.1, 1]\nfeatures_kept = [2, "all"]')
    done = failsoft(
        "study", "pipeline", "--quick", "--dir", shop[0], "--grid", grid, "--out", tmp_path
    )
    results = json.loads((tmp_path / "results.json").read_text())
    assert len(results["search"]["candidates"]) == 4
    assert [leak["step"] for leak in results["leaks"]] == ["scale"]
    assert list(results["features_kept"]["scores"]) == [*"123456"]
    assert f"may claim AP {results['cross_validated']['mean']:.3f}" in done.stdout
    assert not done.stderr


def test_a_folder_that_is_no_workspace_is_refused(tmp_path):
    done = failsoft("study", "features", "--dir", tmp_path, check=False)
    assert done.returncode == 1
    assert "not a failsoft workspace" in done.stderr
