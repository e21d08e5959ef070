from collections import Counter
from dataclasses import dataclass
from textwrap import dedent

import pyarrow.parquet as pq
import pytest

from failsoft_offline.shop.exports import ExportOptions, ExportReport, read_export


@dataclass
class Result:
    lines: list[dict]
    report: ExportReport

    def column(self, name):
        return [line[name] for line in self.lines if not line["cancelled"]]

    @property
    def times(self):
        return [str(time) for time in self.column("time")]

    @property
    def money(self):
        sums = Counter()
        for customer, amount in zip(self.column("customer"), self.column("amount"), strict=True):
            sums[customer] += amount
        return {customer: round(amount, 6) for customer, amount in sums.items()}


@pytest.fixture
def read(tmp_path):
    """Read text, bytes or a path. `after` is the result of the shop's previous file."""

    def read(export, after=None, **options):
        if isinstance(export, str):
            export = dedent(export).lstrip("\n").encode()
        if isinstance(export, bytes):
            (tmp_path / "orders.csv").write_bytes(export)
            export = tmp_path / "orders.csv"
        given = ExportOptions(**options).remembering(after and after.report.to_remember)
        destination = tmp_path / "out" / "lines.parquet"
        report = read_export(export, given, destination)
        return Result(pq.read_table(destination).to_pylist(), report)

    return read
