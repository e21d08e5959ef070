import json
import shutil
import subprocess

import psutil
import pytest
from playwright.sync_api import sync_playwright

from failsoft_offline.shop.ingestion import ingest_frame
from failsoft_offline.shop.layout import Shop
from failsoft_offline.shop.simulation import simulate
from tests.running import COMMAND, eventually, failsoft


@pytest.fixture(scope="module")
def replayed(tmp_path_factory):
    """The output and the report's folder of a quick replay that was stopped and run again."""
    root = tmp_path_factory.mktemp("replayed")
    ingest_frame(Shop.at(root), simulate(400))
    arguments, out = ["replay", "--quick", "--dir", str(root)], root / "reports" / "replay"
    with subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.PIPE, text=True) as stopped:
        eventually(lambda: list(out.rglob("0.json")), seconds=300)
        children = psutil.Process(stopped.pid).children()
        stopped.terminate()
        assert "Traceback" not in stopped.communicate()[1]
    assert children
    assert not psutil.wait_procs(children, timeout=10)[1]
    return failsoft(*arguments), out


def test_a_quick_replay_resumes_prints_its_table_and_writes_its_results(replayed):
    done, out = replayed
    assert "Resuming after seed 1." in done.stderr
    assert "| total outage " in done.stdout
    results = json.loads((out / "results.json").read_text())
    assert results["recommendation"]["toml"] in done.stdout
    assert 0 < results["healthy_ap"] < 1
    fields = ("scenario", "rate", "trained", "policy", "snapshot_age_days")
    arms = {tuple(arm[name] for name in fields): arm for arm in results["arms"]}
    assert len(arms) == len(results["arms"])
    fill, auto = arms["outage", 1, "clean", "median", None], arms["outage", 1, "clean", "auto", 1]
    assert auto["ap_loss"] < fill["interval"][0] < fill["ap_loss"] < fill["interval"][1]
    assert arms["row", 0.01, "clean", "nan", None]["failed_ap_loss_interval"] is None


def test_the_report_stands_alone_and_fits_a_phone(replayed):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH")
    url, asked = (replayed[1] / "report.html").as_uri(), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 390, "height": 800})
        page.on("request", lambda request: asked.append(request.url))
        page.goto(url)
        assert "the top fifth loses" in page.inner_text("h1")
        assert page.locator("svg").count() == 5
        assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert asked == [url]
