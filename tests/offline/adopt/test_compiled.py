"""Whether a model is compiled, as users see it, and the rows that compiled code leaves."""

import subprocess
import sys
import threading

import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from failsoft.model import runner
from failsoft.model.predictor import Predictor
from failsoft_cli.commands.adopt import _print_adopted
from tests.offline.adopt.repos import IDS, INPUTS, TRAINING, USERS, batch, plain_pipeline, scores
from tests.offline.commands import run_checks

OBSTACLE = (
    "FunctionTransformer calls the function unchanged. "
    "Only the end of the pipeline is compiled: ColumnTransformer, LogisticRegression."
)


def unchanged(rows):
    return rows


def model_findings(owner):
    return [(it.verdict, it.text) for it in run_checks(owner.workspace) if it.subject == "model"]


def test_a_compiled_model_says_so_and_fails_the_rows_that_its_pipeline_fails(owner, capsys):
    pipeline = plain_pipeline()
    adopted = owner.adopt(pipeline, TRAINING)
    assert adopted.reduced_models
    _print_adopted(adopted)
    assert ["Compiled", "yes"] in map(str.split, capsys.readouterr().out.splitlines())
    ((_, finding),) = model_findings(owner)
    assert finding.endswith("It is compiled.")
    with owner.serving() as client:
        health = client.get("/readyz").json()
        assert (health["compiled"], health["not_compiled_because"]) == (True, None)
        assert 'failsoft_model_compiled{obstacle=""} 1.0' in client.get("/metrics").text
        good, bad = batch(client, IDS[:2], pd.DataFrame({"plan": [USERS["plan"][0], "gold"]}))
    assert good["score"] == pytest.approx(pipeline.predict_proba(USERS[INPUTS])[0, 1], abs=1e-9)
    assert "Found unknown categories ['gold']" in bad["error"]


def test_the_step_that_prevents_compiling_is_named_everywhere(owner, capsys, caplog):
    pipeline = make_pipeline(FunctionTransformer(unchanged).fit(USERS[INPUTS]), plain_pipeline())
    _print_adopted(owner.adopt(pipeline))
    assert f"Compiled no. {OBSTACLE}" in " ".join(capsys.readouterr().out.split())
    assert model_findings(owner)[1] == ("note", f"It is not compiled, so it is slower. {OBSTACLE}")
    with owner.serving() as client:
        health = client.get("/readyz").json()
        assert (health["compiled"], health["not_compiled_because"]) == (False, OBSTACLE)
        assert f'model_compiled{{obstacle="{OBSTACLE}"}} 0.0' in client.get("/metrics").text
        expected = pipeline.predict_proba(USERS[INPUTS])[:, 1]
        assert scores(batch(client, IDS)) == pytest.approx(expected, abs=1e-9)
    events = [record.msg for record in caplog.records if record.name == "failsoft"]
    assert [it["cause"] for it in events if it["event"] == "model_not_compiled"] == [OBSTACLE]


def test_a_mismatch_on_a_row_of_the_snapshot_makes_the_model_run_as_it_is(owner, monkeypatch):
    pipeline = plain_pipeline()
    owner.adopt(pipeline)
    own, odd_spend = type(pipeline).predict_proba, USERS["spend"][7]

    def halved_for_one_user(self, rows):
        return own(self, rows) / (1 + (rows[["spend"]] == odd_spend).to_numpy())

    monkeypatch.setattr(type(pipeline), "predict_proba", halved_for_one_user)
    with owner.serving() as client:
        cause = client.get("/readyz").json()["not_compiled_because"]
        assert cause == "Compiled code would give other scores than the model."
        expected = pipeline.predict_proba(USERS[INPUTS])[:, 1]
        assert scores(batch(client, IDS)) == pytest.approx(expected, abs=1e-9)


def test_only_a_batch_that_would_take_long_leaves_the_event_loop(owner, monkeypatch):
    owner.adopt(plain_pipeline())
    monkeypatch.setattr(runner, "_MOST_STEPS_ON_LOOP", 200)
    own, threads = Predictor.predict, []

    def recorded(self, values):
        threads.append(threading.current_thread().name)
        return own(self, values)

    with owner.serving() as client:
        monkeypatch.setattr(Predictor, "predict", recorded)
        small = batch(client, IDS[:2])
        assert threads == []
        assert scores(batch(client, IDS))[:2] == pytest.approx(scores(small))
    assert threads == ["model"]


WITHOUT_A_CACHE = """
import sys
from numba.core import caching

def refuse(self):
    raise PermissionError

caching._CacheLocator.ensure_cache_path = refuse
from failsoft.model.repository import load_model
from failsoft.model.runner import Runner

assert "sklearn" not in sys.modules
from pathlib import Path
print(Runner.load(load_model(Path(sys.argv[1]))).is_compiled)
print(*{"xgboost", "lightgbm", "catboost"} & sys.modules.keys())
"""


def test_it_compiles_where_no_folder_can_be_written_and_imports_no_other_library(owner):
    owner.adopt(plain_pipeline())
    command = [sys.executable, "-c", WITHOUT_A_CACHE, owner.workspace.model_dir]
    assert subprocess.run(command, capture_output=True, text=True).stdout.split() == ["True"]
