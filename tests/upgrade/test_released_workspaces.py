"""What the released code stored opens with today's code."""

import io
import json
import os
import subprocess
import sys
import tarfile
from contextlib import contextmanager
from pathlib import Path

import httpx
import pandas as pd
import pytest

from failsoft.workspace.paths import Workspace
from failsoft_offline.jobs.private_redis import PrivateRedis
from tests.embedded import embedded
from tests.running import failsoft

RELEASE = "21a8b03"
HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    code, made = tmp_path_factory.mktemp("released"), tmp_path_factory.mktemp("workspaces")
    archive = subprocess.run(["git", "archive", RELEASE], cwd=HERE.parents[1], capture_output=True)
    assert not archive.returncode, f"This test needs commit {RELEASE}. Run `git fetch --unshallow`."
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(code)
    paths = os.pathsep.join(str(code / part) for part in ("", "service", "offline", "cli"))
    with PrivateRedis() as redis:
        command = [sys.executable, HERE / "with_released_code.py", made, redis.url]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": paths}, check=True)
        yield made


@contextmanager
def serving(workspace):
    settings = {"chaos": True, "admin_token": "token", "deadline_ms": 20_000}
    with (
        embedded(workspace, as_of=workspace.facts().as_of, **settings) as (_, url),
        httpx.Client(base_url=url, headers={"Authorization": "Bearer token"}, timeout=60) as client,
    ):
        yield client


def check_answers(client, recorded):
    seen = set()
    for body, expected in recorded["answers"]:
        results = client.post("/v1/score/batch", json=body).json()["results"]
        for result, old in zip(results, expected["results"], strict=True):
            for view in (*result["views"].values(), *old["views"].values()):
                view.pop("age_seconds", None)  # An adopted workspace runs on the wall clock.
                view.pop("lag_seconds", None)
                seen.add(view["source"])
            assert result == old | {"score": pytest.approx(old["score"], abs=1e-12)}
    assert seen == {"store", "snapshot", "reduced", "fill"}


@pytest.mark.parametrize("name", ["shop-on-sqlite", "shop-on-redis", "adopted"])
def test_scores_counts_rollback_and_forgotten_ids_are_kept(folder, name):
    workspace = Workspace(folder / name)
    recorded = json.loads((folder / f"{name}.json").read_text())
    manifest = json.loads((workspace.root / "model" / "manifest.json").read_text())
    assert manifest["format"] == 1

    with serving(workspace) as client:
        assert client.get("/v1/empties").json() == recorded["second"]["empties"]
        check_answers(client, recorded["second"])

    assert manifest["previous"] in failsoft("rollback", "--dir", workspace.root).stdout
    if name == "adopted":
        failsoft("snapshot", "--dir", workspace.root)
    else:  # The export still has the forgotten customer's orders.
        failsoft("ingest", folder / "orders.csv", "--dir", workspace.root)
        failsoft("materialize", "--dir", workspace.root)
    with serving(workspace) as client:
        check_answers(client, recorded["first"])
    ranking = pd.read_csv(io.StringIO(failsoft("score", "--dir", workspace.root).stdout), dtype=str)
    assert len(ranking) > 50
    assert recorded["forgotten"] not in set(ranking.iloc[:, 0])
