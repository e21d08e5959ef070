import pytest

from tests.databases import DurableRedis
from tests.stores.conformance import ListedConformance
from tests.stores.rides import Rides


@pytest.fixture(scope="module")
def rides(tmp_path_factory):
    with DurableRedis() as server:
        yield Rides.make(tmp_path_factory.mktemp("redis"), server.online_store, server).adopted()


class TestConformance(ListedConformance):
    follows_by = "notifications"
