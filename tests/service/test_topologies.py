"""Redis as teams run it, each read from Feast's own configuration."""

import asyncio
import signal
import subprocess
from urllib.parse import quote

import pytest
from redis.crc import key_slot

from failsoft.errors import SettingsError, StoreError
from failsoft.store.redis.connection import RedisConnection
from failsoft.store.redis.protocol import pack_command
from failsoft_offline.jobs.private_redis import PrivateRedis, free_port
from loadtest.harness.topologies import cluster, command, sentinel
from tests.running import eventually
from tests.service.site import ROWS, Site, expected_scores, lookups, redis_key, redis_store

HEALTHY = expected_scores(ROWS)


def assert_all_healthy(client):
    results = client.batch(ROWS.index)
    assert not any(result["degraded"] for result in results)
    assert [result["score"] for result in results] == pytest.approx(HEALTHY, abs=1e-12)


def with_options(port, options):
    return {"type": "redis", "connection_string": f"127.0.0.1:{port},{options}"}


def test_a_dead_cluster_node_degrades_only_its_own_customers(tmp_path):
    with cluster() as nodes, Site.make(tmp_path, nodes.online_store).serving() as client:
        assert_all_healthy(client)
        dead = nodes.servers[0]
        dead.kill()
        own = [nodes.holder_of(redis_key(user)) is dead for user in ROWS.index]
        for _ in range(8):
            assert [result["degraded"] for result in client.batch(ROWS.index)] == own
        stores = client.get("/readyz").json()["stores"]
        is_open = [name for name, store in stores.items() if store["breaker"] == "open"]
        assert (is_open, len(stores)) == ([f"127.0.0.1:{dead.port}"], 3)

        dead.start()
        user = ROWS.index[own.index(True)]
        eventually(lambda: lookups(client.score(user)) == {"not_found"})


def test_a_slot_is_followed_while_it_moves_and_after(tmp_path):
    key = redis_key("7")
    with cluster() as nodes, Site.make(tmp_path, nodes.online_store).serving() as client:
        source = nodes.holder_of(key)
        target = next(node for node in nodes.servers if node is not source)
        source_id, target_id = (command(node, "CLUSTER", "MYID") for node in (source, target))
        slot = key_slot(key)
        command(target, "CLUSTER", "SETSLOT", slot, "IMPORTING", source_id)
        command(source, "CLUSTER", "SETSLOT", slot, "MIGRATING", target_id)
        command(source, "MIGRATE", "127.0.0.1", target.port, key, 0, 5000)
        assert_all_healthy(client)
        for node in (target, source):
            command(node, "CLUSTER", "SETSLOT", slot, "NODE", target_id)
        assert_all_healthy(client)


def test_sentinel_failover_is_followed(tmp_path):
    with sentinel() as servers:
        site = Site.make(tmp_path, servers.online_store)
        servers.wait_until_replicated()
        with site.serving() as client:
            assert_all_healthy(client)
            servers.primary.kill()
            assert client.score(1)["degraded"]
            eventually(lambda: not client.score(1)["degraded"])
            assert_all_healthy(client)


def test_a_forced_address_replaces_the_one_that_sentinel_names(tmp_path):
    with sentinel() as servers:
        store = servers.online_store
        store["connection_string"] += ",force_master_ip=localhost"
        with Site.make(tmp_path, store).serving() as client:
            assert_all_healthy(client)


def test_a_database_number_is_honoured(tmp_path, redis_server):
    site = Site.make(tmp_path, with_options(redis_server.port, "db=3"))
    with site.serving() as client:
        assert_all_healthy(client)
    with site.serving(redis_url=f"{redis_server.url}/4") as client:
        assert lookups(client.score(1)) == {"not_found"}


@pytest.mark.parametrize("password", ["p@ss,word=/1", "12345"])
def test_an_acl_user_needs_only_hmget(site, redis_server, password):
    command(redis_server, "ACL", "SETUSER", "reader", "on", f">{password}", "~*site", "+hmget")
    command(redis_server, "ACL", "SETUSER", "default", "off")
    url = f"redis://reader:{quote(password, safe='')}@127.0.0.1:{redis_server.port}"
    with site.serving(redis_url=url) as client:
        assert_all_healthy(client)


def test_a_password_may_come_from_a_variable(site, redis_server, monkeypatch):
    command(redis_server, "CONFIG", "SET", "requirepass", "12345")
    site.configure(with_options(redis_server.port, "password=${STORE_PASSWORD}"))
    monkeypatch.setenv("STORE_PASSWORD", "12345")
    with site.serving() as client:
        assert_all_healthy(client)


@pytest.mark.parametrize("login", ["", "reader:wrong-secret@", "writer:right-secret@"])
def test_refused_credentials_keep_it_unready_even_with_a_snapshot(
    site, redis_server, login, caplog
):
    site.snapshot()
    command(redis_server, "ACL", "SETUSER", "reader", "on", ">right-secret", "~*", "+@read")
    command(redis_server, "ACL", "SETUSER", "writer", "on", ">right-secret", "~*", "+@write")
    command(redis_server, "CONFIG", "SET", "requirepass", "another")
    with site.serving(redis_url=f"redis://{login}127.0.0.1:{redis_server.port}") as client:
        ready = client.get("/readyz")
    assert ready.status_code == 503
    assert "user" in ready.json()["degraded"][0]
    assert "secret" not in ready.text + caplog.text


def self_signed(path):
    """One file with a key and its certificate."""
    request = (
        f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN={path.stem} "
        "-addext subjectAltName=IP:127.0.0.1 -keyout -"
    )
    path.write_bytes(subprocess.run(request.split(), check=True, capture_output=True).stdout)
    return path


def test_tls_is_used_and_both_certificates_are_checked(tmp_path):
    ours, strangers = (self_signed(tmp_path / name) for name in ("ours.pem", "strangers.pem"))
    port = free_port()
    files = [f"tls-{kind}-file {ours}" for kind in ("cert", "key", "ca-cert")]
    trusting = f"ssl=true,ssl_ca_certs={ours}"
    with PrivateRedis(config=[f"tls-port {port}", *files]) as server:
        site = Site.make(tmp_path / "site", with_options(port, f"{trusting},ssl_certfile={ours}"))
        site.snapshot()
        with site.serving() as client:
            assert_all_healthy(client)
            command(server, "CLIENT", "KILL", "TYPE", "normal")
            assert_all_healthy(client)
        mistakes = {
            f"ssl=true,ssl_certfile={ours}": "Redis's certificate",
            trusting: "client's certificate",
            f"{trusting},db=1": "client's certificate",
            f"{trusting},ssl_certfile={strangers}": "client's certificate",
        }
        for options, cause in mistakes.items():
            site.configure(with_options(port, options))
            with site.serving() as client:
                ready = client.get("/readyz")
            assert (ready.status_code, cause in ready.text) == (503, True)


def test_a_later_connection_does_not_read_the_tls_files_again(tmp_path):
    ours, port = self_signed(tmp_path / "ours.pem"), free_port()
    files = [f"tls-{kind}-file {ours}" for kind in ("cert", "key", "ca-cert")]

    async def ping():
        options = {"ssl": True, "ssl_ca_certs": str(ours), "ssl_certfile": str(ours)}
        connection = RedisConnection(("127.0.0.1", port), options)
        try:
            return await connection.ask(pack_command(b"PING"), 10)
        finally:
            await connection.close()

    with PrivateRedis(config=[f"tls-port {port}", *files]):
        assert asyncio.run(ping()) == b"PONG"
        ours.unlink()
        assert asyncio.run(ping()) == b"PONG"


def test_redis_needs_no_registry(site):
    (site.workspace.root / "feature_repo" / "registry.db").unlink()
    with site.serving() as client:
        assert_all_healthy(client)


@pytest.mark.parametrize(
    "written",
    ["${UNSET_ADDRESS}", "{address},pasword=top-secret", "{address},ssl=true,ssl_ca_certs=no.pem"],
)
def test_a_wrong_connection_string_stops_the_start(site, redis_server, written):
    written = written.replace("{address}", f"127.0.0.1:{redis_server.port}")
    site.configure(redis_store(redis_server) | {"connection_string": written})
    with pytest.raises(SettingsError, match="connection_string") as raised, site.serving():
        pass
    assert "top-secret" not in str(raised.value)


def test_a_planned_sentinel_failover_is_followed_while_the_old_primary_still_answers(tmp_path):
    with sentinel() as servers:
        site = Site.make(tmp_path, servers.online_store)
        servers.wait_until_replicated()
        with site.serving() as client:
            command(servers.sentinels[0], "SENTINEL", "FAILOVER", "features")
            servers.wait_until_promoted()
            command(servers.replica, "DEL", redis_key("1"))
            eventually(lambda: lookups(client.score(1)) == {"not_found"})
            assert command(servers.primary, "EXISTS", redis_key("1"))


def test_slots_that_no_node_serves_degrade_only_their_own_customers(tmp_path):
    with cluster() as nodes:
        site = Site.make(tmp_path, nodes.online_store)
        lost = nodes.holder_of(redis_key(""))  # Where the probes' key is.
        lost_id = command(lost, "CLUSTER", "MYID")
        lost.kill()
        left = [node for node in nodes.servers if node is not lost]
        for node in left:
            command(node, "CLUSTER", "FORGET", lost_id)
        with site.serving() as client:
            degraded = [result["degraded"] for result in client.batch(ROWS.index)]
    assert degraded == [nodes.holder_of(redis_key(user)) is lost for user in ROWS.index]


def test_closing_a_connection_fails_the_lookup_that_waits_for_its_handshake(redis_server):
    async def close_while_connecting():
        connection = RedisConnection(("127.0.0.1", redis_server.port), {"db": 1})
        lookup = asyncio.create_task(connection.round_trip([pack_command(b"PING")]))
        await asyncio.sleep(0.05)
        await connection.close()
        with pytest.raises(StoreError):
            await lookup

    redis_server.process.send_signal(signal.SIGSTOP)
    asyncio.run(close_while_connecting())


def test_a_store_that_is_not_what_the_configuration_says_keeps_it_unready(site, redis_server):
    site.snapshot()
    with sentinel() as servers:
        mistakes = {
            "database": with_options(redis_server.port, "db=99"),
            "sentinel_master": servers.online_store | {"sentinel_master": "another"},
            "redis_type": servers.online_store | {"redis_type": "redis"},
            "Sentinel: the server": redis_store(redis_server) | {"redis_type": "redis_sentinel"},
        }
        for cause, online_store in mistakes.items():
            site.configure(online_store)
            with site.serving() as client:
                ready = client.get("/readyz")
            assert (ready.status_code, cause in ready.text) == (503, True)
