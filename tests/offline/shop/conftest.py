import pytest

from failsoft_offline.shop.layout import Shop
from failsoft_offline.shop.simulation import simulate


@pytest.fixture
def shop(tmp_path):
    """Its folder's name would trip up a pattern or a query."""
    return Shop.at(tmp_path / "a shop's [1]")


@pytest.fixture(scope="session")
def simulated():
    return simulate(300)


@pytest.fixture(params=["redis", "sqlite"])
def store_url(request):
    return request.getfixturevalue("redis_server").url if request.param == "redis" else None
