import socket

import pytest
from feast.infra.online_stores.redis import RedisOnlineStore, RedisOnlineStoreConfig

from loadtest.drills.proxy import Proxy
from loadtest.harness import topologies
from loadtest.harness.topologies import command


def feast_client(topology):
    return RedisOnlineStore()._get_client(RedisOnlineStoreConfig(**topology.online_store))


def test_feast_writes_each_key_to_the_cluster_node_that_holder_of_names():
    keys = [b"customer %d" % number for number in range(30)]
    with topologies.cluster() as cluster, feast_client(cluster) as client:
        for key in keys:
            client.set(key, key)
        assert [command(cluster.holder_of(key), "GET", key) for key in keys] == keys
        assert {cluster.holder_of(key) for key in keys} == set(cluster.servers)


def test_sentinel_promotes_a_replica_that_holds_the_rows():
    with topologies.sentinel() as store:
        feast_client(store).set("row", "kept")
        store.wait_until_replicated()
        store.primary.kill()
        store.wait_until_promoted()
        assert command(store.replica, "INFO")["role"] == "master"
        assert command(store.replica, "GET", "row") == b"kept"


@pytest.mark.parametrize(
    ("fault", "received"),
    [
        ({}, b"+PONG\r\n+OK\r\n"),
        ({"stall": 0.01}, b"+PONG\r\n+OK\r\n"),
        ({"cut": True}, b"+PONG\r"),
    ],
)
def test_the_proxy_passes_or_cuts_a_reply(redis_server, fault, received):
    with Proxy(redis_server.port) as proxy:
        vars(proxy).update(fault)
        with socket.create_connection(("127.0.0.1", proxy.port)) as client:
            client.sendall(b"PING\r\nQUIT\r\n")
            assert client.makefile("rb").read() == received
        assert proxy.connections == 1
