"""Rows that make a pipeline raise or block."""

import io
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from failsoft.model.repository import rollback
from failsoft.workspace.forgotten import Forgotten
from tests.offline.adopt.repos import (
    IDS,
    INPUTS,
    TRAINING,
    USERS,
    batch,
    plain_pipeline,
    scores,
    sources,
)
from tests.running import eventually, failsoft

BLOCKS, LOOPS, EXITS = -7.0, -8.0, -9.0
is_released = threading.Event()
blocks_on_all = threading.Event()


def blocking(rows):
    while (rows["spend"] == LOOPS).any():
        pass
    if (rows["spend"] == EXITS).any():
        raise SystemExit(1)
    if (rows["spend"] == BLOCKS).any() or blocks_on_all.is_set():
        is_released.wait()
    return rows


@pytest.fixture
def blocking_pipeline(owner):
    is_released.clear()
    step = FunctionTransformer(blocking).fit(USERS[INPUTS])
    yield make_pipeline(step, plain_pipeline())
    blocks_on_all.clear()
    is_released.set()


def expected(pipeline, rows=USERS):
    return pipeline.predict_proba(rows[INPUTS])[:, 1]


def one(client, user_id, **features):
    return client.post("/v1/score", json={"user_id": user_id, "features": features})


def test_a_pipeline_that_exits_fails_only_its_row(owner, blocking_pipeline):
    owner.adopt(blocking_pipeline)
    with owner.serving() as client:
        assert "SystemExit" in one(client, 1, spend=EXITS).json()["detail"]
        assert one(client, 1).json()["score"] == pytest.approx(expected(blocking_pipeline)[0])


def test_every_good_row_of_a_large_batch_is_scored_while_others_are_answered(owner):
    pipeline = plain_pipeline()
    owner.adopt(pipeline)
    rows = pd.concat([USERS] * 160, ignore_index=True)
    bad = np.random.default_rng(0).permutation(len(rows)) < 100
    plans = pd.DataFrame({"plan": rows["plan"].mask(bad, "gold")})
    with owner.serving() as client, ThreadPoolExecutor(1) as thread:
        large = thread.submit(batch, client, rows[["user_id"]], plans)
        answered_meanwhile = 0
        while not large.done():
            assert one(client, 1).json()["score"] == pytest.approx(expected(pipeline)[0])
            answered_meanwhile += 1
    results = np.array(large.result())
    assert ["gold" in result.get("error", "") for result in results] == bad.tolist()
    assert scores(results[~bad]) == pytest.approx(expected(pipeline, rows[~bad]))
    assert answered_meanwhile > 100


def test_requests_that_share_a_batch_with_a_bad_one_get_their_own_answers(owner):
    pipeline = plain_pipeline()
    owner.adopt(pipeline)
    plans = [f"secret-{row}" if row % 7 == 0 else plan for row, plan in enumerate(USERS["plan"])]
    with owner.serving() as client, ThreadPoolExecutor(30) as threads:
        answers = threads.map(lambda row: one(client, row + 1, plan=plans[row]), range(len(plans)))
        for plan, answer, score in zip(plans, answers, expected(pipeline), strict=True):
            if plan.startswith("secret"):
                assert (answer.status_code, f"['{plan}']" in answer.text) == (422, True)
            else:
                assert answer.json()["score"] == pytest.approx(score)
        assert "failsoft_model_errors_total 9.0" in client.get("/metrics").text


def test_score_ranks_only_rows_with_a_score_and_counts_the_others(owner):
    known = USERS["plan"] != "pro"
    pipeline = plain_pipeline(rows=TRAINING[known])
    owner.adopt(pipeline, TRAINING[known])
    done = failsoft("score", "--dir", owner.workspace.root, "--top", "100%")
    ranking = pd.read_csv(io.StringIO(done.stdout))
    assert list(ranking["score"]) == pytest.approx(sorted(expected(pipeline, USERS[known]))[::-1])
    assert f"{(~known).sum()} of 60 rows got no score" in done.stderr
    assert "unknown categories ['pro']" in done.stderr


@pytest.mark.parametrize("spend", [BLOCKS, LOOPS])
def test_a_row_that_never_returns_fails_alone(owner, blocking_pipeline, caplog, spend):
    owner.adopt(blocking_pipeline)
    spends = USERS[["spend"]].copy()
    spends.loc[5, "spend"] = spend
    with owner.serving(model_timeout_ms=1000) as client:
        results = batch(client, IDS, spends)
        assert "model_timeout_ms" in results.pop(5)["error"]
        assert scores(results) == pytest.approx(np.delete(expected(blocking_pipeline), 5))
        assert one(client, 1, spend=spend).status_code == 422
        assert one(client, 1).status_code == 200
        if spend == BLOCKS:
            assert "still running" in client.get("/readyz").json()["degraded"][0]
            is_released.set()
        eventually(lambda: not client.get("/readyz").json()["degraded"])
    assert "model_timed_out" in caplog.text


def test_a_model_that_hangs_on_every_row_can_be_rolled_back(owner, blocking_pipeline):
    first = owner.adopt(plain_pipeline()).manifest.id
    owner.adopt(blocking_pipeline)
    with owner.serving(model_timeout_ms=1000) as client:
        blocks_on_all.set()
        results = batch(client, pd.concat([IDS] * 50))
        assert all("model_timeout_ms" in result["error"] for result in results)
        assert one(client, 1).status_code == 503
        rollback(owner.workspace.model_dir)
        eventually(lambda: one(client, 1).json().get("model") == first)


def test_many_blocking_rows_leave_every_good_row_its_score(owner, blocking_pipeline):
    owner.adopt(blocking_pipeline)
    blocks = USERS.index < 22
    with owner.serving(model_timeout_ms=500) as client:
        results = np.array(batch(client, IDS, USERS[["spend"]].mask(blocks[:, None], BLOCKS)))
    assert ["error" in result for result in results] == blocks.tolist()


def test_an_id_that_is_forgotten_while_the_model_hangs_stays_forgotten(owner, blocking_pipeline):
    owner.adopt(blocking_pipeline, TRAINING)
    forgotten = Forgotten.of(owner.workspace)
    forgotten.add("user_id", [1])
    with owner.serving(model_timeout_ms=500, chaos=True, admin_token="token") as client:
        client.headers["Authorization"] = "Bearer token"
        blocks_on_all.set()
        forgotten.save(owner.workspace)
        outage = [{"kind": "error"}]
        eventually(lambda: sources(batch(client, IDS[:1], faults=outage)) == {"fill"})


def test_a_new_model_that_hangs_is_refused(owner, blocking_pipeline):
    owner.adopt(blocking_pipeline)
    current = owner.adopt(plain_pipeline()).manifest.id
    with owner.serving(model_timeout_ms=1000) as client:
        blocks_on_all.set()
        rollback(owner.workspace.model_dir)
        refused = eventually(lambda: client.get("/readyz").json()["refused"])
        assert "model_timeout_ms" in refused["model"]
        assert one(client, 1).json()["model"] == current


def test_a_constant_that_blocks_does_not_stop_the_event_loop(owner, blocking_pipeline):
    owner.adopt(blocking_pipeline)
    constants = {"spend": BLOCKS, "visits": 1, "plan": "free"}
    with owner.serving(model_timeout_ms=1000) as client:
        policy = {"steps": ["constant"], "constants": constants}
        known, unknown = batch(client, pd.DataFrame({"user_id": [1, 999]}), policy=policy)
    assert known["score"] == pytest.approx(expected(blocking_pipeline)[0])
    assert "model_timeout_ms" in unknown["error"]
