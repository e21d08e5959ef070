"""What Redis's specifications ask of a client, and what hiredis leaves to its caller."""

import asyncio
import gc
import weakref

import pytest
from redis.crc import key_slot

from failsoft.store.redis_link import Link
from failsoft.store.redis_wire import packed
from failsoft_offline.private_redis import PrivateRedis
from loadtest.topologies import cluster, command, online_store_at, sentinel
from tests.running import eventually
from tests.service.site import ROWS, Site, redis_key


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


def test_a_sentinel_that_missed_the_failover_is_passed_over(tmp_path):
    with sentinel() as servers, PrivateRedis() as former:
        site = Site.make(tmp_path, servers.online_store)
        former.kill()
        watch = [f"sentinel monitor features 127.0.0.1 {former.port} 2"]
        with PrivateRedis("--sentinel", config=watch) as cut_off:
            both = online_store_at(cut_off.port, servers.sentinels[0].port)
            site.configure(servers.online_store | both)
            with site.serving() as client:
                eventually(lambda: not client.score(1)["degraded"])


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.usefixtures("no_collector")
def test_a_lost_connection_is_freed_without_the_collector(redis_server):
    async def outlives_its_connection():
        link = Link(("127.0.0.1", redis_server.port), {})
        await link.ask(packed(b"PING"), 10)
        first = weakref.ref(link._wire)
        command(redis_server, "CLIENT", "KILL", "TYPE", "normal")
        await asyncio.sleep(0.1)
        await link.ask(packed(b"PING"), 10)
        await link.close()
        return first() is not None

    assert not asyncio.run(outlives_its_connection())
