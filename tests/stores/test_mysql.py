"""MariaDB, on a server whose zone is not UTC."""

from datetime import timedelta

import pandas as pd
import pytest
from feast.protos.feast.types.Value_pb2 import Value

from tests.databases import PrivateMariaDB
from tests.offline.adopt.repos import NOW
from tests.stores.conformance import ListedConformance
from tests.stores.rides import IDS, RIDES, Rides, lookups


@pytest.fixture(scope="module")
def rides(tmp_path_factory):
    root = tmp_path_factory.mktemp("mysql")
    with PrivateMariaDB() as server:
        writer = Rides.make(root, server.online_store, server)
        # With this option, Feast's driver would see no write after its first read.
        yield writer.read_through(
            root / "reader", server.online_store | {"batch_write": True}
        ).adopted()


class TestConformance(ListedConformance):
    pass


def test_a_feature_that_has_left_its_view_does_not_date_the_row(rides):
    for name in ("a_former_feature", "zz_former_feature"):
        rides.write_cell(RIDES["driver_id"][0], name, Value(double_val=1), NOW - timedelta(days=90))
    with rides.serving() as client:
        assert lookups(client) == ["ok"]


def test_a_large_batch_does_not_open_the_breaker(rides):
    ids = pd.concat([IDS] * 200).assign(driver_id=range(1000, 1000 + len(IDS) * 200))
    with rides.reading(deadline=0.5) as (reader, read):
        assert read(ids).failures is None
        assert not reader.breakers[0].is_open


def test_times_that_no_setting_can_put_right_are_named(rides, tmp_path):
    copy = rides.read_through(tmp_path, rides.server.online_store)
    rides.server.execute("SET GLOBAL time_zone = '+02:00'")
    try:
        notes, problems = copy.adopt(), copy.problems()
    finally:
        rides.server.execute("SET GLOBAL time_zone = '+09:00'")
    for found in (notes, problems):
        assert len([each for each in found if "7 h earlier" in each and "in UTC" in each]) == 3
