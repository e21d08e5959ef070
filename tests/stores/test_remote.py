"""Feast's `remote` store, on a real `feast serve`."""

from datetime import UTC, datetime
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
from feast.feature_server_utils import _value_to_native
from feast.protos.feast.types.Value_pb2 import Value
from feast.type_map import feast_value_type_to_python_type, python_values_to_proto_values

from failsoft.core.packed import value_type
from failsoft.core.schema import Feature
from failsoft.store.remote import _serialized
from tests.databases import FeastServer, SqliteFile
from tests.stores.conformance import Conformance
from tests.stores.rides import Rides

MOMENT = datetime(2024, 6, 1, tzinfo=UTC)


@pytest.fixture(scope="module")
def rides(tmp_path_factory):
    root = tmp_path_factory.mktemp("remote")
    writer = Rides.make(root, SqliteFile(root / "online.db").online_store)
    with FeastServer(writer.owner.repo) as server:
        yield writer.read_through(root / "client", server.online_store, server).adopted()


class TestConformance(Conformance):
    follows_by = "reads"


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("float64", float("-inf")),
        ("int64", 2**63 - 1),
        ("bytes_list", [b"\xff", b""]),
        ("double_list", [1.5, float("inf")]),
        ("string_list", []),
        ("string_set", {"a", "b"}),
        ("unix_timestamp_list", [MOMENT]),
        ("uuid", UUID(int=7)),
        ("exact_decimal", Decimal("1.10")),
        ("json", {"a": [1, None]}),
        ("map", {"a": 1, "b": {"c": "d"}}),
        ("map_list", [{"a": 1.5}]),
        ("struct", {"a": 1}),
        ("value_list", [[1, 2], [3]]),
        ("zoned_timestamp", MOMENT.astimezone(ZoneInfo("Asia/Tokyo"))),
    ],
)
def test_what_the_server_writes_as_json_is_read_back(kind, value):
    feast_type = value_type(Feature("feature", kind))
    [stored] = python_values_to_proto_values([value], feast_type)
    read = Value.FromString(_serialized(feast_type, _value_to_native(stored)) or b"")
    assert feast_value_type_to_python_type(read) == feast_value_type_to_python_type(stored)
