"""What whoever is on call sees of one running demo: the page, the alerts and the dashboard."""

import json
import math
import re
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
import yaml
from playwright.sync_api import expect

from failsoft_offline.jobs.private_redis import PrivateRedis, free_port
from tests.browser import chromium, opened
from tests.running import eventually, running

ROOT = Path(__file__).parents[1]
PROMETHEUS = ROOT / "monitoring" / "prometheus"
DASHBOARD = json.loads((ROOT / "monitoring/grafana/dashboards/failsoft.json").read_text())
RULES = yaml.safe_load((PROMETHEUS / "alerts.yml").read_text())["groups"][0]["rules"]
KEY, TOKEN = "the-key", "the-token"

needs_prometheus = pytest.mark.skipif(
    not (shutil.which("prometheus") and shutil.which("promtool")),
    reason="prometheus and promtool are not on PATH",
)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    env = {"FAILSOFT_API_KEY": KEY, "FAILSOFT_ADMIN_TOKEN": TOKEN, "FAILSOFT_DEADLINE_MS": "500"}
    with (
        PrivateRedis() as redis,
        running("demo", "--dir", folder, "--redis", redis.url, "--traffic", env=env) as served,
    ):
        served.client.headers["Authorization"] = f"Bearer {KEY}"
        yield SimpleNamespace(url=served.url, client=served.client, redis=redis.process)


def test_the_page_shows_a_fault_and_a_paused_redis_and_recovers_from_both(demo):
    with chromium() as browser, opened(browser, demo.url) as page:
        level, sentence = page.locator("#level"), page.locator("#sentence")
        activity, history = (page.locator("#views article").nth(at) for at in (0, 1))
        breaker = page.locator("#facts > div", has_text="Breaker")

        def count(view, label):
            return view.locator("li", has_text=label).locator("b")

        page.get_by_label("API key").fill(KEY)
        page.keyboard.press("Enter")
        expect(level).to_have_text("Healthy")
        expect(count(history, "snapshot")).to_have_count(0)
        page.get_by_label("Admin token").fill(KEY)
        page.keyboard.press("Enter")
        expect(page.locator("#chaos-error")).to_have_text("That is not the admin token.")
        page.get_by_label("Admin token").fill(TOKEN)
        page.keyboard.press("Enter")

        page.locator("#view").select_option("customer_history")
        page.get_by_label("Rate").fill("50")
        page.get_by_role("button", name="Inject").click()
        expect(page.locator("#faults")).to_contain_text(re.compile(r"50% of ids · 0:\d\d left"))
        expect(sentence).to_contain_text("customer_history time out (injected); the snapshot")
        injected = count(history, "timeout, injected")
        before = int(injected.inner_text())
        eventually(lambda: int(injected.inner_text()) > before)
        expect(count(history, "snapshot")).to_be_visible()
        expect(count(activity, "snapshot")).to_have_count(0)
        page.get_by_role("button", name="Clear all").click()
        expect(page.locator("#faults li")).to_have_count(0)
        expect(level).to_have_text("Healthy")

        demo.redis.send_signal(signal.SIGSTOP)
        try:
            expect(breaker).to_contain_text("Open")
            expect(sentence).to_contain_text("breaker is open; the snapshot stands in")
            real = count(activity, "circuit_open")
            before = int(real.inner_text())
            eventually(lambda: int(real.inner_text()) > before)
            expect(count(activity, "snapshot")).to_be_visible()
            expect(activity).not_to_contain_text("injected")
        finally:
            demo.redis.send_signal(signal.SIGCONT)
        expect(breaker).to_contain_text("Closed")
        expect(level).to_have_text("Healthy")
        assert TOKEN not in "".join([page.content(), *page.requested])


@contextmanager
def prometheus(folder, url):
    """With the shipped configuration, but for the target, the key's file and a quicker pace."""
    config = (PROMETHEUS / "prometheus.yml").read_text()
    for shipped, ours in {
        "failsoft:8000": url.removeprefix("http://"),
        "/tmp/api-key": "api-key",
        "15s": "500ms",
    }.items():
        config = config.replace(shipped, ours)
    (folder / "prometheus.yml").write_text(config)
    (folder / "api-key").write_text(f"{KEY}\n")
    shutil.copy(PROMETHEUS / "alerts.yml", folder)
    address = f"127.0.0.1:{free_port()}"
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--log.level=error"]
    command = ["prometheus", *flags, f"--web.listen-address={address}"]
    with (
        subprocess.Popen(command, cwd=folder) as process,
        httpx.Client(base_url=f"http://{address}/api/v1") as client,
    ):
        try:
            yield client
        finally:
            process.terminate()


@needs_prometheus
def test_every_query_of_the_dashboard_and_the_alerts_finds_data(demo, tmp_path):
    queries = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
    queries += [
        selector
        for rule in RULES
        for selector in re.findall(r"\bfailsoft_\w+(?:\{.*?\})?", rule["expr"])
    ]
    with prometheus(tmp_path, demo.url) as client:

        def finds_data(query):
            query = query.replace("$job", "failsoft").replace("$__rate_interval", "1m")
            with suppress(httpx.TransportError):
                answer = client.get("/query", params={"query": query})
                assert answer.status_code in (200, 503), answer.text
                found = answer.json()["data"]["result"] if answer.is_success else []
                return found and all(math.isfinite(float(each["value"][1])) for each in found)

        for query in queries:
            eventually(lambda query=query: finds_data(query), seconds=60)


@needs_prometheus
def test_each_alert_fires_and_stays_quiet():
    subprocess.run(["promtool", "test", "rules", "alerts.test.yml"], cwd=PROMETHEUS, check=True)
    tests = yaml.safe_load((PROMETHEUS / "alerts.test.yml").read_text())["tests"]
    cases = [case for test in tests for case in test["alert_rule_test"]]
    assert {(case["alertname"], bool(case["exp_alerts"])) for case in cases} == {
        (rule["alert"], fires) for rule in RULES for fires in (True, False)
    }


def test_each_alert_links_to_a_section_that_exists():
    for rule in RULES:
        page, _, anchor = rule["annotations"]["runbook_url"].partition("#")
        headings = re.findall(r"^## (.*)", (ROOT / page).read_text(), re.MULTILINE)
        assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_the_docs_list_every_metric_and_alert(demo):
    metrics = re.findall(r"^# TYPE (\w+)", demo.client.get("/metrics").text, re.MULTILINE)
    listed = re.findall(r"^\| `([Ff]ailsoft\w+)`", (ROOT / "docs/monitoring.md").read_text(), re.M)
    assert set(listed) == {*metrics, *(rule["alert"] for rule in RULES)}
