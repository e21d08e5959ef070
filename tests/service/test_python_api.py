import asyncio
import math
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np
import pandas as pd
import pytest

import failsoft
from failsoft.model.repository import publish
from tests.offline.adopt.repos import INPUTS, TRAINING, USERS, plain_owner, plain_pipeline
from tests.running import eventually
from tests.service.site import NOW, ROWS, expected_scores, fitted

SETTINGS = {"as_of": NOW, "deadline_ms": 2000}
BODIES = [
    {"user_id": 1},
    {"user_id": "2", "explain": True},
    {"user_id": "nobody", "explain": True},
    {"user_id": 3, "features": {"spend": 2.5, "basket": None}, "explain": True},
    {"user_id": 4, "policy": ["reduced", "mean"], "features": {"spend": 1, "basket": 2}},
    {"user_id": "nobody", "policy": "reject"},
    {"user_id": 1.5},
    {"user_id": 1, "policy": "unknown"},
    {"user": 1},
]


def as_http(client, body):
    """The status and the JSON that the HTTP service should give."""
    try:
        answer = msgspec.to_builtins(client.score(body))
    except failsoft.FailsoftError as error:
        return error.status, str(error)
    given = {name: it for name, it in answer.items() if it not in (None, [])}
    return 200, {"user_id": body["user_id"]} | given


def over_http(http, body):
    response = http.post("/v1/score", json=body)
    return response.status_code, response.json().get("detail", response.json())


def test_it_gives_the_services_answers_healthy_and_with_redis_killed(site, redis_server):
    site.snapshot()
    ids = [*ROWS.index[:20], "nobody", 1]
    with site.serving() as http, failsoft.open(site.workspace.root, **SETTINGS) as client:
        for lookup in ("ok", "circuit_open"):
            eventually(lambda: http.score(1)["views"]["visits"]["lookup"] == lookup)  # noqa: B023
            eventually(lambda: client.score(BODIES[0]).views["visits"].lookup == lookup)  # noqa: B023
            assert [as_http(client, it) for it in BODIES] == [over_http(http, it) for it in BODIES]
            frame = client.score_batch({"user_id": ids})
            assert frame.to_dict("records") == [
                {name: result.get(name) for name in ("user_id", "score", "degraded", "error")}
                for result in http.batch(ids)
            ]
            redis_server.kill()


def test_it_writes_nothing_and_follows_the_workspace(site):
    site.snapshot()

    def files():
        return {path: path.stat().st_mtime_ns for path in site.workspace.root.rglob("*")}

    before = files()
    with failsoft.open(site.workspace.root, **SETTINGS) as client:
        assert not client.score({"user_id": 1}).degraded
        assert files() == before
        site.workspace.snapshot_file.write_bytes(b"overwritten in place")
        lost = client.score({"user_id": 1, "faults": [{"kind": "error"}]})
        assert lost.views["orders"].source == "snapshot"
        newer = publish(site.workspace.model_dir, fitted(seed=1))
        eventually(lambda: client.score({"user_id": 1}).model == newer.id)


def test_a_batch_may_be_of_any_size_and_come_from_numpy_or_pandas(shared_site):
    ids = np.random.default_rng(0).integers(0, len(ROWS), 25_001)
    spend = pd.DataFrame({"spend": np.linspace(0, 5, len(ids))})
    with failsoft.open(shared_site.workspace.root, **SETTINGS) as client:
        frame = client.score_batch({"user_id": ids, "features": spend, "explain": True})
        empty = client.score_batch({"user_id": []})
        assert list(empty) == [
            "user_id",
            "score",
            "degraded",
            "error",
        ]
        assert client.score({"user_id": np.int64(1)}) == client.score({"user_id": 1})
        for wrong, cause in [
            ({"user_id": ids[:20_000], "features": spend}, "one value per id"),
            ({"user_id": [1], "features": {"spend": [math.inf]}}, "infinite"),
            ({"user_id": [*ids, None]}, "null"),
            ({"user_id": [object()]}, "object"),
        ]:
            with pytest.raises(failsoft.RequestError, match=cause):
                client.score_batch(wrong)
    assert frame["user_id"].tolist() == ids.tolist()
    assert frame["spend"].equals(spend["spend"])
    expected = expected_scores(ROWS.iloc[ids].assign(spend=spend["spend"].to_numpy()))
    np.testing.assert_allclose(frame["score"], expected, rtol=0, atol=1e-12)


def test_single_calls_are_answered_beside_large_batches(shared_site):
    ids = {"user_id": np.resize(ROWS.index, 50_000)}
    with (
        failsoft.open(shared_site.workspace.root, **SETTINGS) as client,
        ThreadPoolExecutor(3) as threads,
    ):
        batches = [threads.submit(client.score_batch, ids) for _ in range(3)]
        while not all(each.done() for each in batches):
            assert not client.score({"user_id": 1}).degraded
    assert [len(each.result()) for each in batches] == [50_000] * 3


def test_threads_and_running_loops_share_a_client(shared_site):
    bodies = [{"user_id": each} for each in ROWS.index]

    async def in_a_notebook():
        async with failsoft.open(shared_site.workspace.root, **SETTINGS) as client:
            given_up = asyncio.Task(client.ascore(bodies[0]), eager_start=True)
            given_up.cancel()
            awaited = await asyncio.gather(*map(client.ascore, bodies))
            with ThreadPoolExecutor(8) as threads:
                assert list(threads.map(client.score, bodies)) == awaited
            assert client.score(bodies[0]) == awaited[0]
            frame = await client.ascore_batch({"user_id": ROWS.index})
        with pytest.raises(failsoft.ClosedError):
            await client.ascore(bodies[0])
        return [answer.score for answer in awaited], frame["score"].tolist()

    for scores in asyncio.run(in_a_notebook()):
        assert scores == pytest.approx(expected_scores(ROWS), abs=1e-12)


def test_an_adopted_pipeline_with_text_three_classes_and_a_bad_row(tmp_path):
    owner = plain_owner(tmp_path)
    training = TRAINING.assign(label=np.resize(["a", "b", "c"], len(TRAINING)))
    owner.adopt(pipeline := plain_pipeline(rows=training))
    with failsoft.open(owner.workspace.root, deadline_ms=5000) as client:
        plans = {"plan": [*USERS["plan"][:2], "gold"]}
        frame = client.score_batch({"user_id": [1, 2, 3], "features": plans})
        rejected = client.score_batch({"user_id": [999]})
        with pytest.raises(failsoft.RejectedError, match="not_found"):
            client.score({"user_id": 999})
    expected = pipeline.predict_proba(USERS[INPUTS][:2])
    np.testing.assert_allclose(frame[["score:a", "score:b", "score:c"]][:2], expected)
    assert frame["score"].isna().tolist() == frame["error"].notna().tolist() == [False, False, True]
    assert (rejected["score"].isna() & rejected["degraded"]).all()


def test_mistakes_raise_failsoft_errors(tmp_path, shared_site):
    with pytest.raises(failsoft.WorkspaceError):
        failsoft.open(tmp_path)
    with pytest.raises(failsoft.SettingsError, match="deadline"):
        failsoft.open(shared_site.workspace.root, deadline=1)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_gets_an_error_and_does_not_hang(shared_site):
    with failsoft.open(shared_site.workspace.root, **SETTINGS) as client:
        if not (child := os.fork()):
            try:
                client.score({"user_id": 1})
            except failsoft.ClosedError:
                os._exit(7)
            os._exit(0)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7


def test_importing_the_package_is_light_and_features_need_no_model():
    script = """
import sys, failsoft
assert "pandas" not in sys.modules
import failsoft.features.resolver
assert not [name for name in sys.modules if name.startswith(("sklearn", "failsoft.model"))]
"""
    subprocess.run([sys.executable, "-c", script], check=True)
