"""What an owner adds to a shop's Feast repo."""

import pandas as pd
import pytest

from failsoft.errors import SnapshotError, WorkspaceError
from failsoft_offline.shop.ingestion import ingest_frame
from failsoft_offline.shop.materializing import materialize
from loadtest.harness.shop_builder import make_shop
from tests.offline.commands import forget
from tests.offline.shop.shops import feast_of, in_snapshot, lines_of, online, utc

ADDED = """
from definitions import customer, customer_features
from feast import FeatureView, Field, FileSource
from feast.types import Float64, String

spend = FeatureView(
    name="spend",
    entities=[customer],
    source=customer_features,
    schema=[Field(name="money", dtype=Float64)],
)
loyalty = FeatureView(
    name="loyalty",
    entities=[customer],
    source=FileSource(path="data/tiers.parquet", timestamp_field="at"),
    schema=[Field(name="tier", dtype=String)],
)
"""


def bought(amount):
    return lines_of(*[(customer, "2024-01-05 10:00", "1", amount) for customer in "ab"])


@pytest.fixture
def extended(shop, store_url):
    shop = make_shop(shop.workspace.root, bought(10.0), redis_url=store_url, model=None)
    (shop.repo / "mine.py").write_text(ADDED)
    tiers = {"customer_id": ["a", "b"], "tier": ["gold", "tin"], "at": utc("2024-03-01")}
    pd.DataFrame(tiers).to_parquet(shop.repo / "data" / "tiers.parquet")
    return shop


def added_features(shop):
    rows = [{"customer_id": each} for each in "ab"]
    found = feast_of(shop).get_online_features(["spend:money", "loyalty:tier"], rows).to_dict()
    return found["money"], found["tier"]


def test_added_views_are_materialized_with_corrections_and_without_the_forgotten(extended):
    assert sorted(materialize(extended).added_views) == ["loyalty", "spend"]
    assert added_features(extended) == ([10, 10], ["gold", "tin"])
    ingest_frame(extended, bought(7.0))
    forget(extended.workspace, extended.settings, ["b"])
    materialize(extended)
    assert added_features(extended) == ([7, None], ["gold", None])


def test_a_view_whose_source_fails_does_not_hold_up_the_shop(extended):
    source = extended.repo / "data" / "tiers.parquet"
    pd.read_parquet(source).drop(columns="tier").to_parquet(source)
    ingest_frame(extended, bought(7.0))
    with pytest.raises(SnapshotError, match="cannot materialize loyalty"):
        materialize(extended)
    assert online(extended, "ab")["money"].tolist() == [7, 7]
    assert in_snapshot(extended, ["a"])["money"].tolist() == [7]


def test_definitions_may_import_their_neighbours(shop):
    ingest_frame(shop, bought(1.0))
    definitions = shop.repo / "definitions.py"
    definitions.write_text(definitions.read_text().replace("TTL =", "from days import N\nTTL ="))
    (shop.repo / "days.py").write_text("N = 3")
    assert materialize(shop).customers == 2


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("definitions.py", '"products"', '"shoe_size"', "a view and a service of their own"),
        ("mine.py", "spend =", "spend = 1 / 0 or", "ZeroDivisionError"),
        ("mine.py", '"spend"', '"customer_history"', "Feast refuses"),
    ],
)
def test_mistakes_in_the_repo_are_named(shop, file, old, new, cause):
    ingest_frame(shop, bought(1.0))
    (shop.repo / "mine.py").write_text(ADDED)
    (shop.repo / file).write_text((shop.repo / file).read_text().replace(old, new))
    with pytest.raises(WorkspaceError, match=cause):
        materialize(shop)
