import pytest

from failsoft_offline.shop.ingestion import ingest_frame
from failsoft_offline.shop.layout import Shop
from failsoft_offline.shop.simulation import simulate


@pytest.fixture(scope="package")
def small_shop(tmp_path_factory):
    shop = Shop.at(tmp_path_factory.mktemp("small shop"))
    ingest_frame(shop, simulate(400))
    return shop
