"""A steady stream of pushes to Redis, from a process of its own."""

import itertools
import multiprocessing
import random
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager

from google.protobuf.timestamp_pb2 import Timestamp

from failsoft.model.repository import current_manifest
from failsoft.store.redis.naming import event_time_field
from failsoft.store.redis.protocol import pack_command
from failsoft_offline.jobs.private_redis import PrivateRedis
from loadtest.harness.workload import Deployment

_BATCHES_PER_SECOND = 100
_REPLY = b":0\r\n"


@contextmanager
def pushing(deployment: Deployment, redis: PrivateRedis, rate: int) -> Iterator[None]:
    """Give `rate` random rows a second a newer event time. Their values stay the same."""
    views = current_manifest(deployment.workspace.model_dir).schema.views
    fields, keys = [event_time_field(view.table) for view in views], deployment.workload.keys
    arguments = (redis.port, keys, fields, rate)
    process = multiprocessing.get_context("fork").Process(target=_push, args=arguments, daemon=True)
    process.start()
    try:
        yield
    finally:
        process.kill()
        process.join()


def _push(port: int, keys: list[bytes], fields: list[bytes], rate: int) -> None:
    count, began = rate // _BATCHES_PER_SECOND, time.monotonic()
    with socket.create_connection(("127.0.0.1", port)) as connection:
        replies = connection.makefile("rb")
        for batch in itertools.count():
            time.sleep(max(0, began + batch / _BATCHES_PER_SECOND - time.monotonic()))
            now = Timestamp()
            now.GetCurrentTime()
            words = (random.choice(fields), now.SerializeToString())
            rows = random.choices(keys, k=count)
            connection.sendall(b"".join(pack_command(b"HSET", key, *words) for key in rows))
            replies.read(count * len(_REPLY))
