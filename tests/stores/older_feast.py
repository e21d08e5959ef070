"""Repos that an older Feast made, applied and materialized, in an environment of its own.

It installs each version with uv, so the suite leaves it out. Run `make test-older-feast`.
"""

import json
import os
import subprocess
from contextlib import ExitStack
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from failsoft.workspace.settings import load_settings
from failsoft_offline.applications import AdoptedApplication
from failsoft_offline.doctor.checks import run_checks
from tests import databases
from tests.offline.adopt.repos import NOW, Owner, batch, scores, sources

VERSIONS = os.environ.get("FEAST_VERSIONS", "0.47 0.58").split()
IDS = pd.DataFrame({"driver_id": [1003, 1001, 1005, 1001, 1002]})
SUPPLIED = pd.DataFrame({"val_to_add": range(5), "val_to_add_2": range(5, 10)})
INPUTS = ["conv_rate", "acc_rate", "avg_daily_trips", "conv_rate_plus_val1"]
READ = """
import json, sys, feast
store = feast.FeatureStore(".")
service = store.get_feature_service("driver_activity_v2")
rows = store.get_online_features(service, json.loads(sys.argv[1]))
print(json.dumps(rows.to_dict()))
"""


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module", params=VERSIONS)
def older(request, tmp_path_factory):
    """The `bin` folder of an environment that has that Feast, on Python 3.11."""
    folder = tmp_path_factory.mktemp("feast")
    run("uv", "venv", "--no-project", "--python", "3.11", "venv", cwd=folder)
    feast = f"feast[mysql,postgres,redis]~={request.param}.0"
    run("uv", "pip", "install", "--python", "venv", feast, cwd=folder)
    run(folder / "venv/bin/feast", "init", "drivers", cwd=folder)
    return folder / "venv/bin"


@pytest.mark.parametrize("store", ["sqlite", "redis", "postgres"])
def test_its_example_repo_is_served(older, store, tmp_path):
    owner = Owner(tmp_path)
    (older.parents[1] / "drivers/feature_repo").copy(owner.repo)
    with ExitStack() as stack:
        if start := {"redis": databases.DurableRedis, "postgres": databases.PrivatePostgres}.get(
            store
        ):
            owner.configure(online_store=stack.enter_context(start()).online_store)
        run(older / "feast", "apply", cwd=owner.repo)
        period = [(NOW + timedelta(days=days)).isoformat() for days in (-30, 0)]
        run(older / "feast", "materialize", *period, cwd=owner.repo)
        request = json.dumps(IDS.join(SUPPLIED).to_dict("list"))
        answer = run(older / "python", "-c", READ, request, cwd=owner.repo)
        values = pd.DataFrame(json.loads(answer.splitlines()[-1]))[INPUTS]
        pipeline = LogisticRegression().fit(values, [0, 1, 0, 1, 1])
        before = owner.belongings()

        adopted = owner.adopt(pipeline, service="driver_activity_v2")
        with owner.serving() as client:
            results = batch(client, IDS, SUPPLIED)
        findings = run_checks(AdoptedApplication(owner.workspace, load_settings(owner.workspace)))

        assert [each for each in findings if each.verdict == "wrong"] == []
        assert [note for note in adopted.notes if "deadline_ms" not in note] == []
        assert sources(results) == {"store"}
        np.testing.assert_allclose(scores(results), pipeline.predict_proba(values)[:, 1], atol=1e-6)
        assert owner.belongings() == before
