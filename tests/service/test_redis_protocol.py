"""What Redis's specifications ask of a client, and what hiredis leaves to its caller."""

import asyncio
import gc
import signal
import time
import weakref

import pytest
from redis.crc import key_slot

from failsoft.store.redis.connection import RedisConnection
from failsoft.store.redis.protocol import pack_command
from failsoft_offline.jobs.private_redis import PrivateRedis
from loadtest.harness.topologies import cluster, command, online_store_at
from tests.running import eventually
from tests.service.site import ROWS, Site, lookups, redis_key


def test_a_redirect_without_a_host_stays_on_the_host_that_sent_it(tmp_path):
    key = redis_key("7")
    with cluster() as nodes, PrivateRedis() as retired:
        site = Site.make(tmp_path, nodes.online_store)
        retired.kill()
        seeds = f"localhost:{retired.port},127.0.0.1:{nodes.servers[0].port}"
        site.configure(nodes.online_store | {"connection_string": seeds})
        for node in nodes.servers:
            command(node, "CONFIG", "SET", "cluster-preferred-endpoint-type", "unknown-endpoint")
        source = nodes.holder_of(key)
        target = next(node for node in nodes.servers if node is not source)
        source_id, target_id = (command(node, "CLUSTER", "MYID") for node in (source, target))
        command(target, "CLUSTER", "SETSLOT", key_slot(key), "IMPORTING", source_id)
        command(source, "CLUSTER", "SETSLOT", key_slot(key), "MIGRATING", target_id)
        command(source, "MIGRATE", "127.0.0.1", target.port, key, 0, 5000)
        with site.serving() as client:
            assert not any(result["degraded"] for result in client.batch(ROWS.index))
            stores = client.get("/readyz").json()["stores"]
        assert set(stores) == {f"127.0.0.1:{node.port}" for node in nodes.servers}


def test_a_sentinel_that_missed_a_failover_is_ignored(tmp_path):
    def sentinel_for(primary, epoch):
        lines = [f"monitor features 127.0.0.1 {primary.port} 2", f"config-epoch features {epoch}"]
        return PrivateRedis("--sentinel", config=[f"sentinel {line}" for line in lines])

    def outcomes_for_a_second():
        until, seen = time.monotonic() + 1, set()
        while time.monotonic() < until:
            seen |= lookups(client.score(1))
        return seen

    with (
        PrivateRedis() as former,
        PrivateRedis() as primary,
        sentinel_for(former, epoch=0) as cut_off,
        sentinel_for(primary, epoch=1) as informed,
    ):
        site = Site.make(tmp_path, online_store_at(primary.port))
        options = {"redis_type": "redis_sentinel", "sentinel_master": "features"}
        site.configure(online_store_at(cut_off.port, informed.port, **options))
        with site.serving(deadline_ms=300, breaker_failures=1) as client:
            assert lookups(client.score(1)) == {"ok"}
            primary.process.send_signal(signal.SIGSTOP)
            assert outcomes_for_a_second() == {"timeout", "circuit_open"}
            primary.process.send_signal(signal.SIGCONT)
            eventually(lambda: lookups(client.score(1)) == {"ok"})
            informed.kill()
            assert outcomes_for_a_second() == {"ok"}
            primary.kill()  # With both gone, only the other Sentinel's report is left.
            eventually(lambda: lookups(client.score(1)) == {"not_found"})


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.usefixtures("no_collector")
def test_a_lost_connection_is_freed_without_the_collector(redis_server):
    async def outlives_its_connection():
        connection = RedisConnection(("127.0.0.1", redis_server.port), {})
        await connection.ask(pack_command(b"PING"), 10)
        first = weakref.ref(connection._protocol)
        command(redis_server, "CLIENT", "KILL", "TYPE", "normal")
        await asyncio.sleep(0.1)
        await connection.ask(pack_command(b"PING"), 10)
        await connection.close()
        return first() is not None

    assert not asyncio.run(outlives_its_connection())
