"""A real Redis that is paused, killed, slow or sends errors."""

import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import numpy as np
import pytest
from feast.infra.online_stores.helpers import _mmh3

from loadtest.drills.proxy import Proxy
from loadtest.harness.topologies import command
from tests.running import eventually
from tests.service.site import (
    FEATURES,
    NOW,
    ROWS,
    expected_scores,
    lookups,
    redis_key,
    sources,
)

HEALTHY = expected_scores(ROWS)


def wait_until_ok(client):
    eventually(lambda: lookups(client.score(1)) == {"ok"})


def breaker(client):
    (store,) = client.get("/readyz").json()["stores"].values()
    return store["breaker"]


def test_a_paused_redis_times_out_opens_the_breaker_and_recovers(site, redis_server):
    with site.serving(deadline_ms=150, breaker_failures=3) as client:
        redis_server.process.send_signal(signal.SIGSTOP)
        results = [client.score(user) for user in range(5)]
        assert list(map(lookups, results)) == [{"timeout"}] * 3 + [{"circuit_open"}] * 2
        assert all(result["degraded"] and sources(result) == {"fill"} for result in results)
        assert client.empties()["empties"] == {"timeout": 3, "circuit_open": 2}
        assert (client.get("/readyz").status_code, breaker(client)) == (200, "open")

        redis_server.process.send_signal(signal.SIGCONT)
        wait_until_ok(client)
        assert breaker(client) == "closed"
        # The replies that Redis owed must not be taken for these customers'.
        assert [client.score(user)["score"] for user in range(9, 19)] == pytest.approx(
            HEALTHY[9:19]
        )


def test_a_batch_of_many_round_trips_waits_for_one_timeout(site, redis_server):
    with site.serving(deadline_ms=150, breaker_failures=2) as client:
        redis_server.process.send_signal(signal.SIGSTOP)
        results = client.batch(range(10_000))
        assert set().union(*map(lookups, results)) == {"timeout"}
        assert breaker(client) == "closed"


def test_a_killed_redis_costs_no_score_with_a_snapshot(site, redis_server):
    site.snapshot()
    with site.serving() as client:
        redis_server.kill()
        results = client.batch(ROWS.index)
        assert {(*lookups(each), *sources(each)) for each in results} == {("error", "snapshot")}
        assert [result["score"] for result in results] == pytest.approx(HEALTHY, abs=1e-12)

        redis_server.start()
        eventually(lambda: lookups(client.score(1)) == {"not_found"})
        site.write(ROWS)
        wait_until_ok(client)


def test_it_starts_from_its_snapshot_while_redis_is_down(site, redis_server):
    redis_server.kill()
    with site.serving() as client:
        assert client.get("/readyz").status_code == 503
        assert client.get("/healthz").status_code == 200
    site.snapshot()
    with site.serving() as client:
        ready = client.get("/readyz")
        assert ready.status_code == 200
        assert "is failing" in ready.json()["degraded"][0]
        assert client.score(3)["score"] == pytest.approx(HEALTHY[3], abs=1e-12)


def test_a_key_of_the_wrong_type_fails_alone_and_leaves_the_breaker(site, redis_server):
    command(redis_server, "SET", redis_key("5"), "text")
    with site.serving(breaker_failures=1) as client:
        for _ in range(3):
            results = client.batch(range(10))
            assert lookups(results.pop(5)) == {"error"}
            assert [each["score"] for each in results] == pytest.approx(np.delete(HEALTHY[:10], 5))
        assert lookups(client.score(5)) == {"error"}
        assert breaker(client) == "closed"


@pytest.mark.parametrize(
    ("field", "content"),
    [
        (_mmh3("orders:spend"), b"\xff\xff"),
        (_mmh3("orders:spend"), b"\x12\x07a string"[:9]),
        (_mmh3("orders:spend"), b"\x29short"),
        (_mmh3("orders:spend"), b"\xf8\x7f\x01"),
        (b"_ts:orders", b"\xff"),
    ],
)
def test_a_corrupt_value_is_an_error_of_its_view_alone(site, redis_server, field, content):
    command(redis_server, "HSET", redis_key("5"), field, content)
    with site.serving(breaker_failures=1) as client:
        assert client.score(5)["views"] == {
            "visits": {"lookup": "ok", "source": "store"},
            "orders": {"lookup": "error", "source": "reduced"},
        }
        assert lookups(client.score(6)) == {"ok"}


def test_a_refusal_is_reported_by_its_code(site, redis_server):
    command(redis_server, "CONFIG", "SET", "lua-time-limit", 1)
    with (
        site.serving() as client,
        socket.create_connection(("127.0.0.1", redis_server.port)) as other,
    ):
        other.sendall(b'EVAL "while true do end" 0\r\n')
        eventually(lambda: lookups(client.score(1)) == {"error"})
        ready = client.get("/readyz")
        command(redis_server, "SCRIPT", "KILL")
    assert "refused the read (BUSY)" in ready.text


def test_an_idle_connection_that_redis_closed_is_no_outage(site, redis_server):
    with site.serving() as client:
        command(redis_server, "CLIENT", "KILL", "TYPE", "normal")
        assert lookups(client.score(1)) == {"ok"}


@pytest.mark.parametrize("trouble", [{"cut": True}, {"stall": 0.3}, {"delay": 0.3}])
@pytest.mark.parametrize("size", [20, 1000])  # Large batches take both of the batcher's lanes.
def test_no_reply_carries_another_customers_values(site, redis_server, trouble, size):
    def ask(seed):
        ids = np.random.default_rng(seed).integers(len(ROWS), size=size).tolist()
        if seed % 15 == 5:
            vars(proxy).update(trouble)
        results = client.batch(ids, policy="nan", explain=True)
        if seed % 15 == 5:
            vars(proxy).update(dict.fromkeys(trouble, 0))
        return results

    with Proxy(redis_server.port) as proxy:
        site.configure(proxy.online_store)
        with (
            site.serving(deadline_ms=100, breaker_failures=1000) as client,
            ThreadPoolExecutor(4) as threads,
        ):
            results = [each for batch in threads.map(ask, range(90)) for each in batch]

    truth = ROWS[FEATURES].to_dict("records")
    assert {result["degraded"] for result in results} == {True, False}
    for result in results:
        own = dict.fromkeys(FEATURES) if result["degraded"] else truth[result["user_id"]]
        assert result["features"] == own


def test_an_open_breaker_probes_on_one_connection_at_a_time(site, redis_server):
    with Proxy(redis_server.port) as proxy:
        site.configure(proxy.online_store)
        with site.serving(breaker_failures=1) as client:
            proxy.cut = True
            client.score(1)
            before = proxy.connections
            assert {next(iter(lookups(client.score(1)))) for _ in range(100)} == {"circuit_open"}
            assert proxy.connections - before < 50


def test_an_expired_snapshot_makes_it_ready_only_under_a_policy_with_stale(site, redis_server):
    site.snapshot()
    redis_server.kill()
    for policy, status in {"auto": 200, "reject": 503}.items():
        with site.serving(as_of=NOW + timedelta(days=99), policy=policy) as client:
            assert client.get("/readyz").status_code == status


def test_a_real_outage_during_a_drill_counts_as_real(site, redis_server):
    with site.serving_chaos(deadline_ms=150) as client:
        client.fault(kind="latency", delay_ms=1)
        redis_server.process.send_signal(signal.SIGSTOP)
        client.score(1)
        assert client.empties() == {"lookups": 1, "empties": {"timeout": 1}, "injected": {}}
