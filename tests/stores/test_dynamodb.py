"""DynamoDB, as moto imitates it."""

import json

import httpx
import pytest
from feast.infra.online_stores.helpers import compute_entity_id
from feast.protos.feast.types.EntityKey_pb2 import EntityKey
from feast.protos.feast.types.Value_pb2 import Value

from tests.databases import PrivateDynamoDB
from tests.stores.conformance import Conformance
from tests.stores.rides import RIDES, Rides, assert_is_read, lookups


@pytest.fixture(scope="module")
def rides(tmp_path_factory):
    with PrivateDynamoDB() as server:
        yield Rides.make(tmp_path_factory.mktemp("dynamodb"), server.online_store, server).adopted()


class TestConformance(Conformance):
    follows_by = "reads"


def test_a_throttled_key_is_an_error_and_costs_no_other_row(rides, monkeypatch):
    hot = EntityKey(join_keys=["driver_id"], entity_values=[Value(int64_val=RIDES["driver_id"][1])])
    throttled = {"entity_id": {"S": compute_entity_id(hot)}}

    def throttle(request):
        """As DynamoDB does: leave the key out, or refuse a request that has no other."""
        tables = json.loads(request.get_data())["RequestItems"]
        if throttled not in (keys := tables.get("theirs.drivers", {}).get("Keys", [])):
            return None
        keys.remove(throttled)
        if not (others := {name: table for name, table in tables.items() if table["Keys"]}):
            return {"__type": "ProvisionedThroughputExceededException"}, 400
        body, headers = json.dumps({"RequestItems": others}), dict(request.headers)
        del headers["Content-Length"]
        answer = httpx.post(request.url, content=body, headers=headers).json()
        return answer | {"UnprocessedKeys": {"theirs.drivers": {"Keys": [throttled]}}}

    with rides.serving(breaker_failures=1) as client:
        monkeypatch.setattr(rides.server, "intercept", throttle)
        assert lookups(client, RIDES[:3]) == ["ok", "error", "ok"]
        assert lookups(client, RIDES[:3], "fares") == ["ok"] * 3
        monkeypatch.undo()
        assert_is_read(client)
