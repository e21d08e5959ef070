"""Stores that are read through Feast's drivers, and what `adopt` proves about them."""

import time
from itertools import count

import numpy as np
import pytest
from feast.online_config import OnlineConfig
from feast.protos.feast.types.Value_pb2 import Value
from hypothesis import given
from hypothesis import strategies as st

from failsoft.store.pace import Pace
from failsoft_offline.adopt.errors import AdoptionError
from tests.databases import DurableRedis
from tests.service.other_store import OTHER, OtherOnlineStore
from tests.stores.rides import IDS, RIDES, Rides, assert_is_read, assert_scores, lookups, newcomers

READ = OtherOnlineStore.online_read


@pytest.fixture(scope="module")
def rides(tmp_path_factory):
    tags = {"drivers": {"team": "fleet"}}
    return Rides.make(tmp_path_factory.mktemp("other"), OTHER, tags=tags).adopted()


def use_driver(monkeypatch, read):
    def online_read(driver, config, table, entity_keys, requested_features):
        return read(driver, config, table, entity_keys, requested_features)

    monkeypatch.setattr(OtherOnlineStore, "online_read", online_read)


def by_key(key):
    return key.SerializeToString()


def hits_only(driver, config, table, keys, names):
    """As Elasticsearch's driver answers."""
    return [row for row in READ(driver, config, table, sorted(keys, key=by_key), names) if row[1]]


def in_order_of_keys(driver, config, table, keys, names):
    return READ(driver, config, table, sorted(keys, key=by_key), names)


def missing_rows_first(driver, config, table, keys, names):
    return sorted(
        in_order_of_keys(driver, config, table, keys, names), key=lambda row: bool(row[1])
    )


@pytest.mark.parametrize("read", [hits_only, in_order_of_keys, missing_rows_first])
def test_a_driver_with_an_order_of_its_own_swaps_no_rows(rides, monkeypatch, read):
    use_driver(monkeypatch, read)
    with rides.serving() as client:
        for rows in (RIDES[::-1], RIDES, RIDES[5:7], RIDES.sample(frac=1, random_state=0)):
            assert not any(each["degraded"] for each in assert_scores(client, rows))
        assert lookups(client, newcomers(900, 3, 901)) == ["not_found", "ok", "not_found"]


def test_an_answer_that_is_the_same_in_reverse_proves_no_order(rides, monkeypatch):
    def read(driver, config, table, keys, names):
        """The absent id comes first, and the others in rising order."""
        rising = sorted(keys, key=lambda key: [each.int64_val for each in key.entity_values])
        return READ(driver, config, table, rising, names)

    use_driver(monkeypatch, read)
    monkeypatch.setattr(Pace, "record", lambda pace, *_: setattr(pace, "rows", 2))
    with rides.reading() as (_, read_rows):
        for _ in range(2):
            assert np.isnan(read_rows(newcomers(900, 3)).times[0]).tolist() == [True, False]


def test_a_driver_gets_the_views_entities_and_tags(rides, monkeypatch):
    def read(driver, config, table, *arguments):
        seen[table.name] = table
        return READ(driver, config, table, *arguments)

    seen = {}
    use_driver(monkeypatch, read)
    with rides.reading():
        assert len(seen) == 3
    for view in map(rides.owner.feast.get_feature_view, ["drivers", "fares"]):
        for part in ("entities", "entity_columns", "features", "tags", "ttl"):
            assert getattr(seen[view.name], part) == getattr(view, part)


def test_a_slow_driver_gets_chunks_that_fit_the_deadline(rides, monkeypatch):
    def read(driver, config, table, keys, names):
        time.sleep(0.012 * len(keys))
        return READ(driver, config, table, keys, names)

    use_driver(monkeypatch, read)
    with rides.reading(deadline=0.55) as (_, read_rows):  # All rows at once take longer.
        assert read_rows(IDS).failures is None


@given(st.floats(0, 0.3), st.floats(1e-6, 0.03))
def test_chunks_grow_to_what_a_store_can_do_and_never_miss_the_deadline(distance, per_row):
    pace, times = Pace(deadline_seconds=1, most_rows=500), []
    for _ in range(30):
        times.append(distance + per_row * pace.rows)
        pace.record(pace.rows, times[-1])
    assert max(times) < 0.7
    assert pace.rows == 500 or times[-1] > 0.3


def needs_the_source(driver, config, table, *arguments):
    assert table.batch_source
    return READ(driver, config, table, *arguments)


def empty_without_the_source(driver, config, table, keys, names):
    return (
        READ(driver, config, table, keys, names)
        if table.batch_source
        else [(None, None)] * len(keys)
    )


def mixes_rows_of_a_batch(driver, config, table, keys, names):
    rows = READ(driver, config, table, keys, names)
    extra = {"rating": Value(double_val=0)} if len(keys) > 1 else {}
    return [(at, values and values | extra) for at, values in rows]


@pytest.mark.parametrize(
    "read", [needs_the_source, empty_without_the_source, mixes_rows_of_a_batch]
)
def test_adopt_refuses_a_store_that_it_reads_unlike_the_sdk(rides, tmp_path, monkeypatch, read):
    copy = rides.read_through(tmp_path, OTHER)
    before = {path: path.read_bytes() for path in copy.owner.workspace.root.glob("*.*")}
    use_driver(monkeypatch, read)
    with pytest.raises(
        AdoptionError, match=r"cannot serve the .*OtherOnlineStore store: for drivers"
    ):
        copy.adopt()
    assert {path: path.read_bytes() for path in before} == before


def test_adopt_takes_a_store_whose_rows_change_while_it_compares_them(rides, tmp_path, monkeypatch):
    def read(*arguments):
        rating = {"rating": Value(double_val=next(writes))}
        return [(at, values and values | rating) for at, values in READ(*arguments)]

    writes = count()
    use_driver(monkeypatch, read)
    assert rides.read_through(tmp_path, OTHER).adopt() == []


def test_adopt_warns_of_a_store_that_is_empty_or_out_of_reach(rides, tmp_path):
    with DurableRedis() as server:
        copy = rides.read_through(tmp_path, server.online_store)
        assert ["has none of the rows" in note for note in copy.adopt()] == [True] * 3
    [note] = copy.adopt()
    assert note.startswith("The redis store cannot be read")


def test_a_view_in_sequence_mode_is_refused(rides, tmp_path):
    owner = rides.read_through(tmp_path, OTHER).owner
    view = owner.feast.get_feature_view("fares")
    view.online_config = OnlineConfig(mode="sequence", write_mode="append")
    owner.feast.registry.apply_feature_view(view, "theirs")
    with pytest.raises(AdoptionError, match="fares is in sequence mode"):
        Rides(owner, owner).adopt()


def test_each_part_of_a_hybrid_store_fails_alone(tmp_path):
    with DurableRedis() as server:
        stores = [
            {"type": "redis", "conf": {"connection_string": f"127.0.0.1:{server.port}"}},
            {"type": "sqlite", "conf": {"path": str(tmp_path / "online.db")}},
        ]
        places = {"drivers": "redis", "fares": "sqlite", "prices": "redis"}
        tags = {view: {"kept_in": store} for view, store in places.items()}
        # Feast cannot materialize into a hybrid store, so each part is filled by itself.
        rides = Rides.make(tmp_path, {"type": "sqlite", **stores[1]["conf"]}, tags=tags)
        rides.owner.configure(online_store=server.online_store).materialize("drivers", "prices")
        hybrid = {"type": "hybrid", "online_stores": stores, "routing_tag": "kept_in"}
        rides.owner.configure(online_store=hybrid)
        with rides.adopted().serving() as client:
            assert_is_read(client)
            server.kill()
            [result] = assert_scores(client, RIDES[:1])
    outcomes = {view: each["lookup"] for view, each in result["views"].items()}
    assert outcomes == {"drivers": "error", "fares": "ok", "prices": "error"}
