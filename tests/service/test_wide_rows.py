"""Rows of many features: the command that reads them, and decoding their numbers at once."""

import asyncio
import math
import time

import numpy as np
import pytest
import redis
from feast.protos.feast.types.Value_pb2 import Value
from feast.repo_config import RepoConfig
from hypothesis import given
from hypothesis import strategies as st

from failsoft.core.outcomes import ERROR
from failsoft.core.schema import Feature, Key, Schema, View
from failsoft.store.breaker import BreakerConfig
from failsoft.store.keys import text_keys
from failsoft.store.numbers import NUMBER_FIELDS
from failsoft.store.protos import decode_rows
from failsoft.store.redis.naming import event_time_field, feature_field
from failsoft.store.redis.reader import RedisReader

VIEWS = tuple(
    View(f"v{view}", ("id",), tuple(Feature(f"f{view}_{at}", "int64") for at in range(10)))
    for view in range(8)
)
WIDE = Schema((Key("id", "string"),), VIEWS, ())
NUMBERS = {
    "float64": st.floats(allow_nan=False),
    "float32": st.floats(allow_nan=False, width=32),
    "int64": st.integers(-(2**63), 2**63 - 1) | st.integers(-300, 300),
    "int32": st.integers(-(2**31), 2**31 - 1),
    "bool": st.booleans(),
}


@given(kind=st.sampled_from(list(NUMBERS)), data=st.data())
def test_numbers_are_decoded_exactly_whatever_their_neighbours_hold(kind, data):
    whole = NUMBERS[kind].map(
        lambda it: (Value(**{NUMBER_FIELDS[kind]: it}).SerializeToString(), it)
    )
    corrupt = whole.map(lambda it: (it[0][:-1], ERROR)) | st.just((b"\x12\x01a", ERROR))
    nulls = st.sampled_from([(None, None), (b"", None)])
    cells = data.draw(st.lists(whole | nulls, min_size=1)) + data.draw(
        st.lists(corrupt, max_size=1)
    )
    cells = data.draw(
        st.permutations([(*it, it[1] == ERROR and _is_corrupt(kind, it[0])) for it in cells])
    )
    schema = Schema(WIDE.keys, (View("v", ("id",), (Feature("x", kind),)),), ())
    shape = (1, len(cells))
    rows = decode_rows(
        schema, [[it[0] for it in cells]], np.zeros(shape), np.zeros(shape, np.uint8)
    )
    decoded = [None if it != it else it for it in rows.values.cells(0).tolist()]
    assert decoded == [None if is_corrupt else value for _, value, is_corrupt in cells]
    assert np.isnan(rows.times[0]).tolist() == [is_corrupt for *_, is_corrupt in cells]


def _is_corrupt(kind, raw):
    return raw != Value(**{NUMBER_FIELDS[kind]: ERROR}).SerializeToString()


def write(client, entity, views, **others):
    (key,) = text_keys("id", [str(entity)], 3)
    for view in views:
        fields = {event_time_field(view.name): b"\x08\x05"}
        for feature in view.features:
            number = entity * 1000 + WIDE.column_index[feature.name]
            fields[feature_field(view.name, feature.name)] = Value(
                int64_val=number
            ).SerializeToString()
        client.hset(key + b"p", mapping=fields | others)


@pytest.mark.parametrize(
    ("case", "hgetall_calls"),
    [("list", 9), ("table", 1), ("embedding", 1), ("no grant", 0), ("narrow", 0)],
)
def test_the_command_suits_the_hash(redis_server, case, hgetall_calls):
    client = redis.Redis(port=redis_server.port)
    client.config_set("hash-max-listpack-entries", 0 if case == "table" else 512)
    others = {"vector": bytes(1536)} if case == "embedding" else {}
    if case == "table":  # Its order is random, and by chance an event time could come first.
        others = {f"other{at}": "1" for at in range(600)}
    for entity, views in enumerate([VIEWS, VIEWS[::-1], VIEWS[1:]]):
        write(client, entity, views, **others)
    client.execute_command("ACL", "SETUSER", "reader", "on", ">secret", "~*", "+hmget")
    user = ",username=reader,password=secret" if case == "no grant" else ""
    store = {"type": "redis", "connection_string": f"127.0.0.1:{redis_server.port}{user}"}
    config = RepoConfig(project="p", registry="r", provider="local", online_store=store)
    schema = Schema(WIDE.keys, VIEWS[:2], ()) if case == "narrow" else WIDE

    async def read():
        opened = RedisReader(config, WIDE, BreakerConfig(10, 5))
        await opened.open()
        reader = opened.for_schema(schema)
        assert reader.breakers == opened.breakers
        reads = [await reader.read([["0", "1", "2", "3"]], time.monotonic()) for _ in range(3)]
        await opened.close()
        return reads

    expected = np.add.outer(np.arange(len(schema.columns)), [0, 1000, 2000, math.nan])
    expected[:10, 2] = math.nan
    for rows in asyncio.run(read()):
        assert rows.failures is None
        np.testing.assert_array_equal(rows.values.numbers, expected)
        np.testing.assert_array_equal(rows.times, expected[::10] * 0 + 5)
    assert client.info("commandstats").get("cmdstat_hgetall", {}).get("calls", 0) == hgetall_calls
