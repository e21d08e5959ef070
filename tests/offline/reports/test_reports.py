import json
import math

from failsoft_offline.reports.formatting import number, span
from failsoft_offline.reports.page import Code, Figures, Page, Table, Text
from failsoft_offline.reports.plots import plot
from failsoft_offline.reports.writing import write_report

HOSTILE = '<script>alert("$x^$ 売上")</script>'


def test_names_stay_text_in_every_block_and_nan_is_null(tmp_path):
    blocks = [
        Text(f"`{HOSTILE}`"),
        Code(HOSTILE, HOSTILE),
        Figures([(HOSTILE, HOSTILE)]),
        Table([HOSTILE], [[HOSTILE]], HOSTILE),
        Table([HOSTILE], [[HOSTILE]], HOSTILE, folded=True),
        plot(lambda figure: figure.subplots().set_title(HOSTILE), HOSTILE),
    ]
    page = Page("failsoft replay", HOSTILE, blocks, {HOSTILE: blocks, "Empty": []})
    write_report(tmp_path, page, {"loss": math.nan, "third": 1 / 3})
    html = (tmp_path / "report.html").read_text()
    assert "<script" not in html
    assert "Empty" not in html
    assert "<code>&lt;script&gt;" in html
    assert html.count("<svg") == 2
    assert json.loads((tmp_path / "results.json").read_text()) == {"loss": None, "third": 1 / 3}


def test_a_table_prints_as_aligned_markdown():
    table = Table(["policy", "AP lost"], [["nan", number(0.05291)], ["auto", number(-1e-9)]])
    assert table.as_markdown().splitlines() == [
        "| policy   |   AP lost |",
        "|:---------|----------:|",
        "| nan      |    0.0529 |",
        "| auto     |    0.0000 |",
    ]
    assert span(None) == "undefined"
