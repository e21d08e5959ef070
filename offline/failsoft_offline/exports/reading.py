"""From an export to a Parquet file of clean lines."""

from pathlib import Path

from failsoft_offline.exports.options import ExportOptions
from failsoft_offline.exports.report import ExportReport


def read_export(
    path: Path, options: ExportOptions, destination: Path, progress: object
) -> ExportReport:
    raise NotImplementedError
