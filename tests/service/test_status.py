"""The routes behind the status page."""

import time

import httpx
import pytest

from failsoft.monitoring.health import Health, StoreHealth
from failsoft.monitoring.periods import Period
from failsoft.monitoring.verdict import verdict
from tests.running import eventually
from tests.service.site import ROWS, expected_scores, random_rows, sources
from tests.service.test_monitoring import samples


def status_with_counts(client):
    eventually(lambda: client.get("/v1/status").json()["steps"])
    return client.get("/v1/status").json()


def test_the_page_is_public_and_its_data_is_not(shared_site):
    with shared_site.serving_chaos(api_key="the-key") as admin:
        admin.fault(kind="error", ids=["distinctive-id"])
        with httpx.Client(base_url=admin.base_url) as caller:
            for response in map(caller.get, ["/", "/static/index.html", "/static/page.js"]):
                assert response.status_code == 200
                policy = response.headers["content-security-policy"]
                assert "default-src 'none'" in policy
                assert "frame-ancestors 'none'" in policy
            assert caller.get("/static/%2e%2e/status.py").status_code == 404
            assert caller.get("/v1/status").status_code == 401
            assert caller.post("/v1/try", json={"user_id": 1}).status_code == 401
            with_key = caller.get("/v1/status", headers={"Authorization": "Bearer the-key"})
        with_token = admin.get("/v1/status")
    assert with_key.json()["faults"] is None
    assert [fault["id_count"] for fault in with_token.json()["faults"]] == [1]
    assert "distinctive-id" not in with_token.text


def test_the_status_has_real_and_injected_empties_apart_and_the_sources(site):
    with site.serving_chaos() as client:
        assert client.get("/v1/status").json()["verdict"]["level"] == "idle"
        client.batch([1, 2, 3, "new"], faults=[{"kind": "error", "ids": [1], "views": ["orders"]}])
        status = status_with_counts(client)
    for scope in ("steps", "hours"):
        (period,) = (each for each in status[scope].values() if each["views"])
        assert period["views"]["orders"] == {
            "lookups": 4,
            "empties": {"not_found": 1},
            "injected": {"error": 1},
            "sources": {"store": 2, "reduced": 1, "fill": 1},
        }
    assert status["verdict"] == {
        "level": "degraded",
        "sentence": "50% of answers are degraded, because rows of orders and visits are missing "
        "and lookups of orders fail (injected); a fill or a reduced model stands in.",
    }


def test_a_poll_leaves_out_the_steps_that_the_last_one_had_in_full(site, monkeypatch):
    with site.serving() as client:
        client.score(1)
        first, clock = status_with_counts(client), time.time
        monkeypatch.setattr(time, "time", lambda: clock() + 60)
        late, prompt = (
            client.get("/v1/status", params={"since": int(since)}).json()
            for since in (first["time"], time.time())
        )
    assert first["steps"].keys() <= late["steps"].keys()
    assert first["steps"].keys().isdisjoint(prompt["steps"])


@pytest.mark.parametrize(
    ("counts", "ready", "breaker", "level", "words"),
    [
        ({("rows", "healthy"): 9}, True, "closed", "healthy", "none needed"),
        ({}, False, "open", "failing", "Not ready"),
        ({}, True, "open", "degraded", "breaker is open"),
        ({("shed_requests",): 1, ("latency", "/", "0"): 500}, True, "closed", "failing", "<1%"),
        ({("shed_requests",): 1}, True, "closed", "failing", "100%"),
        ({("rows", "rejected"): 999, ("rows", "healthy"): 1}, True, "closed", "failing", "99%"),
        ({("rows", "healthy"): 2, ("model_errors",): 2}, True, "closed", "failing", "100%"),
    ],
)
def test_the_verdict_names_the_worst_problem(counts, ready, breaker, level, words):
    health = Health(ready, "model", {"redis": StoreHealth(breaker, None, False)}, None, {}, [])
    found = verdict(Period.of(counts), health)
    assert found.level == level
    assert words in found.sentence


def test_latency_is_interpolated_within_its_bucket():
    period = Period.of({("latency", "/", "2"): 90, ("latency", "/", "6"): 10})
    assert period.p50_seconds == pytest.approx(0.0005 + 0.0005 * 50 / 90)
    assert period.p99_seconds == pytest.approx(0.01 + 0.015 * 0.9)


def test_a_try_gives_what_scoring_would_and_counts_nothing(site):
    site.snapshot()
    with site.serving_chaos() as client:
        tried = client.post("/v1/try", json={"user_id": 7}).json()
        assert samples(client, "failsoft_lookups_total") == {}
        assert tried["lost"] == [[], ["visits"], ["orders"], ["visits", "orders"]]
        policies = {each["name"]: each["results"] for each in tried["policies"]}
        assert list(policies) == list(client.service.scorer.policies.usable)
        for name, results in policies.items():
            for views, result in zip(tried["lost"], results, strict=True):
                faults = [{"kind": "timeout", "views": views}] if views else []
                assert [result] == client.batch([7], policy=name, faults=faults, explain=True)
        for wrong in ({"user_id": 1.5}, {"user_id": 1, "faults": [{"kind": "error"}]}):
            assert client.post("/v1/try", json=wrong).status_code == 422
    assert sources(policies["auto"][-1]) == {"snapshot"}
    assert policies["auto"][-1]["score"] == pytest.approx(expected_scores(ROWS)[7])


def test_a_few_inactive_entities_do_not_move_the_age_of_the_rows(site):
    site.write(random_rows(3, age_days=900).rename(index="idle-{}".format))
    site.write(random_rows(5, age_days=8.5).rename(index="aging-{}".format))
    with site.serving() as client:
        client.batch(["idle-0", "idle-1", "idle-2", "unknown", *range(10)])
        assert samples(client, "failsoft_row_age_ratio_sum") == {("orders",): 0.1, ("visits",): 0.1}
        client.batch(["aging-0", "aging-1", 1])
        buckets = samples(client, "failsoft_row_age_ratio_bucket")
        assert (buckets["orders", "0.8"], buckets["orders", "0.9"]) == (1, 2)
        client.score("unknown")
        assert samples(client, "failsoft_row_age_ratio_count")["orders",] == 2
