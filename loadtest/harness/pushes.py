"""A steady stream of pushes to Redis, from a process of its own."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from failsoft.model.repository import current_manifest
from failsoft.store.redis.naming import event_time_field
from failsoft_offline.jobs.private_redis import PrivateRedis
from loadtest.harness.errors import LoadTestError
from loadtest.harness.servers import CHECKOUT
from loadtest.harness.workload import Deployment


@contextmanager
def pushing(deployment: Deployment, redis: PrivateRedis, rate: int) -> Iterator[None]:
    """Give `rate` random rows a second a newer event time. Their values stay the same."""
    views = current_manifest(deployment.workspace.model_dir).schema.views
    fields = [event_time_field(view.table) for view in views]
    command = [sys.executable, "-m", "loadtest.harness.pusher"]
    with subprocess.Popen(command, cwd=CHECKOUT, stdin=subprocess.PIPE) as process:
        assert process.stdin
        try:
            with process.stdin as arguments:
                keys = deployment.workload.keys
                arguments.write(msgspec.msgpack.encode((redis.port, keys, fields, rate)))
            yield
            if process.poll() is not None:
                raise LoadTestError("The pushes stopped early.")
        finally:
            process.kill()
