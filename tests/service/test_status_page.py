"""The status page in Chromium, on models that are nothing like the shop's."""

from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline

from failsoft.core.fills import column_statistics
from failsoft.core.schema import Feature, Key, Schema, View
from failsoft.model.manifest import Manifest, Model
from failsoft.model.repository import publish
from failsoft.workspace.paths import Facts, Workspace
from tests.browser import chromium, opened
from tests.service.site import TOKEN, Site, redis_store

HTML = "<img src=x onerror=alert(1)>"
ODD = Schema(
    keys=(Key("shop", "int64"), Key("user", "string")),
    views=(View(HTML, ("shop", "user"), (Feature("<b>spend</b>"),)),),
    request_inputs=(Feature("amount"), Feature("is_gift", "bool")),
    inputs=("<b>spend</b>", "amount", "is_gift"),
)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def odd_site(root, redis_server, estimator, labels):
    """Its store is empty, so every lookup is `not_found`."""
    rows = pd.DataFrame(np.random.default_rng(0).random((60, 3)), columns=ODD.inputs)
    rows["is_gift"] = rows["is_gift"] > 0.5
    manifest = Manifest(
        schema=ODD, auto=("median",), statistics=column_statistics(rows, ODD.columns)
    )
    site = Site(Workspace(root), None)
    site.workspace.record(Facts(kind="adopted"))
    pipeline = make_pipeline(estimator).fit(rows, labels(rows["amount"]))
    publish(site.workspace.model_dir, Model(manifest, pipeline))
    site.configure(redis_store(redis_server))
    return site


@pytest.mark.parametrize(
    ("estimator", "labels", "shown"),
    [
        (LinearRegression(), lambda amount: 1000 * amount, "2,500"),
        (LogisticRegression(), lambda amount: pd.qcut(amount, 3, ["a", "b", HTML]), f"{HTML}: 0."),
    ],
)
def test_any_schema_works_and_html_shows_as_text(
    browser, tmp_path, redis_server, estimator, labels, shown
):
    site = odd_site(tmp_path, redis_server, estimator, labels)
    with site.serving_chaos() as client, opened(browser, client.base_url) as page:
        page.get_by_label("Admin token").fill(TOKEN)
        page.keyboard.press("Enter")
        page.locator("#view").select_option(HTML)
        page.get_by_role("button", name="Inject").click()
        expect(page.locator("#faults")).to_contain_text(f"timeout on {HTML} for 30% of ids")
        page.get_by_role("button", name="Clear all").click()

        body = {"shop": 1, "user": HTML, "features": {"amount": 1, "is_gift": True}}
        client.post("/v1/score", json=body).raise_for_status()
        expect(page.locator("#sentence")).to_contain_text(f"of {HTML}")
        expect(page.locator("#views h3")).to_contain_text(HTML)
        expect(page.locator("#facts")).to_contain_text("ago\ncompiled")

        for label, value in {"shop": HTML, "user": HTML, "amount": "2.5"}.items():
            page.get_by_label(label, exact=True).fill(value)
        page.keyboard.press("Enter")
        expect(page.locator("#try-error")).to_contain_text(f"'{HTML}' is not one")
        page.get_by_label("shop").fill("9007199254740993")
        page.keyboard.press("Enter")
        expect(page.locator("#seen-title")).to_contain_text(f"9007199254740993, {HTML}")
        expect(page.locator("#scores button").first).to_contain_text(shown)
        expect(page.locator("#seen tbody tr").first).to_contain_text("<b>spend</b>")
        expect(page.locator("#seen tr", has_text="amount")).to_contain_text("2.5request")
        expect(page.locator("#scores tr", has_text="reject")).to_contain_text("no score")
        expect(page.locator("main img")).to_have_count(0)


def test_on_a_phone_by_keyboard_with_a_key_until_the_service_goes(browser, site):
    site.workspace.settings_file.write_text(
        '[policies.careful]\nnot_found = ["reject"]\nviews.orders.steps = ["stale", "zero"]\n'
    )
    phone = {"viewport": {"width": 360, "height": 740}, "color_scheme": "dark"}
    with ExitStack() as service:
        client = service.enter_context(site.serving(api_key="the-key"))
        with opened(browser, client.base_url, **phone) as page:
            for key, answer in {"wrong": "refused that key", "the-key": "Ready"}.items():
                expect(page.get_by_label("API key")).to_be_focused()
                page.keyboard.type(f"{key}\n")
                expect(page.locator("#sentence")).to_contain_text(answer)
            expect(page.locator("#chaos")).to_contain_text("Chaos is off", use_inner_text=True)
            expect(page.locator("#policies")).to_contain_text("orders: stale → zero")

            page.keyboard.press("Tab")
            page.keyboard.press("ArrowLeft")
            expect(page.get_by_label("24 hours")).to_be_checked()
            page.keyboard.press("Tab")
            page.keyboard.type("7\n")
            expect(page.locator("#seen-note")).to_contain_text("As it is now, under auto")
            for key in ("Tab", "Tab", "Tab", "Enter"):
                page.keyboard.press(key)
            expect(page.locator("#seen-note")).to_contain_text("If visits timed out, under auto")
            assert page.evaluate("() => document.documentElement.scrollWidth") == 360
            assert "the-key" not in "".join([page.content(), *page.requested])

            service.close()
            expect(page.locator("#level")).to_have_text("No contact")
