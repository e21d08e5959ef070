"""Writes a report's two files. The page needs no other file, no script and no network."""

import re
from importlib.resources import files
from pathlib import Path

import msgspec
from jinja2 import Environment, StrictUndefined
from markupsafe import Markup, escape

from failsoft.files.atomic import replace_bytes
from failsoft_offline.reports.page import Page

REPORT = "report.html"
RESULTS = "results.json"


def write_report(directory: Path, page: Page, results: object) -> None:
    """`results` is anything that msgspec encodes, at full precision and with NaN as null."""
    replace_bytes(directory / RESULTS, msgspec.json.format(msgspec.json.encode(results)) + b"\n")
    replace_bytes(directory / REPORT, render(page).encode())


def render(page: Page) -> str:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"prose": _prose, "kind": lambda block: type(block).__name__}
    template = (files(__package__) / "page.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(page=page)


def _prose(text: str) -> Markup:
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))
