import shutil

import pytest

from tests.offline.adopt.repos import Owner, plain_owner


@pytest.fixture(scope="session")
def plain_repo(tmp_path_factory):
    return plain_owner(tmp_path_factory.mktemp("plain")).repo


@pytest.fixture
def owner(plain_repo, tmp_path):
    """Of a materialized repo on SQLite."""
    shutil.copytree(plain_repo, tmp_path / "repo")
    return Owner(tmp_path)
