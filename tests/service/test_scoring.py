import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import numpy as np
import pytest

from tests.service.other_store import OTHER
from tests.service.site import (
    FEATURES,
    NOW,
    ROWS,
    SQLITE,
    VIEWS,
    Site,
    expected_scores,
    fitted,
    lookups,
    random_rows,
    redis_store,
    sources,
)


@pytest.fixture(params=["redis", "sqlite", "other"])
def online_store(request, redis_server):
    return {"redis": redis_store(redis_server), "sqlite": SQLITE, "other": OTHER}[request.param]


def test_a_healthy_answer_has_the_documented_shape(client):
    assert client.score(7, explain=True) == {
        "user_id": 7,
        "score": pytest.approx(expected_scores(ROWS)[7], abs=1e-12),
        "degraded": False,
        "model": client.get("/readyz").json()["model"],
        "views": {view: {"lookup": "ok", "source": "store"} for view in VIEWS},
        "features": ROWS.loc["7", FEATURES].to_dict(),
    }
    assert "features" not in client.score(7)


def test_features_equal_feasts_sdk_and_scores_the_pipelines(tmp_path, online_store):
    rows = random_rows(1500)
    rows.loc[rows.index[::3], "spend"] = np.nan
    rows.loc[rows.index[::7], "recency"] = 0.0
    model = fitted(nullable=("spend",))
    site = Site.make(tmp_path, online_store, rows, model)
    references = [f"{view}:{name}" for view, names in VIEWS.items() for name in names]
    sdk = site.feast.get_online_features(references, {"user_id": list(rows.index)})

    with site.serving() as client:
        results = client.batch(rows.index, explain=True)

    for name in FEATURES:
        assert [result["features"][name] for result in results] == sdk.to_dict()[name]
    scores = [result["score"] for result in results]
    assert scores == pytest.approx(expected_scores(sdk.to_df(), model.pipeline), abs=1e-9)
    assert not any(result["degraded"] for result in results)


def test_each_view_gets_its_own_outcome(tmp_path, online_store):
    site = Site.make(tmp_path, online_store)
    odd = random_rows(5).set_axis(["absent", "expired", "null", "infinite", "at ttl"])
    odd = odd.rename_axis("user_id")
    site.write(odd, ["visits"])
    odd.loc["expired", "event_timestamp"] = NOW - timedelta(days=10, seconds=1)
    odd.loc["at ttl", "event_timestamp"] = NOW - timedelta(days=10)
    odd.loc["null", "spend"], odd.loc["infinite", "spend"] = np.nan, np.inf
    site.write(odd.drop("absent"), ["orders"])

    with site.serving() as client:
        results = client.batch(odd.index, policy="median")
        assert client.empties("orders") == {
            "lookups": 5,
            "empties": {"not_found": 1, "expired": 1, "null": 1, "error": 1},
            "injected": {},
        }

    orders = [result["views"]["orders"]["lookup"] for result in results]
    assert orders == ["not_found", "expired", "null", "error", "ok"]
    assert {result["views"]["visits"]["lookup"] for result in results} == {"ok"}
    assert [result["degraded"] for result in results] == [True, True, True, True, False]


def test_a_batch_keeps_order_and_duplicates_and_equals_its_single_calls(client):
    ids = [5, "nobody", "3", 5, 200.0]
    assert client.batch(ids, explain=True) == [client.score(each, explain=True) for each in ids]
    assert client.batch([]) == []


@pytest.mark.parametrize("size", [1500, 3000, 4001, 10_000])
def test_a_batch_of_several_round_trips_is_answered_in_order(client, size):
    ids = np.random.default_rng(0).integers(len(ROWS), size=size)
    scores = [result["score"] for result in client.batch(ids.tolist())]
    assert scores == pytest.approx(expected_scores(ROWS)[ids], abs=1e-12)


def test_spellings_of_one_id_are_one_customer_and_a_leading_zero_is_another(client):
    assert len({client.score(each)["score"] for each in (12, 12.0, "12")}) == 1
    assert lookups(client.score("012")) == {"not_found"}


@pytest.mark.parametrize("text", ["%s%d", "a\r\n$3\r\nb", "é漢🙂", "\x00", "x" * 256])
def test_any_text_is_just_an_id(shared_site, client, text):
    row = random_rows(1, seed=3).set_axis([text]).rename_axis("user_id")
    shared_site.write(row)
    assert client.score(text)["score"] == pytest.approx(expected_scores(row)[0], abs=1e-12)


def test_a_write_through_feast_shows_in_the_next_response(shared_site, client):
    row = random_rows(1).set_axis(["changing"]).rename_axis("user_id")
    for hours, spend in enumerate([1.0, 2.0]):
        shared_site.write(row.assign(spend=spend, event_timestamp=NOW + timedelta(hours=hours)))
        assert client.score("changing", explain=True)["features"]["spend"] == spend


def test_supplied_features_win_over_the_stores(client):
    some = client.score(1, features={"spend": 0}, explain=True)
    assert some["features"] == ROWS.loc["1", FEATURES].to_dict() | {"spend": 0}
    assert some["score"] == pytest.approx(expected_scores(ROWS.assign(spend=0))[1], abs=1e-12)
    assert sources(some) == {"store"}

    everything = client.score("nobody", features=ROWS.loc["2", FEATURES].to_dict())
    assert (lookups(everything), sources(everything)) == ({"not_found"}, {"request"})
    assert (everything["score"], everything["degraded"]) == (client.score(2)["score"], False)


def test_a_supplied_feature_survives_the_fill_of_its_view(client):
    lose_orders = [{"kind": "timeout", "views": ["orders"]}]
    results = client.batch([1, 2], features={"spend": [7, 8]}, faults=lose_orders, explain=True)
    median = fitted().manifest.statistics["basket"].median
    seen = [(each["features"]["spend"], each["features"]["basket"]) for each in results]
    assert seen == [(7, median), (8, median)]
    assert results[0]["views"]["orders"] == {"lookup": "timeout", "source": "fill"}


def test_a_supplied_null_is_an_empty_cell(client):
    result = client.score(1, features={"spend": None}, policy="sentinel", explain=True)
    assert (result["features"]["spend"], result["degraded"]) == (-1, True)


def test_requests_that_share_a_batch_keep_their_own_policies_features_and_faults(client):
    bodies = [
        {"user_id": [user, "nobody"], "explain": True, **extra}
        for user in range(40)
        for extra in (
            {},
            {"policy": "zero"},
            {"policy": "reject"},
            {"features": {"spend": [user, 1]}},
            {"faults": [{"kind": "error", "views": ["visits"]}]},
        )
    ]

    def ask(body):
        return client.post("/v1/score/batch", json=body).json()

    alone = list(map(ask, bodies))
    slow = client.fault(kind="latency", delay_ms=20)
    with ThreadPoolExecutor(25) as threads:
        together = list(threads.map(ask, bodies))
    client.delete(f"/v1/chaos/{slow['id']}")
    assert json.dumps(together) == json.dumps(alone)
