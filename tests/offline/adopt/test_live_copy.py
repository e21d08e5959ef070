"""The live copy and the snapshot's online rows, for composite keys and several workers."""

import time
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from feast import Entity, FeatureService, ValueType
from feast.types import Float32, Float64, Int64, String
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import failsoft
from failsoft.features.snapshot import Snapshot
from failsoft.workspace.settings import load_settings
from failsoft_offline.adopt.snapshots import forget_entities, refresh_snapshot
from loadtest.harness.topologies import command
from tests.offline.adopt.repos import NOW, Owner, batch, on_redis
from tests.running import eventually, running

KEYS = ["card", "shop"]


def payments(count, seed):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "card": random.integers(-(2**62), 2**62, count),
            "shop": random.choice(["café", "b", "c" * 200], count),
            "share": random.random(count).astype(np.float32),
            "cents": random.integers(2**60, 2**61, count),
            "kind": random.choice([f"marker-{seed}-{n}" for n in range(9)], count),
        }
    )


OFFLINE, PUSHED = payments(40, seed=0), payments(6, seed=1)


@pytest.fixture
def pushed_to(tmp_path, redis_server):
    store = {"type": "redis", "connection_string": f"127.0.0.1:{redis_server.port}"}
    owner = Owner(tmp_path).configure(online_store=store, entity_key_serialization_version=3)
    card = Entity(name="card", value_type=ValueType.INT64)
    shop = Entity(name="shop", value_type=ValueType.STRING)
    types = {"share": Float32, "cents": Int64, "kind": String}
    view = owner.view("pairs", [shop, card], OFFLINE, types)
    owner.apply(card, shop, view, FeatureService(name="scoring", features=[view]))
    owner.materialize()
    steps = (
        (OneHotEncoder(handle_unknown="ignore"), ["kind"]),
        (StandardScaler(), ["share", "cents"]),
    )
    model = make_pipeline(make_column_transformer(*steps), LogisticRegression())
    owner.adopt(model.fit(OFFLINE[list(types)], OFFLINE["share"] > 0.5))
    return owner


def push(owner, rows):
    owner.feast.write_to_online_store("pairs", rows.assign(at=NOW - timedelta(seconds=1)))


def seen_by_the_model(client, rows):
    """The features of the rows that have a score, and their sources."""
    body = rows[KEYS].to_dict("list") | {"explain": True}
    results = client.post("/v1/score/batch", json=body).json()["results"]
    scored = [each for each in results if each["score"] is not None]
    return [each["features"] for each in scored], {it["views"]["pairs"]["source"] for it in scored}


def features(rows):
    return rows.drop(columns=KEYS).to_dict("records")


def test_two_workers_answer_with_a_pushed_row_after_redis_is_killed(pushed_to, redis_server):
    with running("serve", "--dir", pushed_to.workspace.root, "--workers", 2) as service:
        eventually(lambda: len(service.log("loaded")) == 2, seconds=120)
        eventually(lambda: service.client.get("/readyz").json()["live_copy"]["is_complete"])
        push(pushed_to, PUSHED)
        time.sleep(2)
        redis_server.kill()
        service.client.headers["Connection"] = "close"  # So that both workers get requests.
        for _ in range(20):
            assert seen_by_the_model(service.client, PUSHED) == (features(PUSHED), {"snapshot"})
    with pushed_to.serving() as client:
        assert seen_by_the_model(client, PUSHED) == (features(PUSHED), {"snapshot"})


def test_the_snapshot_takes_online_rows_and_forget_erases_one_of_two_keys(pushed_to, redis_server):
    workspace, settings = pushed_to.workspace, load_settings(pushed_to.workspace)
    changed = pd.concat([PUSHED, OFFLINE[:1].assign(kind="newer")], ignore_index=True)
    push(pushed_to, changed)
    with pushed_to.serving() as client:
        eventually(lambda: client.get("/readyz").json()["live_copy"]["is_complete"])
    assert refresh_snapshot(workspace, settings).rows == {"pairs": 46}
    push(pushed_to, payments(1, seed=2).assign(shop="gone"))
    with pushed_to.serving() as client:
        eventually(lambda: b"marker-2" in on_disk(workspace))
    forget_entities(workspace, settings, ["shop=gone"])
    assert (b"marker-2" in on_disk(workspace), b"marker-1" in on_disk(workspace)) == (False, True)
    assert Snapshot(workspace.snapshot_file).header.rows == {"pairs": 46}

    redis_server.kill()
    with failsoft.open(workspace.root, refresh_seconds=0) as python:
        frame = python.score_batch(changed[KEYS].to_dict("list") | {"explain": True})
        lag = python.score(OFFLINE.loc[1, KEYS].to_dict()).views["pairs"].lag_seconds
    assert frame[["share", "cents", "kind"]].to_dict("records") == features(changed)
    assert lag < 3600  # Its age is a day.


def test_forget_erases_a_row_of_two_keys_that_the_store_has_lost(pushed_to, redis_server):
    workspace = pushed_to.workspace
    push(pushed_to, payments(1, seed=2).assign(shop="gone"))
    with pushed_to.serving() as client:
        eventually(lambda: client.get("/readyz").json()["live_copy"]["is_complete"])
        command(redis_server, "FLUSHALL")
        eventually(lambda: client.get("/readyz").json()["live_copy"]["lost_rows"]["pairs"] == 41)
    forget_entities(workspace, load_settings(workspace), ["shop=gone"])
    assert (b"marker-2" in on_disk(workspace), b"marker-0" in on_disk(workspace)) == (False, True)


def test_a_corrupt_online_row_does_not_replace_the_offline_one(pushed_to):
    push(pushed_to, OFFLINE[:1].assign(share=np.float32("inf")))
    workspace = pushed_to.workspace
    assert refresh_snapshot(workspace, load_settings(workspace)).rows == {"pairs": 40}


def test_a_view_without_an_entity_and_a_changed_view_are_copied(tmp_path, redis_server):
    owner = Owner(tmp_path).configure(online_store=on_redis(redis_server))
    rates = pd.DataFrame({"rate": [1.0], "fee": [2.0]})
    card = Entity(name="card", value_type=ValueType.INT64)
    cards = owner.view("pairs", [card], OFFLINE, {"cents": Int64})
    market = owner.view("market", [], rates, {"rate": Float64, "fee": Float64})
    owner.apply(card, cards, market)
    owner.materialize()
    rows = OFFLINE.assign(**rates.loc[0])

    for pushed, served in ((5.0, ["rate"]), (6.0, ["rate", "fee"])):
        owner.apply(FeatureService(name="scoring", features=[cards, market[served]]))
        model = make_pipeline(StandardScaler(), LogisticRegression())
        owner.adopt(model.fit(rows[["cents", *served]], rows["share"] > 0.5))
        with owner.serving(chaos=True, admin_token="token") as client:
            at = NOW - timedelta(seconds=10 - pushed)
            owner.source("market", pd.DataFrame({"rate": [pushed], "fee": pushed}), at)
            owner.materialize("market")
            client.headers["Authorization"] = "Bearer token"
            expected = [{"cents": it} | dict.fromkeys(served, pushed) for it in rows["cents"][:3]]
            eventually(lambda: in_an_outage(client, rows[["card"]][:3]) == expected)  # noqa: B023


def in_an_outage(client, ids):
    return [it["features"] for it in batch(client, ids, explain=True, faults=[{"kind": "error"}])]


def on_disk(workspace):
    return b"".join(file.read_bytes() for file in workspace.state_dir.glob("*/live/*"))
