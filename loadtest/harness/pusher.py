"""The process that `pushes.pushing` starts. It imports little, so that it starts at once."""

import itertools
import random
import socket
import sys
import time

import hiredis
import msgspec
from google.protobuf.timestamp_pb2 import Timestamp

_BATCHES_PER_SECOND = 100
_REPLY = b":0\r\n"


def push(port: int, keys: list[bytes], fields: list[bytes], rate: int) -> None:
    """Set one of the time fields of random keys to the present, until the process is killed."""
    count, began = rate // _BATCHES_PER_SECOND, time.monotonic()
    with socket.create_connection(("127.0.0.1", port)) as connection:
        replies = connection.makefile("rb")
        for batch in itertools.count():
            time.sleep(max(0, began + batch / _BATCHES_PER_SECOND - time.monotonic()))
            now = Timestamp()
            now.GetCurrentTime()
            words = (random.choice(fields), now.SerializeToString())
            commands = ((b"HSET", key, *words) for key in random.choices(keys, k=count))
            connection.sendall(b"".join(map(hiredis.pack_command, commands)))  # type: ignore[arg-type]
            replies.read(count * len(_REPLY))


if __name__ == "__main__":
    push(*msgspec.msgpack.decode(sys.stdin.buffer.read()))
