"""Each workspace has its own Feast project, and so its own keys in a shared Redis."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from failsoft_offline.shop.ingestion import Choices, ingest_frame
from failsoft_offline.shop.layout import Shop, store_at
from failsoft_offline.shop.materializing import materialize
from tests.offline.commands import forget
from tests.offline.shop.shops import feast_of, lines_of, online, redis_contents


def fill(shop, server, amount, kind="shop"):
    lines = lines_of(*[(customer, "2024-01-05", "1", amount) for customer in "abc"])
    ingest_frame(shop, lines, Choices(kind=kind, online_store=store_at(server.url)))
    materialize(shop)


@pytest.mark.parametrize("kind", ["shop", "demo"])
def test_two_shops_made_at_one_path_share_no_keys(shop, redis_server, tmp_path, kind):
    fill(shop, redis_server, 10.0, kind)
    first = Shop.at(shutil.move(shop.workspace.root, tmp_path / "first"))
    fill(shop, redis_server, 20.0, kind)
    assert online(first, "abc")["money"].tolist() == [10] * 3
    assert online(shop, "abc")["money"].tolist() == [20] * 3

    # The docs give this command for removing a shop's rows before its workspace is deleted.
    feast = Path(sys.executable).with_name("feast")
    subprocess.run([feast, "teardown"], cwd=first.repo, check=True, capture_output=True)
    assert len(redis_contents(redis_server)) == 3
    assert online(shop, "abc")["money"].tolist() == [20] * 3


def test_a_deleted_configuration_comes_back_with_the_latest_project(shop, redis_server):
    fill(shop, redis_server, 10.0)
    file = shop.repo / "feature_store.yaml"
    file.write_text(file.read_text().replace(feast_of(shop).project, "failsoft_shop_fc902d"))
    materialize(shop)
    file.unlink()
    fill(shop, redis_server, 20.0)
    assert feast_of(shop).project == "failsoft_shop_fc902d"
    forget(shop.workspace, shop.settings, ["a"])
    assert sum(key.endswith(b"_fc902d") for key in redis_contents(redis_server)) == 2
