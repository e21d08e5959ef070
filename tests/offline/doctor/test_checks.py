"""Each fault is set up for real, and must be named with its remedy."""

import re
import shutil

import pytest
import redis
from feast import ValueType
from feast.types import Float32

from failsoft.errors import SnapshotError
from failsoft.workspace.settings import load_settings
from failsoft_offline.adopt.snapshots import refresh_snapshot
from failsoft_offline.shop.simulation import simulate
from loadtest.harness import topologies
from loadtest.harness.shop_builder import make_shop
from tests.offline.adopt.repos import (
    IDS,
    NOW,
    USERS,
    WEEK,
    Owner,
    batch,
    on_redis,
    plain_definitions,
    plain_owner,
    plain_pipeline,
)
from tests.offline.commands import run_checks
from tests.running import failsoft


@pytest.fixture
def owner(tmp_path, redis_server):
    return adopted(plain_owner(tmp_path, redis_server))


@pytest.fixture(params=["redis", "sqlite"])
def server(request):
    return request.getfixturevalue("redis_server") if request.param == "redis" else None


def adopted(owner):
    owner.adopt(plain_pipeline())
    return owner


def faults(workspace, **flags):
    wrong = [it for it in run_checks(workspace, **flags) if it.verdict == "wrong"]
    return "\n".join(f"{finding.subject}: {finding.text}" for finding in wrong)


def names(owner, pattern, **flags):
    found = faults(owner.workspace, **flags)
    assert re.search(pattern, found), found
    return found


def test_a_project_that_the_registry_lacks(tmp_path, server):
    owner = adopted(plain_owner(tmp_path, server)).configure(project="thiers")
    names(
        owner, r"(?s)project thiers\. It has the project theirs.*rows are under the project theirs"
    )


def test_a_project_that_was_applied_but_is_not_the_one_in_the_store(owner):
    owner.configure(project="staging").apply(*plain_definitions(owner))
    names(owner, "activity: Every id is missing. Its rows are under the project theirs")


def test_a_wrong_database_and_the_hint_in_the_log(owner, redis_server, caplog):
    owner.configure(online_store=on_redis(redis_server, ",db=2"))
    names(owner, "rows are in Redis database 0, and failsoft reads database 2")
    with owner.serving() as client:
        batch(client, IDS)
    assert "Run `failsoft doctor`" in caplog.text


def test_a_wrong_key_type(tmp_path, server):
    owner = plain_owner(tmp_path, server)
    owner.apply(*plain_definitions(owner, key_type=ValueType.INT32))
    names(adopted(owner), "key type int64, and the model asks with int32. Materialize again")


@pytest.mark.filterwarnings("ignore:.*[Ss]erialization")
def test_a_wrong_serialization_version(tmp_path, server):
    owner = adopted(plain_owner(tmp_path, server)).configure(entity_key_serialization_version=2)
    names(owner, "entity_key_serialization_version 3, and feature_store.yaml has 2")


def test_a_view_that_was_never_materialized(tmp_path, server):
    owner = adopted(plain_owner(tmp_path, server, materialized=["activity"]))
    assert "activity" not in names(owner, "account: It was never materialized.*feast materialize")


def test_expired_rows_and_an_expired_snapshot(owner):
    names(owner, "(?s)activity: Its rows have expired.*snapshot: It is too old", as_of=NOW + WEEK)


def test_some_rows_missing(owner, redis_server):
    with redis.Redis(port=redis_server.port) as client:
        client.delete(*client.keys()[:5])
    names(owner, "5 of the 60 rows checked are missing")


def test_corrupt_rows_are_not_taken_for_missing_or_old_ones(owner, redis_server):
    with redis.Redis(port=redis_server.port) as client:
        retyped, valueless, timeless = client.keys()[:3]
        client.set(retyped, "text")
        fields = [it for it in client.hkeys(valueless) if not it.startswith(b"_ts")]
        client.hset(valueless, mapping=dict.fromkeys(fields, b"\xff\xff\xff"))
        client.hset(timeless, "_ts:activity", b"\xff\xff\xff")
    found = names(owner, "activity: 3 of the 60 rows checked are corrupt.*Delete")
    assert "account: 2 of the 60 rows checked are corrupt" in found
    assert len(found.splitlines()) == 2


def test_rows_from_the_future_which_block_later_writes(owner):
    owner.feast.write_to_online_store("account", USERS[:4].assign(plan="pro", at=NOW + WEEK))
    found = names(owner, "account: 4 of the 60 rows checked are dated in the future")
    assert len(found.splitlines()) == 1


@pytest.mark.parametrize(("empty", "verdict"), [(60, "wrong"), (2, "note")])
def test_a_column_that_has_gone_empty_upstream(owner, empty, verdict):
    owner.source("activity", USERS.assign(spend=USERS["spend"].mask(USERS.index < empty)), at=NOW)
    owner.materialize()
    refresh_snapshot(owner.workspace, load_settings(owner.workspace))
    (finding,) = [it for it in run_checks(owner.workspace) if it.verdict != "ok"]
    assert finding.verdict == verdict
    assert f"no value of spend in {empty} of the 60 rows" in finding.text


def test_an_infinite_value_is_blamed_on_the_source(owner):
    spend = USERS["spend"].mask(USERS.index < 2, float("inf"))
    owner.source("activity", USERS.assign(spend=spend), at=NOW)
    owner.materialize()
    refresh_snapshot(owner.workspace, load_settings(owner.workspace))
    found = names(owner, "2 of the 60 rows checked have an infinite value. Correct the source")
    assert len(found.splitlines()) == 1


@pytest.mark.parametrize("name", ["spend", "visits"])
def test_text_where_the_source_should_have_numbers(owner, name):
    owner.source("activity", USERS.assign(**{name: "12 apiece"}))
    cause = rf"source of activity does not have \w+64 values in {name}"
    names(owner, cause)
    with pytest.raises(SnapshotError, match=cause):
        refresh_snapshot(owner.workspace, load_settings(owner.workspace))
    with pytest.raises(SnapshotError, match=cause):
        adopted(owner)


def test_a_remedy_names_the_workspace(owner):
    owner.workspace.snapshot_file.unlink()
    done = failsoft("doctor", "--dir", str(owner.workspace.root), check=False)
    assert f"`failsoft snapshot --dir {owner.workspace.root}`" in done.stdout


def test_a_correction_that_feast_dropped(owner):
    owner.source("activity", USERS.assign(spend=USERS["spend"].mask(USERS.index < 3, 0.0)))
    owner.materialize()
    found = names(owner, "values of spend differ from the offline source's in 3 of .*skip_dedup")
    assert "snapshot" not in found


def test_a_snapshot_of_the_source_from_before_a_correction(tmp_path):
    owner = adopted(plain_owner(tmp_path, materialized=["account"]))
    owner.source("activity", USERS.assign(spend=USERS["spend"].mask(USERS.index < 3, 0.0)))
    owner.materialize()
    names(owner, "snapshot: Its values of spend do not match")
    refresh_snapshot(owner.workspace, load_settings(owner.workspace))
    assert not faults(owner.workspace)


def test_a_store_and_a_snapshot_that_are_behind(owner):
    owner.source("account", USERS.assign(plan="pro"), at=NOW)
    names(owner, "(?s)account: The store is behind.*snapshot: It is old.*`failsoft snapshot`")
    owner.materialize()
    refresh_snapshot(owner.workspace, load_settings(owner.workspace))
    assert not faults(owner.workspace)


def test_a_snapshot_of_another_model_a_damaged_one_and_none(tmp_path):
    owner = plain_owner(tmp_path)
    owner.adopt(plain_pipeline(["spend", "plan"]))
    file = owner.workspace.snapshot_file
    narrow = file.read_bytes()
    adopted(owner)
    file.write_bytes(narrow)
    names(owner, "does not hold activity as the model needs it")
    file.write_bytes(narrow[:100])
    names(owner, "snapshot: .* is damaged")
    file.unlink()
    names(owner, "snapshot: There is none")


def test_a_model_that_does_not_match_the_schema(owner):
    owner.apply(*plain_definitions(owner, spend=Float32, ttl=2 * WEEK))
    found = names(owner, "activity:spend is float64 in the model and float32 in Feast")
    assert "ttl of account is 604,800 s in the model and 1,209,600 s in Feast" in found


def test_a_store_that_is_down(owner, redis_server):
    redis_server.kill()
    assert "snapshot" not in names(owner, "store: The redis store cannot be read")


@pytest.mark.parametrize("topology", [topologies.single, topologies.cluster, topologies.sentinel])
def test_a_workspace_is_checked_with_its_repo_and_without(tmp_path, topology):
    with topology() as store:
        Owner(tmp_path).configure(online_store=store.online_store)
        owner = adopted(plain_owner(tmp_path))
        assert not faults(owner.workspace)
        shutil.rmtree(owner.repo)
        assert not faults(owner.workspace)
        for server in {store.holder_of(bytes([key])) for key in range(50)}:
            topologies.command(server, "FLUSHALL")
        names(owner, "activity: It was never materialized")


def test_a_variable_that_is_not_set(owner, redis_server):
    owner.configure(online_store=on_redis(redis_server, ",password=${THEIR_SECRET}"))
    names(owner, "store: .* Set THEIR_SECRET, which feature_store.yaml names")


def test_a_sqlite_store_without_a_file_is_one_fault(tmp_path):
    shop = make_shop(tmp_path, simulate(150), model="logistic")
    shop.sqlite_file.unlink()
    assert "customer_" not in names(shop, "store: It was never materialized.*failsoft materialize")


def test_a_shop_is_judged_at_its_as_of_date(tmp_path, redis_server):
    shop = make_shop(tmp_path, simulate(150), redis_url=redis_server.url, model="logistic")
    assert not faults(shop.workspace)
    with redis.Redis(port=redis_server.port) as client:
        client.flushall()
    (shop.workspace.model_dir / "pipeline.joblib").write_bytes(b"")
    names(shop, "(?s)model: .*damaged.*never materialized.*`failsoft materialize`")
