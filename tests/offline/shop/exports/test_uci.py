import io
import threading
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import duckdb
import pandas as pd
import pytest

from failsoft_offline.shop.exports import ExportOptions, read_export, uci
from failsoft_offline.tabular.errors import TableError

HEADERS = [
    "Invoice",
    "StockCode",
    "Description",
    "Quantity",
    "InvoiceDate",
    "Price",
    "Customer ID",
    "Country",
]
LINE = [700001, "20001A", "TIN MUG", 6, pd.Timestamp("2010-12-01 08:26"), 2.5, 10001.0, "Wales"]


@pytest.fixture(scope="module")
def archive():
    content = io.BytesIO()
    with (
        zipfile.ZipFile(content, "w") as file,
        file.open("online_retail_II.xlsx", "w") as member,
        pd.ExcelWriter(member) as writer,
    ):
        for name in ("Year 2009-2010", "Year 2010-2011"):
            pd.DataFrame([LINE], columns=HEADERS).to_excel(writer, sheet_name=name, index=False)
    return content.getvalue()


@pytest.fixture(scope="module")
def server(archive):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = {"/whole": archive, "/cut": archive[:100], "/page": b"<html>"}.get(self.path)
            self.send_response(200 if body else 302 if self.path == "/moved" else 404)
            self.send_header("Location", "/whole")
            self.send_header("Content-Length", len(archive if self.path == "/cut" else body or b""))
            self.end_headers()
            self.wfile.write(body or b"")

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{http.server_port}"
        http.shutdown()


def test_the_download_shows_progress_and_is_kept(server, archive, read, tmp_path, monkeypatch):
    steps = []

    @contextmanager
    def progress(_, total):
        yield lambda size: steps.append(size / total)

    monkeypatch.setattr(uci, "progress", progress)
    path = uci.download(tmp_path, url=f"{server}/moved")
    assert (path.read_bytes(), sum(steps)) == (archive, pytest.approx(1))
    assert uci.download(tmp_path, url=f"{server}/gone") == path

    result = read(path)
    assert (result.column("part"), result.column("order")) == ([0, 1], ["700001"] * 2)
    assert result.money == {"10001": 30}


@pytest.mark.parametrize(
    ("route", "message"), [("gone", "HTTP 404"), ("cut", "failed"), ("page", "not a whole zip")]
)
def test_a_failed_download_leaves_nothing(server, tmp_path, route, message):
    with pytest.raises(TableError, match=f"{message}.* give its path"):
        uci.download(tmp_path, url=f"{server}/{route}")
    assert not list(tmp_path.iterdir())


def test_the_real_shop_gives_the_published_counts(shared_data, tmp_path):
    lines = tmp_path / "lines.parquet"
    report = read_export(shared_data / "online_retail_ii.parquet", ExportOptions(), lines)
    assert (report.lines, report.customers) == (809_561, 5_942)
    odd = duckdb.read_parquet(str(lines)).filter("""is_return <> starts_with("order", 'C')""")
    assert odd.fetchall() == []
