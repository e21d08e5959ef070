"""What the drills do to a real Redis, and to a real workspace, while requests keep coming.

Each fault returns at the moment when the store is reachable and filled again.
"""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass

import redis

from failsoft_offline.jobs.private_redis import PrivateRedis
from loadtest.drills.proxy import Proxy
from loadtest.harness import topologies
from loadtest.harness.servers import FAILSOFT, finish
from loadtest.harness.topologies import Cluster, Sentinel, Topology, command
from loadtest.harness.waiting import wait_until
from loadtest.harness.workload import Deployment, Workload, Writes

_FAULT_SECONDS = 1.5


@dataclass(frozen=True)
class ReplayScorer:
    """Where a fault happens."""

    store: Topology
    proxy: Proxy
    """In front of the first server."""
    deployment: Deployment
    rows: Writes

    @property
    def redis(self) -> PrivateRedis:
        return self.store.servers[0]

    @property
    def keys(self) -> list[bytes]:
        return list(self.deployment.workload.record.rows)


@dataclass(frozen=True)
class Fault:
    strike: Callable[[ReplayScorer], None]
    topology: Callable[[], AbstractContextManager[Topology]] = topologies.single
    through_proxy: bool = False
    empties: bool = True
    """Whether it must cause empty lookups. If not, it must cause none."""
    swaps_model: bool = False

    @contextmanager
    def staged(self, workload: Workload) -> Iterator[ReplayScorer]:
        with ExitStack() as stack:
            store = stack.enter_context(self.topology())
            rows = workload.rows_for(store)
            rows.send()
            if isinstance(store, Sentinel):
                store.wait_until_replicated()
            proxy = stack.enter_context(Proxy(store.servers[0].port))
            address = proxy.online_store if self.through_proxy else store.online_store
            yield ReplayScorer(store, proxy, stack.enter_context(workload.deployed(address)), rows)


def pause(stage: ReplayScorer) -> None:
    stage.redis.process.send_signal(signal.SIGSTOP)
    time.sleep(_FAULT_SECONDS)
    stage.redis.process.send_signal(signal.SIGCONT)


def kill(stage: ReplayScorer) -> None:
    """It comes back with the rows that it had saved."""
    command(stage.redis, "BGSAVE")
    wait_until((stage.redis.directory / "dump.rdb").exists, "Redis to save")
    stage.redis.kill()
    time.sleep(_FAULT_SECONDS)
    stage.redis.start()
    wait_until(lambda: _has_loaded(stage.redis), "Redis to load its rows")


def restart_empty(stage: ReplayScorer) -> None:
    stage.redis.kill()
    stage.redis.start()
    _refill_later(stage)


def flush(stage: ReplayScorer) -> None:
    command(stage.redis, "FLUSHALL")
    _refill_later(stage)


def evict_half(stage: ReplayScorer) -> None:
    command(stage.redis, "DEL", *stage.keys[::2])
    _refill_later(stage)


def wrong_type(stage: ReplayScorer) -> None:
    """One key in twenty becomes a string, so error replies fall among good ones."""
    Writes(stage.store, ((b"SET", key, b"text") for key in stage.keys[::20])).send()
    _refill_later(stage)


def slow_link(stage: ReplayScorer) -> None:
    stage.proxy.delay = 0.2
    time.sleep(_FAULT_SECONDS)
    stage.proxy.delay = 0


def cut_replies(stage: ReplayScorer) -> None:
    stage.proxy.cut = True
    time.sleep(_FAULT_SECONDS)
    stage.proxy.cut = False


def fail_over(stage: ReplayScorer) -> None:
    assert isinstance(stage.store, Sentinel)
    stage.store.primary.kill()
    stage.store.wait_until_promoted()


def kill_node(stage: ReplayScorer) -> None:
    assert isinstance(stage.store, Cluster)
    kill(stage)
    stage.store.wait_until_up(stage.redis)


def materialize(stage: ReplayScorer) -> None:
    run_job(stage, "materialize")


def swap_model(stage: ReplayScorer) -> None:
    run_job(stage, "rollback")


def run_job(stage: ReplayScorer, name: str) -> None:
    """At the lowest priority, so that it takes only what Redis and the load leave of their core."""
    finish(["nice", "-n19", *FAILSOFT, name, "--dir", str(stage.deployment.workspace.root)])


def _refill_later(stage: ReplayScorer) -> None:
    time.sleep(_FAULT_SECONDS)
    stage.rows.send()


def _has_loaded(server: PrivateRedis) -> bool:
    try:
        return bool(command(server, "PING"))
    except redis.BusyLoadingError:
        return False


FAULTS = {
    "paused": Fault(pause),
    "killed": Fault(kill),
    "restarted-empty": Fault(restart_empty),
    "flushed": Fault(flush),
    "half-evicted": Fault(evict_half),
    "slow-link": Fault(slow_link, through_proxy=True),
    "cut-replies": Fault(cut_replies, through_proxy=True),
    "wrong-type": Fault(wrong_type),
    "sentinel-failover": Fault(fail_over, topologies.sentinel),
    "dead-cluster-node": Fault(kill_node, topologies.cluster),
    "rematerialization": Fault(materialize, empties=False),
    "model-swap": Fault(swap_model, empties=False, swaps_model=True),
}
