import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def built(target, source, out):
    command = [sys.executable, "-m", "hatchling", "build", "--target", target, "-d", out / target]
    subprocess.run(command, cwd=source, check=True, capture_output=True)
    return next((out / target).iterdir())


def test_a_wheel_from_the_source_archive_has_the_files_that_are_not_code(tmp_path):
    with tarfile.open(built("sdist", ROOT, tmp_path)) as archive:
        archive.extractall(tmp_path / "source", filter="data")
    with zipfile.ZipFile(built("wheel", next((tmp_path / "source").iterdir()), tmp_path)) as wheel:
        names = set(wheel.namelist())
    assert names >= {
        "failsoft/settings.toml",
        "failsoft/http/static/index.html",
        "failsoft/http/static/uplot/LICENSE",
        "failsoft_offline/feature_repo/definitions.py",
        "failsoft_offline/feature_repo/feature_store.yaml",
        "failsoft_offline/reports/page.html",
    }
