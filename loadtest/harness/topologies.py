"""Redis deployments on loopback: a single server, a Cluster, and a Sentinel setup.

Each is a context manager. `online_store` is the value for that key in Feast's `feature_store.yaml`.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import redis
from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

from failsoft_offline.jobs.private_redis import PrivateRedis, free_port
from loadtest.harness.waiting import wait_until

_SENTINEL_MASTER = "features"


def command(server: PrivateRedis, *words: str | bytes | int) -> Any:
    """Run one command on a connection of its own, and return the reply as redis-py parses it."""
    with redis.Redis.from_url(server.url) as client:
        return client.execute_command(*words)


def online_store_at(*ports: int, **options: str) -> dict[str, str]:
    """Return Feast's `online_store` setting for Redis on these loopback ports."""
    addresses = ",".join(f"127.0.0.1:{port}" for port in ports)
    return {"type": "redis", "connection_string": addresses, **options}


@dataclass(frozen=True)
class Single:
    primary: PrivateRedis

    @property
    def servers(self) -> list[PrivateRedis]:
        return [self.primary]

    @property
    def online_store(self) -> dict[str, str]:
        return online_store_at(self.primary.port)

    def holder_of(self, key: bytes) -> PrivateRedis:
        return self.primary


@dataclass(frozen=True)
class Cluster:
    servers: list[PrivateRedis]
    """Primaries without replicas, each with an equal range of hash slots."""

    @property
    def online_store(self) -> dict[str, str]:
        return online_store_at(*(node.port for node in self.servers), redis_type="redis_cluster")

    @property
    def slots(self) -> list[range]:
        count = len(self.servers)
        bounds = (REDIS_CLUSTER_HASH_SLOTS * node // count for node in range(count + 1))
        return [range(first, end) for first, end in pairwise(bounds)]

    def holder_of(self, key: bytes) -> PrivateRedis:
        slot = key_slot(key)
        return next(node for node, own in zip(self.servers, self.slots, strict=True) if slot in own)

    def wait_until_up(self, *nodes: PrivateRedis) -> None:
        """Wait until the nodes accept commands. A new node refuses them for two seconds."""
        wait_until(
            lambda: all(command(node, "CLUSTER INFO")["cluster_state"] == "ok" for node in nodes),
            "the cluster to come up",
        )


@dataclass(frozen=True)
class Sentinel:
    primary: PrivateRedis
    replica: PrivateRedis
    sentinels: list[PrivateRedis]

    @property
    def servers(self) -> list[PrivateRedis]:
        return [self.primary, self.replica, *self.sentinels]

    @property
    def online_store(self) -> dict[str, str]:
        ports = (sentinel.port for sentinel in self.sentinels)
        return online_store_at(
            *ports, redis_type="redis_sentinel", sentinel_master=_SENTINEL_MASTER
        )

    def holder_of(self, key: bytes) -> PrivateRedis:
        return self.primary

    def wait_until_replicated(self) -> None:
        """Return once the replica holds all that was written to the primary."""
        written = command(self.primary, "INFO")["master_repl_offset"]

        def caught_up() -> bool:
            state = command(self.replica, "INFO")
            return bool(
                state["master_link_status"] == "up" and state["slave_repl_offset"] >= written
            )

        wait_until(caught_up, "the replica to catch up")

    def wait_until_promoted(self) -> None:
        """After the primary was killed or paused, return once Sentinel names the replica."""
        query = ("SENTINEL GET-MASTER-ADDR-BY-NAME", _SENTINEL_MASTER)
        wait_until(
            lambda: command(self.sentinels[0], *query)[1] == self.replica.port,
            "Sentinel to promote the replica",
        )


Topology = Single | Cluster | Sentinel


@contextmanager
def single() -> Iterator[Single]:
    with PrivateRedis() as primary:
        yield Single(primary)


@contextmanager
def cluster(nodes: int = 3) -> Iterator[Cluster]:
    """Start a cluster whose other nodes keep serving when one dies."""
    with ExitStack() as stack:
        servers = [stack.enter_context(_cluster_node()) for _ in range(nodes)]
        made = Cluster(servers)
        bus_port = command(servers[0], "CONFIG GET", "cluster-port")["cluster-port"]
        for epoch, (node, own) in enumerate(zip(servers, made.slots, strict=True), start=1):
            command(node, "CLUSTER", "ADDSLOTSRANGE", own[0], own[-1])
            command(node, "CLUSTER", "SET-CONFIG-EPOCH", epoch)
        for node in servers[1:]:
            command(node, "CLUSTER", "MEET", "127.0.0.1", servers[0].port, bus_port)
        made.wait_until_up(*servers)
        wait_until(
            lambda: all(len(command(node, "CLUSTER", "SLOTS")) == nodes for node in servers),
            "the nodes to learn each other's slots",
        )
        yield made


@contextmanager
def sentinel(down_after_ms: int = 500) -> Iterator[Sentinel]:
    """Start a primary, a replica and one Sentinel, with a quorum of 1."""
    with ExitStack() as stack:
        primary = stack.enter_context(PrivateRedis(config=["repl-diskless-sync-delay 0"]))
        replica = stack.enter_context(PrivateRedis(config=[f"replicaof 127.0.0.1 {primary.port}"]))
        # Sentinel asks for the replicas as it starts, and then only every ten seconds.
        Sentinel(primary, replica, []).wait_until_replicated()
        config = [
            f"sentinel monitor {_SENTINEL_MASTER} 127.0.0.1 {primary.port} 1",
            f"sentinel down-after-milliseconds {_SENTINEL_MASTER} {down_after_ms}",
            f"sentinel failover-timeout {_SENTINEL_MASTER} 3000",
        ]
        monitor = stack.enter_context(PrivateRedis("--sentinel", config=config))

        def knows_replica() -> bool:
            known = command(monitor, "SENTINEL SLAVES", _SENTINEL_MASTER)
            return bool(known and known[0]["master-link-status"] == "ok")

        wait_until(knows_replica, "Sentinel to find the replica")
        yield Sentinel(primary, replica, [monitor])


def _cluster_node() -> PrivateRedis:
    return PrivateRedis(
        config=[
            "cluster-enabled yes",
            f"cluster-port {free_port()}",  # The default, port + 10000, may be past the last port.
            "cluster-require-full-coverage no",
            "cluster-node-timeout 1000",
        ]
    )
