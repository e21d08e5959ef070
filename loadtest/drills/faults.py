"""The faults that drills cause in a real Redis or workspace, under load.

Each function returns as soon as the store is reachable and has its rows again.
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
from loadtest.harness.cores import Cores
from loadtest.harness.servers import FAILSOFT, Server, run_to_completion
from loadtest.harness.topologies import Cluster, Sentinel, Topology, command
from loadtest.harness.waiting import wait_until
from loadtest.harness.workload import Deployment, PackedWrites, Workload

_FAULT_SECONDS = 1.5


@dataclass(frozen=True)
class DrillSetup:
    """The store and the deployment that a fault acts on."""

    store: Topology
    proxy: Proxy
    """In front of the first server."""
    deployment: Deployment
    rows: PackedWrites

    @property
    def redis(self) -> PrivateRedis:
        return self.store.servers[0]

    @property
    def keys(self) -> list[bytes]:
        return self.deployment.workload.keys


@dataclass(frozen=True)
class StoreFault:
    cause: Callable[[DrillSetup], None]
    topology: Callable[[], AbstractContextManager[Topology]] = topologies.single
    through_proxy: bool = False
    causes_empties: bool = True
    """Whether it must cause empty lookups. If not, it must cause none."""
    swaps_model: bool = False
    start: Callable[[DrillSetup, Cores], AbstractContextManager[Server]] | None = None
    """For a drill of failsoft alone, how to start it."""

    @contextmanager
    def set_up(self, workload: Workload) -> Iterator[DrillSetup]:
        with ExitStack() as stack:
            store = stack.enter_context(self.topology())
            rows = workload.writes_for(store)
            rows.send()
            if isinstance(store, Sentinel):
                store.wait_until_replicated()
            proxy = stack.enter_context(Proxy(store.servers[0].port))
            address = proxy.online_store if self.through_proxy else store.online_store
            yield DrillSetup(store, proxy, stack.enter_context(workload.deployed(address)), rows)


def pause(setup: DrillSetup) -> None:
    setup.redis.process.send_signal(signal.SIGSTOP)
    time.sleep(_FAULT_SECONDS)
    setup.redis.process.send_signal(signal.SIGCONT)


def kill(setup: DrillSetup) -> None:
    """Save Redis's rows, kill it, and restart it from the saved file."""
    command(setup.redis, "BGSAVE")
    wait_until((setup.redis.directory / "dump.rdb").exists, "Redis to save")
    setup.redis.kill()
    time.sleep(_FAULT_SECONDS)
    setup.redis.start()
    wait_until(lambda: _has_loaded(setup.redis), "Redis to load its rows")


def restart_empty(setup: DrillSetup) -> None:
    setup.redis.kill()
    setup.redis.start()
    refill_later(setup)


def flush(setup: DrillSetup) -> None:
    command(setup.redis, "FLUSHALL")
    refill_later(setup)


def evict_half(setup: DrillSetup) -> None:
    command(setup.redis, "DEL", *setup.keys[::2])
    refill_later(setup)


def wrong_type(setup: DrillSetup) -> None:
    """Turn one key in twenty into a string, so that error replies are mixed with good ones."""
    PackedWrites(setup.store, ((b"SET", key, b"text") for key in setup.keys[::20])).send()
    refill_later(setup)


def slow_link(setup: DrillSetup) -> None:
    setup.proxy.delay = 0.2
    time.sleep(_FAULT_SECONDS)
    setup.proxy.delay = 0


def cut_replies(setup: DrillSetup) -> None:
    setup.proxy.cut = True
    time.sleep(_FAULT_SECONDS)
    setup.proxy.cut = False


def fail_over(setup: DrillSetup) -> None:
    assert isinstance(setup.store, Sentinel)
    setup.store.primary.kill()
    setup.store.wait_until_promoted()


def kill_node(setup: DrillSetup) -> None:
    assert isinstance(setup.store, Cluster)
    kill(setup)
    setup.store.wait_until_up(setup.redis)


def materialize(setup: DrillSetup) -> None:
    run_job(setup, "materialize")


def swap_model(setup: DrillSetup) -> None:
    run_job(setup, "rollback")


def run_job(setup: DrillSetup, name: str) -> None:
    """Run a failsoft command at the lowest priority, so that it does not slow Redis or the load."""
    run_to_completion(
        ["nice", "-n19", *FAILSOFT, name, "--dir", str(setup.deployment.workspace.root)]
    )


def refill_later(setup: DrillSetup) -> None:
    time.sleep(_FAULT_SECONDS)
    setup.rows.send()


def _has_loaded(server: PrivateRedis) -> bool:
    try:
        return bool(command(server, "PING"))
    except redis.BusyLoadingError:
        return False


FAULTS = {
    "paused": StoreFault(pause),
    "killed": StoreFault(kill),
    "restarted-empty": StoreFault(restart_empty),
    "flushed": StoreFault(flush),
    "half-evicted": StoreFault(evict_half),
    "slow-link": StoreFault(slow_link, through_proxy=True),
    "cut-replies": StoreFault(cut_replies, through_proxy=True),
    "wrong-type": StoreFault(wrong_type),
    "sentinel-failover": StoreFault(fail_over, topologies.sentinel),
    "dead-cluster-node": StoreFault(kill_node, topologies.cluster),
    "rematerialization": StoreFault(materialize, causes_empties=False),
    "model-swap": StoreFault(swap_model, causes_empties=False, swaps_model=True),
}
