import ast
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from importlib.metadata import files, packages_distributions
from itertools import chain
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
CONFIG = tomllib.loads((ROOT / "pyproject.toml").read_text())
PACKAGES = [
    ROOT / each for each in CONFIG["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
]
EXTRAS = [own for name, own in CONFIG["project"]["optional-dependencies"].items() if name != "dev"]
REQUIREMENTS = {
    canonicalize_name(requirement.name): requirement
    for requirement in map(Requirement, chain(CONFIG["project"]["dependencies"], *EXTRAS))
}


def imported_names():
    """Yield the dotted name of everything that the wheel's code imports from a library."""
    not_libraries = {*sys.stdlib_module_names, *(package.name for package in PACKAGES)}
    for package in PACKAGES:
        for path in package.rglob("*.py", recurse_symlinks=True):
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
                    prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                    names = (prefix + alias.name for alias in node.names)
                    yield from (name for name in names if name.split(".")[0] not in not_libraries)


def distributions(names):
    providers = packages_distributions()
    found = set()
    for package, *modules in (name.split(".") for name in names):
        owners = providers[package]
        if len(owners) > 1:  # A namespace that several share, such as `google`.
            parts = (package, *modules[:1])
            owners = [
                each
                for each in owners
                if any(it.parts[: len(parts)] == parts for it in files(each))
            ] or owners
        found.update(map(canonicalize_name, owners))
    return found


def test_the_declared_dependencies_are_the_imported_ones():
    for_libraries = {"tabulate", "aiobotocore"}  # pandas and Feast import them.
    assert distributions(imported_names()) == REQUIREMENTS.keys() - for_libraries


def test_a_library_whose_private_names_are_imported_has_an_upper_bound():
    private = distributions(name for name in imported_names() if "._" in name)
    bounded = {
        name
        for name, requirement in REQUIREMENTS.items()
        if any(each.operator == "<" for each in requirement.specifier)
    }
    assert private <= bounded


def test_the_pinned_versions_meet_the_declared_ones():
    pins = map(Requirement, (ROOT / "constraints.txt").read_text().splitlines())
    versions = {pin.name: next(iter(pin.specifier)).version for pin in pins}
    assert [
        name for name, each in REQUIREMENTS.items() if versions[name] not in each.specifier
    ] == []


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
        "failsoft/workspace/settings.toml",
        "failsoft/http/static/index.html",
        "failsoft/http/static/uplot/LICENSE",
        "failsoft_offline/feature_repo/definitions.py",
        "failsoft_offline/feature_repo/feature_store.yaml",
        "failsoft_offline/reports/page.html",
    }
