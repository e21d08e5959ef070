"""Drills of the live copy. With no snapshot in the workspace, only the copy has the rows."""

import signal
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from google.protobuf.timestamp_pb2 import Timestamp

from failsoft.model.repository import current_manifest
from failsoft.store.redis.naming import event_time_field, feature_field
from loadtest.drills import faults
from loadtest.drills.faults import FAULTS, DrillSetup, StoreFault
from loadtest.harness.cores import Cores
from loadtest.harness.pushes import pushing
from loadtest.harness.servers import Server, failsoft, live_copy_health, wait_for_first_pass
from loadtest.harness.topologies import command
from loadtest.harness.waiting import wait_until
from loadtest.harness.workload import Deployment

_DISK = "size=16m"
_MOUNT_AND_RUN = f'mount -t tmpfs -o {_DISK} tmpfs "$0" && exec "$@"'
_FOR_EACH_KEY = "for _, key in ipairs(KEYS) do redis.call(ARGV[1], key, unpack(ARGV, 2)) end"


@contextmanager
def copy_only(setup: DrillSetup, cores: Cores) -> Iterator[Server]:
    setup.deployment.workspace.snapshot_file.unlink(missing_ok=True)
    with failsoft(setup.deployment, cores) as server:
        wait_for_first_pass(server)
        yield server


@contextmanager
def on_a_small_disk(setup: DrillSetup, cores: Cores) -> Iterator[Server]:
    """The state directory is a file system that only the service sees, and `_disk` reaches."""
    state = setup.deployment.workspace.state_dir
    state.mkdir()
    wrapper = ("unshare", "--map-root-user", "--mount", "sh", "-c", _MOUNT_AND_RUN, str(state))
    with copy_only(setup, replace(cores, wrapper=wrapper)) as server:
        _disk(setup.deployment).symlink_to(f"/proc/{server.process.pid}/root{state}")
        yield server
        wait_until(lambda: not live_copy_health(server)["error"], "the copy to be written again")


def with_an_old_rdb_file(setup: DrillSetup, cores: Cores) -> AbstractContextManager[Server]:
    """Save an RDB file whose rows are older and lack a value, then put the right rows back."""
    for view in current_manifest(setup.deployment.workspace.model_dir).schema.views:
        feature = feature_field(view.table, view.features[0].feast_name)
        older = Timestamp(seconds=int(_as_of(setup)) - 86_400).SerializeToString()
        _for_each(setup, setup.keys, "HSET", event_time_field(view.table), older)
        _for_each(setup, setup.keys, "HDEL", feature)
    command(setup.redis, "SAVE")
    setup.rows.send()
    return copy_only(setup, cores)


def after_being_killed(setup: DrillSetup, cores: Cores) -> AbstractContextManager[Server]:
    """Kill three services in turn, each while its copy takes as many changes as it can."""
    for _ in range(3):
        with copy_only(setup, cores) as server, _pushes(setup, 20_000):
            time.sleep(1)
            server.process.send_signal(signal.SIGKILL)
    return copy_only(setup, cores)


def evict(setup: DrillSetup) -> None:
    used = int(command(setup.redis, "INFO", "memory")["used_memory"])
    limit = used - 100 * len(setup.keys)
    command(setup.redis, "CONFIG", "SET", "maxmemory-policy", "allkeys-random", "maxmemory", limit)
    time.sleep(0.2)
    command(setup.redis, "CONFIG", "SET", "maxmemory", 0)
    faults.refill_later(setup)


def corrupt(setup: DrillSetup) -> None:
    view = current_manifest(setup.deployment.workspace.model_dir).schema.views[0]
    feature = feature_field(view.table, view.features[0].feast_name)
    _for_each(setup, setup.keys[::20], "HSET", feature, b"\xff")
    faults.refill_later(setup)


def fill_the_disk_and_pause(setup: DrillSetup) -> None:
    filler = _disk(setup.deployment) / "filler"
    with suppress(OSError), filler.open("wb", buffering=0) as file:
        while True:
            file.write(bytes(4096))
    with _pushes(setup, 2000):
        time.sleep(3)
    faults.pause(setup)
    filler.unlink()


def _pushes(setup: DrillSetup, rate: int) -> AbstractContextManager[None]:
    return pushing(setup.deployment, setup.redis, rate)


def _disk(deployment: Deployment) -> Path:
    return deployment.workspace.root / "state-disk"


def _as_of(setup: DrillSetup) -> float:
    as_of = setup.deployment.workspace.facts().as_of
    assert as_of
    return as_of.timestamp()


def _for_each(setup: DrillSetup, keys: list[bytes], *words: str | bytes) -> None:
    command(setup.redis, "EVAL", _FOR_EACH_KEY, len(keys), *keys, *words)


_SHARED = ("flushed", "restarted-empty", "half-evicted")
LIVE_COPY_FAULTS = {
    **{f"copy-{name}": replace(FAULTS[name], start=copy_only) for name in _SHARED},
    "copy-evicted": StoreFault(evict, start=copy_only),
    "copy-corrupt": StoreFault(corrupt, start=copy_only),
    "copy-restored": StoreFault(faults.restart_empty, start=with_an_old_rdb_file),
    "copy-full-disk": StoreFault(fill_the_disk_and_pause, start=on_a_small_disk),
    "copy-killed": StoreFault(faults.pause, start=after_being_killed),
}
