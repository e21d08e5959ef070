import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import redis

from failsoft.errors import CredentialsError, SettingsError, SnapshotError, StoreError
from failsoft.features.snapshot import Snapshot
from failsoft.model.repository import current_manifest
from failsoft_offline.jobs.private_redis import PrivateRedis
from failsoft_offline.shop.exports import ExportOptions
from failsoft_offline.shop.ingestion import Choices, ingest, ingest_frame
from failsoft_offline.shop.layout import Shop, store_at
from failsoft_offline.shop.materializing import materialize, snapshot_shop
from failsoft_offline.shop.offline_store import read_features
from loadtest.harness.shop_builder import make_shop
from loadtest.harness.topologies import cluster, command, sentinel, single
from tests.offline.shop.shops import (
    feast_of,
    features_of,
    in_snapshot,
    lines_of,
    online,
    redis_contents,
    utc,
)

LINES = lines_of(*[(customer, "2024-01-05 10:00", "1", 10.0) for customer in "abcde"])
ADDED_VIEW = """
from definitions import customer, customer_features
from feast import FeatureView, Field
from feast.types import Float32

schema = [Field(name="money", dtype=Float32)]
spend = FeatureView(name="spend", entities=[customer], source=customer_features, schema=schema)
"""


@pytest.fixture
def small(shop, store_url):
    return make_shop(shop.workspace.root, LINES, redis_url=store_url, model=None)


def assert_consistent(shop, ever=tuple("abcde")):
    features = features_of(shop)
    assert online(shop, ever).dropna(how="all").equals(features)
    assert in_snapshot(shop, ever).equals(features)


def test_redis_holds_the_bytes_that_the_feast_command_writes(shop, simulated, redis_server):
    shop = make_shop(shop.workspace.root, simulated, redis_url=redis_server.url, model=None)
    ingest_frame(shop, simulated, Choices(as_of=utc("2025-12-31T06:30:15.25")))
    materialize(shop)
    ours = redis_contents(redis_server)
    redis.Redis(port=redis_server.port).flushall()
    for arguments in (["apply"], ["materialize", "2025-12-01", "2026-01-01"]):
        feast = Path(sys.executable).with_name("feast")
        subprocess.run([feast, *arguments], cwd=shop.repo, check=True, capture_output=True)
    assert len(ours) == len(features_of(shop)) > 290
    assert redis_contents(redis_server) == ours


def test_a_correction_reaches_the_store_at_the_same_date_and_at_an_earlier_one(small):
    ingest_frame(small, lines_of(("a", "2024-01-05 10:00", "1", 7.0)))
    materialize(small)
    assert online(small, ["a"])["money"].tolist() == [7]
    ingest_frame(small, LINES[1:], Choices(as_of=utc("2024-01-05T22:00")))
    materialize(small)
    assert_consistent(small)


def test_customers_without_orders_leave_the_store_and_the_snapshot(small):
    ingest_frame(small, LINES[:1].assign(cancelled=True))
    assert ingest_frame(small, LINES[1:2], Choices(replace=True)).departed == 4
    assert ingest_frame(small, LINES[2:3]).departed == 3
    assert materialize(small).removed == 3
    assert list(features_of(small).index) == ["b", "c"]
    assert_consistent(small)
    assert materialize(small).removed == 0


def test_a_source_that_lost_most_rows_changes_nothing_without_force(small):
    before = online(small, "abcde")
    read_features(small)[:2].assign(money=0.0).to_parquet(small.features_file)
    for run in (materialize, snapshot_shop):
        with pytest.raises(SnapshotError, match="--force"):
            run(small)
    assert online(small, "abcde").equals(before)
    assert in_snapshot(small, list("abcde")).equals(before)
    assert snapshot_shop(small, force=True).rows["customer_history"] == 2


@pytest.mark.parametrize("damage", [b"", b"\xff" * 64, None])
def test_a_damaged_registry_is_built_again(small, damage):
    registry = small.repo / "data" / "registry.db"
    registry.write_bytes(registry.read_bytes()[:-30] if damage is None else damage)
    materialize(small)
    assert_consistent(small)


def test_a_workspace_can_be_moved(small, tmp_path):
    moved = Shop.at(shutil.move(small.workspace.root, tmp_path / "elsewhere"))
    ingest_frame(moved, lines_of(("a", "2024-01-09", "2", 1.0)))
    materialize(moved)
    assert_consistent(moved)
    assert not small.workspace.root.exists()


def test_a_changed_ttl_reaches_the_snapshot(shop):
    ingest_frame(shop, LINES)
    definitions = shop.repo / "definitions.py"
    definitions.write_text(definitions.read_text().replace("days=45", "days=1"))
    materialize(shop)
    assert Snapshot(shop.workspace.snapshot_file).header.schema.ttls.tolist() == [[86_400]] * 2


def test_email_ids_are_marked_in_the_manifest(shop, simulated, tmp_path):
    shop = make_shop(shop.workspace.root, simulated, model="logistic")
    assert not current_manifest(shop.workspace.model_dir).schema.keys[0].case_folded
    export = tmp_path / "orders.csv"
    export.write_text("Email,Date,Amount\nAnn@Example.com,2026-01-01,5\n")
    ingest(shop, export, ExportOptions(), Choices(replace=True))
    materialize(shop)
    assert current_manifest(shop.workspace.model_dir).schema.keys[0].case_folded


@pytest.mark.parametrize("topology", [single, cluster, sentinel])
def test_every_topology_holds_what_feast_writes_with_a_key_ttl_and_an_added_view(shop, topology):
    with topology() as nodes:
        holders = {nodes.holder_of(bytes([key])) for key in range(50)}

        def taken():
            held = {}
            for server in holders:
                for key, fields in redis_contents(server).items():
                    held[key] = fields, 500 < command(server, "TTL", key) <= 600
                command(server, "FLUSHALL")
            return held

        store = nodes.online_store | {"key_ttl_seconds": 600}
        ingest_frame(shop, LINES, Choices(online_store=store))
        (shop.repo / "mine.py").write_text(ADDED_VIEW)
        materialize(shop)
        ours = taken()
        feast_of(shop).materialize(utc("2024-01-01"), utc("2024-02-01"))
        assert ours == taken()
    assert [(len(fields), expires) for fields, expires in ours.values()] == [(10, True)] * 5


@pytest.mark.parametrize("topology", [cluster, sentinel])
def test_clusters_and_sentinels_are_written_to_and_deleted_from(shop, topology):
    with topology() as nodes:
        store = {"type": "redis"} | nodes.online_store
        for lines in (LINES, LINES[:3]):
            ingest_frame(shop, lines, Choices(replace=True, online_store=store))
            materialize(shop)
            assert_consistent(shop)


def test_the_password_comes_from_the_environment(shop, monkeypatch):
    with PrivateRedis("--requirepass", "hunter2") as server:
        url = server.url.replace("//", "//:hunter2@")
        ingest_frame(shop, LINES, Choices(online_store=store_at(url)))
        with pytest.raises(CredentialsError, match="FAILSOFT_REDIS_PASSWORD"):
            materialize(shop)
        assert materialize(Shop.at(shop.workspace.root, redis_url=url)).customers == 5
        monkeypatch.setenv("FAILSOFT_REDIS_PASSWORD", "hunter2")
        materialize(shop)
        assert_consistent(shop)


def test_a_redis_that_is_down_is_named(shop, redis_server):
    redis_server.kill()
    with pytest.raises(StoreError, match=f"Redis at 127.0.0.1:{redis_server.port}.*refused"):
        make_shop(shop.workspace.root, LINES, redis_url=redis_server.url, model=None)


def test_a_full_redis_is_reported_without_an_id(shop):
    with PrivateRedis("--maxmemory", "1") as server:
        lines = LINES.assign(customer="somebody")
        with pytest.raises(StoreError, match="maxmemory") as refusal:
            make_shop(shop.workspace.root, lines, redis_url=server.url, model=None)
    assert "somebody" not in str(refusal.value)
    assert not shop.workspace.snapshot_file.exists()


def test_the_registry_notes_each_materialization(small):
    ingest_frame(small, LINES, Choices(as_of=utc("2024-01-08")))
    materialize(small)
    for view in feast_of(small).list_feature_views():
        ends = [end for _, end in view.materialization_intervals]
        assert ends == [utc("2024-01-06"), utc("2024-01-08")]
    ingest_frame(small, lines_of(("a", "2024-01-09", "2", 1.0)))
    feast_of(small).materialize_incremental(utc("2024-02-01"))
    assert online(small, "abcde").equals(features_of(small))


def test_keys_expire_as_configured_even_after_redis_is_named_again(shop, redis_server):
    store = store_at(redis_server.url)
    for online_store in (store | {"key_ttl_seconds": 600}, store):
        ingest_frame(shop, LINES, Choices(online_store=online_store))
    materialize(shop)
    with redis.Redis(port=redis_server.port) as client:
        assert [500 < client.ttl(key) <= 600 for key in client.scan_iter()] == [True] * 5


def test_shops_that_share_a_redis_keep_their_own_rows(tmp_path, redis_server):
    shops = [
        make_shop(
            tmp_path / name, LINES.assign(amount=amount), redis_url=redis_server.url, model=None
        )
        for name, amount in (("one", 1.0), ("two", 2.0))
    ]
    for each in shops:
        assert_consistent(each)


def test_feast_apply_in_a_copy_leaves_the_original_alone(shop, tmp_path):
    def apply(repo):
        feast = Path(sys.executable).with_name("feast")
        subprocess.run([feast, "-c", repo, "apply"], check=True, capture_output=True)

    shop = make_shop(shop.workspace.root, LINES, model=None)
    apply(shop.repo)
    copy = Shop.at(shutil.copytree(shop.workspace.root, tmp_path / "copy"))
    apply(copy.repo)
    assert_consistent(shop)
    assert_consistent(copy)


@pytest.mark.parametrize("address", ["127.0.0.1:{},hunter=2", "127.0.0.1:{},password=true", "db=1"])
def test_an_address_that_the_client_does_not_take_is_not_quoted(shop, redis_server, address):
    store = {"type": "redis", "connection_string": address.format(redis_server.port)}
    ingest_frame(shop, LINES, Choices(online_store=store))
    with pytest.raises(SettingsError, match="connection_string") as refusal:
        materialize(shop)
    assert "hunter" not in str(refusal.value)
