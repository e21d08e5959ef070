import json
import signal

import pytest

from tests.running import eventually
from tests.service.site import ROWS, lookups


@pytest.fixture(autouse=True)
def no_faults_left(client):
    yield
    client.delete("/v1/chaos")


@pytest.mark.parametrize("kind", ["not_found", "timeout", "error", "expired", "null"])
def test_a_row_fault_hits_its_ids_and_views_and_counts_as_injected(client, kind):
    before = client.empties("orders")
    client.fault(kind=kind, views=["orders"], ids=[1, "2"])
    for _ in range(6):
        results = client.batch([0, "1", 2])
        assert [each["views"]["orders"]["lookup"] for each in results] == ["ok", kind, kind]
        assert {each["views"]["visits"]["lookup"] for each in results} == {"ok"}
    after = client.empties("orders")
    assert after["injected"][kind] - before["injected"].get(kind, 0) == 12
    assert after["empties"] == before["empties"]


def test_a_null_fault_can_empty_one_feature(client):
    client.fault(kind="null", features=["spend"])
    result = client.score(1, policy="sentinel", explain=True)
    assert result["views"]["orders"] == {"lookup": "null", "source": "fill"}
    assert [name for name, value in result["features"].items() if value == -1] == ["spend"]


def test_an_empty_that_was_real_anyway_counts_as_real(client):
    before = client.empties()
    client.score("nobody", faults=[{"kind": "not_found"}])
    after = client.empties()
    assert after["empties"]["not_found"] == before["empties"].get("not_found", 0) + 1
    assert after["injected"] == before["injected"]


def test_a_rate_hits_the_same_share_of_ids_for_the_same_seed(client):
    def hit(seed, ids):
        faults = [{"kind": "timeout", "rate": 0.2, "seed": seed}]
        results = client.batch(ids, faults=faults)
        return {str(each["user_id"]) for each in results if lookups(each) == {"timeout"}}

    first = hit(0, range(5000))
    assert len(first) == pytest.approx(1000, rel=0.1)
    assert hit(0, map(str, reversed(range(5000)))) == first
    assert len(hit(1, range(5000)) & first) == pytest.approx(200, rel=0.3)


def test_a_requests_own_faults_touch_it_alone(client):
    assert lookups(client.score(1, faults=[{"kind": "error"}])) == {"error"}
    assert lookups(client.score(1)) == {"ok"}
    assert client.get("/v1/chaos").json() == {"faults": []}


def test_faults_are_listed_cleared_and_expire(client):
    kept, cleared = client.fault(kind="error", ids=[1]), client.fault(kind="error", ids=[2])
    client.fault(kind="error", ids=[3], duration_seconds=0.2)
    assert client.delete(f"/v1/chaos/{cleared['id']}").json() == {"faults": [cleared]}
    assert client.delete(f"/v1/chaos/{cleared['id']}").status_code == 404
    eventually(lambda: client.get("/v1/chaos").json() == {"faults": [kept]})
    assert [each["degraded"] for each in client.batch([1, 2, 3])] == [True, False, False]


@pytest.mark.parametrize(
    ("fault", "outcome"),
    [
        ({"kind": "hang"}, "timeout"),
        ({"kind": "latency", "delay_ms": 5000}, "timeout"),
        ({"kind": "outage"}, "error"),
    ],
)
def test_a_store_fault_meets_the_real_deadline_and_breaker(site, fault, outcome):
    with site.serving_chaos(deadline_ms=150, breaker_failures=2) as client:
        client.fault(**fault)
        assert [lookups(client.score(1)) for _ in range(3)] == [
            {outcome},
            {outcome},
            {"circuit_open"},
        ]
        injected = {outcome: 2, "circuit_open": 1}
        assert client.empties() == {"lookups": 3, "empties": {}, "injected": injected}
        client.delete("/v1/chaos")
        eventually(lambda: lookups(client.score(1)) == {"ok"})


def test_latency_within_the_deadline_only_delays(client):
    client.fault(kind="latency", delay_ms=100)
    response = client.post("/v1/score/batch", json={"user_id": list(ROWS.index)})
    assert response.elapsed.total_seconds() >= 0.095
    assert not any(result["degraded"] for result in response.json()["results"])


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"kind": "flood"}, "kind"),
        ({"kind": "latency"}, "delay_ms"),
        ({"kind": "hang", "views": ["orders"]}, "whole call"),
        ({"kind": "error", "views": ["order"]}, "visits, orders"),
        ({"kind": "null", "views": ["visits"], "features": ["spend"]}, "recency, sessions"),
        ({"kind": "error", "rate": 20}, "rate"),
        ({"kind": "error", "rate": 0.5, "ids": [1]}, "not both"),
        ({"kind": "error", "ids": [1.5]}, "whole number"),
        ({"kind": "error", "ids": [True]}, "ids"),
        ({"kind": "error", "duration": 1}, "unknown key"),
    ],
)
def test_a_malformed_fault_is_refused_by_name(client, fault, cause):
    on_its_own = client.post("/v1/chaos", json=fault)
    in_a_request = client.post("/v1/score", json={"user_id": 1, "faults": [fault]})
    for response in (on_its_own, in_a_request):
        assert response.status_code == 422
        assert cause in response.json()["detail"]


def test_a_request_may_not_carry_a_store_fault(client):
    response = client.post("/v1/score", json={"user_id": 1, "faults": [{"kind": "hang"}]})
    assert (response.status_code, "/v1/chaos" in response.text) == (422, True)


@pytest.mark.parametrize(
    ("flags", "token", "status"),
    [
        ({}, "", 403),
        ({"admin_token": "right"}, "right", 403),
        ({"chaos": True, "admin_token": "right"}, "", 401),
        ({"chaos": True, "admin_token": "right"}, "wrong", 401),
        ({"chaos": True, "admin_token": "right", "api_key": "key"}, "key", 403),
    ],
)
def test_no_route_takes_a_fault_without_the_flag_and_the_token(shared_site, flags, token, status):
    fault = {"kind": "error"}
    with shared_site.serving(**flags) as client:
        client.headers["Authorization"] = f"Bearer {token}".strip()
        attempts = [
            client.post("/v1/chaos", json=fault),
            client.get("/v1/chaos"),
            client.delete("/v1/chaos"),
            client.delete("/v1/chaos/1"),
            client.post("/v1/score", json={"user_id": 1, "faults": [fault]}),
            client.post("/v1/score/batch", json={"user_id": [1], "faults": [fault]}),
            client.post(
                "/v1/score", content=f'{{"user_id":1,"f\\u0061ults":[{json.dumps(fault)}]}}'
            ),
        ]
        assert {attempt.status_code for attempt in attempts} == {status}
        assert lookups(client.score(1)) == {"ok"}


STORE_FAULTS = [
    {"kind": "latency", "delay_ms": 180},
    {"kind": "latency", "delay_ms": 5000},
    {"kind": "hang"},
    {"kind": "outage"},
]


@pytest.mark.parametrize("fault", STORE_FAULTS, ids=str)
@pytest.mark.parametrize(
    ("stop", "outcome"), [(signal.SIGSTOP, "timeout"), (signal.SIGKILL, "error")]
)
def test_a_real_outage_beneath_a_store_fault_is_real(site, redis_server, fault, stop, outcome):
    with site.serving_chaos(deadline_ms=300, breaker_failures=1) as client:
        client.fault(**fault)
        redis_server.process.send_signal(stop)
        client.score(1)
        client.score(1)
        real = {outcome: 1, "circuit_open": 1}
        assert client.empties() == {"lookups": 2, "empties": real, "injected": {}}


@pytest.mark.parametrize("fault", STORE_FAULTS[1:], ids=str)
def test_an_open_breaker_is_real_only_while_the_store_is_down(site, redis_server, fault):
    def next_is(side):
        before = client.empties()[side].get("circuit_open", 0)
        assert lookups(client.score(1)) == {"circuit_open"}
        return client.empties()[side].get("circuit_open", 0) > before

    with site.serving_chaos(deadline_ms=300, breaker_failures=1) as client:
        client.fault(**fault)
        client.score(1)
        assert next_is("injected")
        redis_server.process.send_signal(signal.SIGSTOP)
        eventually(lambda: next_is("empties"))
        redis_server.process.send_signal(signal.SIGCONT)
        eventually(lambda: next_is("injected"))


def test_a_row_fault_does_not_hide_a_real_outage(site, redis_server):
    with site.serving_chaos() as client:
        client.fault(kind="not_found")
        redis_server.kill()
        client.score(1)
        assert client.empties() == {"lookups": 1, "empties": {"not_found": 1}, "injected": {}}
