"""Checks that our version of Feast's Redis layout equals Feast's own helpers."""

import math

import pytest
from feast.infra.online_stores.helpers import _mmh3, _redis_key
from feast.protos.feast.types.EntityKey_pb2 import EntityKey
from feast.protos.feast.types.Value_pb2 import Value
from feast.repo_config import RepoConfig
from hypothesis import given
from hypothesis import strategies as st

from failsoft.core.outcomes import ERROR
from failsoft.core.schema import Feature, Key, Schema, View
from failsoft.store.keys import parse_key, text_keys
from failsoft.store.protos import entity_key
from failsoft.store.redis.layout import HashLayout, decode_replies
from failsoft.store.redis.naming import feature_field, key_suffix
from failsoft.store.redis.protocol import pack_command
from tests.service.site import SCHEMA

CONFIG = RepoConfig(project="p", registry="r", provider="local", entity_key_serialization_version=3)
IDS = {
    "string": st.text(),
    "int32": st.integers(-(2**31), 2**31 - 1),
    "int64": st.integers(-(2**63), 2**63 - 1),
}


@given(
    types=st.dictionaries(st.text(min_size=1), st.sampled_from(list(IDS)), min_size=1, max_size=3),
    data=st.data(),
)
def test_keys_are_feasts(types, data):
    keys = tuple(Key(name, kind) for name, kind in types.items())
    view = View("view", tuple(types), (Feature("x"),))
    schema = Schema(keys, (view,), ("x",))
    row = [data.draw(IDS[key.type]) for key in keys]
    layout = HashLayout(schema, schema.key_groups[0], CONFIG)
    ours = layout.keys([[each] for each in row], slice(0, 1))
    assert ours == [_redis_key("p", entity_key(view, keys, row))]


@given(key=st.text("ab%0\r\n", min_size=1), ids=st.lists(st.text("é%b0\r\n"), max_size=4))
def test_commands_for_text_ids_have_feasts_keys(key, ids):
    view = View("%b", (key,), (Feature("x"),))
    schema = Schema((Key(key, "string"),), (view,), ("x",))
    keys = [_redis_key("p", entity_key(view, schema.keys, [each])) for each in ids]
    commands = HashLayout(schema, schema.key_groups[0], CONFIG).commands([ids], slice(0, len(ids)))
    assert commands == [
        pack_command(b"HMGET", each, feature_field("%b", "x"), b"_ts:%b") for each in keys
    ]


@given(join_key=st.text(min_size=1), text=st.text(), version=st.sampled_from([2, 3]))
def test_a_text_key_is_feasts_and_is_parsed_again(join_key, text, version):
    feasts = EntityKey(join_keys=[join_key], entity_values=[Value(string_val=text)])
    (key,) = text_keys(join_key, [text], version)
    assert key + key_suffix(CONFIG) == _redis_key("p", feasts, version)
    assert parse_key(key + b"p", (join_key,), version) == (("string",), [text.encode()], b"p")
    assert parse_key(key, (join_key + "x",), version) is None


@given(table=st.text(), feature=st.text())
def test_fields_are_feasts(table, feature):
    assert feature_field(table, feature) == _mmh3(f"{table}:{feature}")


def double(number):
    return Value(double_val=number).SerializeToString()


CORRUPT = "corrupt"
good_cells = st.floats(allow_nan=False).map(lambda number: (double(number), number))
odd_cells = st.sampled_from(
    [
        (None, math.nan),
        (b"", math.nan),
        (Value(int64_val=3).SerializeToString(), 3),
        (double(1)[:-1], CORRUPT),
        (double(1) + b"\xff", CORRUPT),
        (Value(string_val="1234567").SerializeToString(), CORRUPT),
    ]
)
rows_of = lambda cells: st.lists(st.lists(cells, min_size=4, max_size=4), min_size=1, max_size=5)  # noqa: E731


@given(rows=rows_of(good_cells) | rows_of(good_cells | odd_cells))
def test_each_cell_is_decoded_whatever_its_neighbours_hold(rows):
    replies = [[*(raw for raw, _ in row), b"\x08\x05", None] for row in rows]
    decoded = decode_replies(SCHEMA, [HashLayout(SCHEMA, SCHEMA.key_groups[0], CONFIG)], replies)
    values = [value for row in rows for _, value in row]
    expected = [math.nan if value == CORRUPT else value for value in values]
    numbers = decoded.values.numbers.T.ravel().tolist()
    assert numbers == pytest.approx(expected, rel=0, abs=0, nan_ok=True)
    corrupt = [CORRUPT in values[start : start + 2] for start in range(0, len(values), 2)]
    failures = [0] * len(corrupt) if decoded.failures is None else decoded.failures.T.ravel()
    assert list(failures) == [ERROR * each for each in corrupt]
    times = [math.nan if corrupt[0] else 5, math.nan]
    assert decoded.times[:, 0].tolist() == pytest.approx(times, nan_ok=True)
