import json
import os
import re
import signal
import subprocess

import joblib
import psutil
import pytest

from failsoft.errors import WorkspaceError
from failsoft.workspace.paths import Facts, Workspace
from failsoft_offline.shop.demo import demo_at
from failsoft_offline.shop.features import FEATURES
from failsoft_offline.shop.layout import Shop
from tests.offline.commands import forget
from tests.offline.shop.shops import features_of, files_of, online, redis_contents
from tests.running import COMMAND, eventually, running


def served(demo, ids):
    body = {"customer_id": list(ids), "explain": True}
    return demo.client.post("/v1/score/batch", json=body).json()["results"]


def test_the_printed_requests_work_and_nothing_is_left_running(tmp_path):
    with running("demo", "--dir", tmp_path) as demo:
        assert "simulated" in demo.output()
        assert "a private Redis" in demo.output()
        score, outage, empties = re.findall(r"^  (curl .*)", demo.output(), re.MULTILINE)
        healthy, _, degraded, counts = (
            json.loads(
                subprocess.check_output(line, shell=True, env=os.environ | {"no_proxy": "*"})
            )
            for line in (score, outage, score, empties)
        )
        assert (healthy["customer_id"], healthy["degraded"]) == ("12349", False)
        assert (degraded["score"], degraded["degraded"]) == (healthy["score"], True)
        assert "hours" in counts
        with pytest.raises(WorkspaceError, match="A demo is running"), demo_at(tmp_path, None):
            pass
        children = psutil.Process(demo.process.pid).children()
        assert "redis-server" in [child.name() for child in children]
    assert demo.process.returncode == 0
    assert not any(child.is_running() for child in children)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_demo_that_is_stopped_early_leaves_no_redis(tmp_path, stop):
    with subprocess.Popen([*COMMAND, "demo", "--dir", tmp_path, "--port", "0"]) as process:
        eventually((tmp_path / "workspace.json").exists, seconds=120)
        children = {child: child.name() for child in psutil.Process(process.pid).children()}
        process.send_signal(stop)
    assert "redis-server" in children.values()
    eventually(lambda: all(map(has_ended, children)))


def has_ended(process):
    """An orphan stays a zombie in a container whose first process collects none."""
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_the_real_shop_is_served_as_feast_and_the_pipeline_have_it(shared_data, tmp_path):
    orders = shared_data / "online_retail_ii.parquet"
    with running("demo", "--dir", tmp_path, "--orders", orders) as demo:
        shop = Shop.at(tmp_path)
        stored = online(shop, features_of(shop).index)
        results = served(demo, stored.index)
    assert len(results) == 5942
    assert not any(result["degraded"] for result in results)
    assert [result["features"] for result in results] == stored[list(FEATURES)].to_dict("records")
    scores = joblib.load(tmp_path / "model" / "pipeline.joblib").predict_proba(stored)[:, 1]
    assert [result["score"] for result in results] == pytest.approx(scores, abs=1e-9)


def test_a_running_service_stops_serving_a_forgotten_customer(tmp_path, redis_server):
    with running("demo", "--dir", tmp_path, "--redis", redis_server.url) as demo:
        assert all(b"failsoft_demo_" in key for key in redis_contents(redis_server))
        shop = Shop.at(tmp_path)
        forget(shop.workspace, shop.settings, ["12349"])

        def is_gone():
            views = served(demo, ["12349"])[0]["views"].values()
            return all(view == {"lookup": "not_found", "source": "fill"} for view in views)

        eventually(is_gone, seconds=10)
        assert not served(demo, ["12350"])[0]["degraded"]


def test_without_redis_it_uses_sqlite_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with demo_at(tmp_path, None) as demo:
        assert demo.online_store["type"] == "sqlite"
        assert demo.store_description.startswith("SQLite")


def test_it_refuses_a_workspace_that_it_did_not_make(tmp_path):
    Workspace(tmp_path).record(Facts(kind="shop"))
    before = files_of(tmp_path)
    with pytest.raises(WorkspaceError, match="did not make"), demo_at(tmp_path, None):
        pass
    assert files_of(tmp_path) == before
