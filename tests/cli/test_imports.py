"""Commands do not import the slow libraries that they do not need."""

import subprocess
import sys

from failsoft_offline.shop.simulation import simulate


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "failsoft_cli", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    modules = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "typer" in modules
    return modules


def test_help_imports_no_numeric_or_web_library():
    assert not imported_by("--help") & {"numpy", "pandas", "feast", "sklearn", "fastapi"}


def test_ingest_imports_neither_feast_nor_scikit_learn(tmp_path):
    simulate(20).to_csv(export := tmp_path / "orders.csv", index=False)
    assert not imported_by("ingest", export, "--dir", tmp_path / "shop") & {"feast", "sklearn"}
