"""A real Chromium, for the tests of the status page."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)


def chromium_path():
    names = ("chromium", "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(
        "Chromium is not on PATH"
    )


@contextmanager
def chromium():
    path = chromium_path()
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path) as ours:
        yield ours


@contextmanager
def opened(browser, url, **options):
    """The status page. It may not raise, break its own policy, or ask anyone but the service."""
    complaints, requested = [], []
    with browser.new_context(**options) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: complaints.append(error.stack))
        page.on("console", lambda line: complaints.append(line.text))
        page.on("request", lambda request: requested.append(request.url))
        page.requested = requested
        page.goto(str(url))
        yield page
    assert [each for each in complaints if not each.startswith("Failed to load resource")] == []
    assert all(each.startswith(str(url)) for each in requested)
