"""Postgres and MySQL, read through Feast's drivers, while they go away and come back."""

import gc
from dataclasses import replace

import psutil
import pytest
from feast import FeatureStore

from tests.databases import PrivateMariaDB, PrivatePostgres
from tests.running import eventually
from tests.service.site import ROWS, Site, expected_scores, lookups, random_rows

FEW = ROWS[:20]


@pytest.fixture(
    scope="module",
    params=[
        (PrivatePostgres, {}),
        (PrivatePostgres, {"conn_type": "pool"}),
        (PrivateMariaDB, {}),
        (PrivateMariaDB, {"batch_write": True}),
    ],
    ids=["postgres", "postgres-pool", "mariadb", "mariadb-batch-write"],
)
def server_and_site(request, tmp_path_factory):
    kind, options = request.param
    with kind() as server:
        site = Site.make(tmp_path_factory.mktemp("site"), server.online_store, FEW)
        site.configure(server.online_store | options)
        server.drop_connections()  # The writer's.
        yield server, site


def assert_is_read(client):
    results = eventually(lambda: _healthy(client.batch(FEW.index)))
    assert [each["score"] for each in results] == pytest.approx(expected_scores(FEW))


def connections_to(server):
    peers = [each.raddr for each in psutil.Process().net_connections("tcp")]
    return peers.count(("127.0.0.1", server.port))


def _healthy(results):
    return None if any(each["degraded"] for each in results) else results


def test_rows_written_after_the_first_lookup_are_served(server_and_site):
    server, site = server_and_site
    older, newer = (random_rows(5, seed).rename(index="other-{}".format) for seed in (1, 2))
    # The site's own writer has lost its connection.
    writer = replace(site, feast=FeatureStore(str(site.feast.repo_path), site.feast.config))
    writer.write(older)
    with site.serving(deadline_ms=20_000) as client:
        assert_is_read(client)
        writer.write(newer)
        results = client.batch(newer.index)
        assert [each["score"] for each in results] == pytest.approx(expected_scores(newer))
        if isinstance(server, PrivatePostgres):
            assert not server.execute("SELECT 1 FROM pg_stat_activity WHERE state ~ 'idle in'")
    server.drop_connections()  # The writer's.


def test_a_dropped_connection_costs_no_lookup(server_and_site):
    server, site = server_and_site
    with site.serving(deadline_ms=20_000) as client:
        assert_is_read(client)
        for _ in range(2):
            server.drop_connections()
            assert lookups(client.score(1)) == {"ok"}


def test_a_killed_server_is_read_again(server_and_site):
    server, site = server_and_site
    with site.serving(breaker_failures=1) as client:
        assert_is_read(client)
        server.kill()
        try:
            assert [lookups(client.score(1)) for _ in range(2)] == [{"error"}, {"circuit_open"}]
        finally:
            server.start()
        assert_is_read(client)


def test_a_paused_server_is_read_again_and_no_connection_is_left_over(server_and_site):
    server, site = server_and_site
    gc.disable()
    try:
        with site.serving(deadline_ms=300, breaker_failures=1) as client:
            assert_is_read(client)
            server.pause()
            try:
                assert lookups(client.score(1)) == {"timeout"}
                eventually(lambda: connections_to(server) >= 3)
            finally:
                server.resume()
            assert_is_read(client)
            eventually(lambda: len(server.clients()) == 1)
        eventually(lambda: not server.clients())
    finally:
        gc.enable()
