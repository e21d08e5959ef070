"""No lookup mixes the views of two runs of `materialize`."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from feast import FeatureStore

from failsoft.store.config import load_feast_config
from failsoft_offline.feast_repo.store_reading import read_store
from failsoft_offline.shop.definitions import load_definitions
from failsoft_offline.shop.features import FEATURES
from failsoft_offline.shop.ingestion import ingest_frame
from failsoft_offline.shop.materializing import materialize
from failsoft_offline.shop.offline_store import read_features
from failsoft_offline.shop.online_store import delete_customers, write_rows
from loadtest.harness.shop_builder import make_shop
from tests.offline.shop.shops import feast_of, features_of, lines_of, online

IDS = [f"c{number}" for number in range(60)]
LINES = lines_of(*[(each, "2024-01-05 10:00", "1", 10.0) for each in IDS])


def test_each_lookup_sees_one_write_or_deletion_whole(shop, store_url):
    """The writes have one event time, as corrections do, and all cells of one have one value."""
    shop = make_shop(shop.workspace.root, LINES, redis_url=store_url, model=None)
    config, schema = load_feast_config(shop.workspace, shop.settings), load_definitions(shop).schema
    store, features = feast_of(shop), read_features(shop)

    def write(value):
        frame = features.assign(**dict.fromkeys(FEATURES, float(value)))
        write_rows(store, schema, {view.name: frame for view in schema.views})

    def keep_writing():
        for value in range(1, 16):
            if value % 3 == 0:
                delete_customers(config, IDS)
            write(value)

    write(0)
    seen = set()
    with ThreadPoolExecutor(1) as thread:
        writing = thread.submit(keep_writing)
        while not writing.done():
            rows = read_store(config, schema, [IDS * 5])
            seen |= {frozenset(map(str, row)) for row in rows.values.numbers.T}
        writing.result()
    assert len(seen) > 1
    assert {len(values) for values in seen} == {1}
    assert (online(shop, IDS) == 15).all(axis=None)


def test_a_run_that_stops_between_two_views_leaves_neither_in_sqlite(shop, monkeypatch):
    shop = make_shop(shop.workspace.root, LINES, redis_url=None, model=None)
    before, write, views = online(shop, IDS), FeatureStore.write_to_online_store, []

    def stop_at_the_second(store, view, rows):
        if views:
            raise KeyboardInterrupt
        views.append(view)
        write(store, view, rows)

    ingest_frame(shop, lines_of((IDS[0], "2024-02-05 10:00", "2", 7.0)))
    with monkeypatch.context() as patch:
        patch.setattr(FeatureStore, "write_to_online_store", stop_at_the_second)
        with pytest.raises(KeyboardInterrupt):
            materialize(shop)
    assert online(shop, IDS).equals(before)
    materialize(shop)
    assert online(shop, IDS).equals(features_of(shop).loc[IDS])
    with closing(sqlite3.connect(shop.sqlite_file)) as database:  # A read-only mount needs it.
        assert database.execute("PRAGMA journal_mode").fetchone() == ("delete",)
