"""The live copy follows real stores, and copies none of their damage."""

import stat
from contextlib import contextmanager
from datetime import timedelta

import pandas as pd
import pytest

import failsoft
from failsoft.features.live.database import FILE
from failsoft.features.live.setup import erase_forgotten
from failsoft.features.snapshot import write_snapshot
from failsoft.workspace.forgotten import Forgotten
from failsoft_offline.jobs.private_redis import PrivateRedis
from loadtest.harness.topologies import cluster, command, sentinel
from tests.running import eventually
from tests.service.site import (
    NOW,
    ROWS,
    SCHEMA,
    SQLITE,
    VIEWS,
    Site,
    expected_scores,
    lookups,
    random_rows,
    redis_key,
    redis_store,
    sources,
)

PUSHED = random_rows(len(ROWS), seed=5, age_days=0)
STRANGER = PUSHED[:1].set_axis(["stranger"]).rename_axis("user_id")
OUTAGE = [{"kind": "error"}]


def live(client):
    return client.get("/readyz").json()["live_copy"]


@contextmanager
def following(site, **flags):
    """A service whose copy has had its first pass."""
    with site.serving_chaos(**{"refresh_seconds": 60} | flags) as client:
        eventually(lambda: live(client)["is_complete"])
        yield client


def copy_has(client, rows):
    """Whether the fallback gives these rows' scores."""
    results = client.batch(rows.index, faults=OUTAGE)
    scores = [result["score"] for result in results]
    is_copied = all(sources(result) == {"snapshot"} for result in results)
    return is_copied and scores == pytest.approx(expected_scores(rows), abs=1e-12)


def lost_rows(client, kind="lost_rows"):
    return set(live(client)[kind].values())


def copy_file(site):
    return site.workspace.state_dir / "serve-0" / FILE


def test_a_pushed_row_that_nobody_asked_for_outlives_the_store_and_a_restart(site, redis_server):
    site.snapshot()
    rows = pd.concat([PUSHED[:5], STRANGER, ROWS[5:]])
    with following(site) as client:
        site.write(rows[:6])
        eventually(lambda: copy_has(client, rows))
        assert live(client)["follows_by"] == "notifications"
        assert client.score("stranger", faults=OUTAGE)["views"]["visits"]["lag_seconds"] < 10
        redis_server.kill()
        assert sources(client.score("stranger")) == {"snapshot"}
    site.workspace.snapshot_file.unlink()
    with following(site) as client:
        assert client.get("/readyz").status_code == 200
        assert copy_has(client, rows)
        with failsoft.open(site.workspace.root, as_of=NOW) as python:
            answer = python.score({"user_id": "stranger"})
    assert answer.score == pytest.approx(expected_scores(STRANGER)[0], abs=1e-12)
    assert stat.S_IMODE(copy_file(site).stat().st_mode) == 0o600
    assert not any(b"stranger" in file.read_bytes() for file in copy_file(site).parent.iterdir())


def test_a_snapshot_file_that_equals_the_store_is_as_fresh_until_a_row_changes(site, redis_server):
    site.snapshot()
    with following(site) as client:
        copy = client.service.scorer.resolver.copy
        assert copy.view("visits").same_as_file
        assert copy_has(client, ROWS)
        assert client.score(7, faults=OUTAGE)["views"]["visits"]["lag_seconds"] < 3600
        command(redis_server, "DEL", redis_key("7"))
        eventually(lambda: sources(client.score(7)) == {"fill"})
        site.snapshot(ROWS.drop("7"))
        eventually(lambda: copy.view("visits").same_as_file)
        site.write(PUSHED[:1])
        eventually(lambda: copy_has(client, pd.concat([PUSHED[:1], ROWS[1:7]])))


def test_without_notifications_passes_find_new_and_deleted_rows(site, redis_server):
    command(redis_server, "ACL", "SETUSER", "default", "-client|tracking")
    with following(site, refresh_seconds=0.3) as client:
        site.write(STRANGER)
        command(redis_server, "DEL", redis_key("7"))
        eventually(lambda: copy_has(client, STRANGER) and sources(client.score(7)) == {"fill"})
        health = live(client)
    assert (health["follows_by"], health["missing_grants"]) == ("passes", ["+client|tracking"])


def test_with_only_hmget_it_copies_what_it_reads_and_names_the_grants(site, redis_server):
    command(redis_server, "ACL", "SETUSER", "reader", "on", ">pw", "~*site", "+hmget")
    url = f"redis://reader:pw@127.0.0.1:{redis_server.port}"
    with site.serving_chaos(refresh_seconds=60, redis_url=url) as client:
        eventually(lambda: live(client)["follows_by"] == "reads")
        assert not any(result["degraded"] for result in client.batch(ROWS.index[:8]))
        some = {"features": ["visits:sessions", "orders:spend"], "entities": {"user_id": ["8"]}}
        results = client.post("/get-online-features", json=some).json()["results"]
        assert [it["values"][0] for it in results[1:]] == [*ROWS.loc["8", ["sessions", "spend"]]]
        eventually(lambda: copy_has(client, ROWS[:9]))
        assert sources(client.score(9, faults=OUTAGE)) == {"fill"}
        health = client.get("/readyz").json()
    assert (health["ready"], health["degraded"]) == (True, [])
    assert health["live_copy"]["missing_grants"] == ["+client|tracking", "+info", "+scan"]


def test_each_node_of_a_cluster_is_followed_even_while_one_is_down(tmp_path):
    with cluster() as nodes, following(site := Site.make(tmp_path, nodes.online_store)) as client:
        site.write(PUSHED)
        eventually(lambda: copy_has(client, PUSHED))
        dead = nodes.servers[0]
        user = next(it for it in ROWS.index if nodes.holder_of(redis_key(it)) is not dead)
        later = ROWS.loc[[user]].assign(event_timestamp=NOW + timedelta(seconds=5))
        site.write(later.assign(spend=1.0, event_timestamp=NOW + timedelta(seconds=2)))
        dead.kill()
        site.write(later)
        eventually(lambda: copy_has(client, pd.concat([later, PUSHED.drop(user)])))


def test_a_sentinel_failover_is_followed(tmp_path):
    with sentinel() as servers:
        site = Site.make(tmp_path, servers.online_store)
        servers.wait_until_replicated()
        with following(site) as client:
            servers.primary.kill()
            eventually(lambda: not client.score(1)["degraded"])
            site.write(STRANGER)
            eventually(lambda: copy_has(client, STRANGER))
            assert lost_rows(client) == {0}


def flush(server):
    command(server, "FLUSHALL")


def restart_empty(server):
    server.kill()
    server.start()


def evict_one(server):
    command(server, "PEXPIRE", redis_key("7"), 10**9)
    command(server, "CONFIG", "SET", "maxmemory-policy", "volatile-random", "maxmemory", 1)
    command(server, "CONFIG", "SET", "maxmemory", 0)


def delete_many(server):
    command(server, "DEL", *map(redis_key, ROWS.index[:10]))


def corrupt_one(server):
    for view in VIEWS:
        command(server, "HSET", redis_key("7"), f"_ts:{view}", b"\xff\xff")


@pytest.mark.parametrize(
    ("damage", "count"),
    [(flush, 300), (restart_empty, 300), (evict_one, 1), (delete_many, 10), (corrupt_one, 1)],
)
def test_damage_removes_nothing_and_is_reported(site, redis_server, damage, count):
    with following(site) as client:
        damage(redis_server)
        eventually(lambda: lost_rows(client) == {count})
        assert copy_has(client, ROWS)
        assert sources(client.score(7)) == {"snapshot"}
        assert f"lost {count} rows of visits" in str(client.get("/readyz").json()["degraded"])
        assert f'lost_rows{{feature_view="visits"}} {count}.0' in client.get("/metrics").text
        command(redis_server, "DEL", redis_key("7"))
        site.write(PUSHED)
        eventually(lambda: lost_rows(client) == {0} and copy_has(client, PUSHED))


def test_deleted_and_expired_rows_leave_the_copy_and_mask_the_snapshot(site, redis_server):
    site.snapshot()
    expiring, kept = ROWS.index[100:200], ROWS.drop(["7", *ROWS.index[100:200]])
    with following(site) as client:
        command(redis_server, "DEL", redis_key("7"))
        eventually(lambda: sources(client.score(7)) == {"fill"})
        script = "for _, key in ipairs(KEYS) do redis.call('PEXPIRE', key, 2500) end"
        command(redis_server, "EVAL", script, len(expiring), *map(redis_key, expiring))
        eventually(lambda: all(sources(it) == {"fill"} for it in client.batch(expiring)))
        assert lost_rows(client) == {0}
        assert copy_has(client, kept)


def test_without_pttl_expired_keys_count_as_vanished_rows(site, redis_server):
    command(redis_server, "ACL", "SETUSER", "default", "-pttl")
    with following(site) as client:
        for user in ROWS.index[:5]:
            command(redis_server, "PEXPIRE", redis_key(user), 10**6)
        eventually(lambda: live(client)["missing_grants"] == ["+pttl"])
        script = "for _, key in ipairs(KEYS) do redis.call('PEXPIRE', key, 300) end"
        command(redis_server, "EVAL", script, 5, *map(redis_key, ROWS.index[:5]))
        eventually(lambda: lost_rows(client) == {5})


def test_a_forced_snapshot_accepts_a_loss(site, redis_server):
    with following(site) as client:
        delete_many(redis_server)
        eventually(lambda: lost_rows(client) == {10})
        frames = dict.fromkeys(VIEWS, ROWS.reset_index())
        write_snapshot(site.workspace.snapshot_file, SCHEMA, frames, accepts_losses=True)
        eventually(lambda: lost_rows(client) == {0})
        assert sources(client.score(7)) == {"fill"}


def test_a_store_that_went_back_in_time_is_outdated_until_it_is_written(site, redis_server):
    command(redis_server, "SAVE")
    site.write(PUSHED)
    with following(site) as client:
        restart_empty(redis_server)
        for _ in range(2):  # At once, and after the copy has noticed.
            results = eventually(lambda: answered_by_the_store(client))
            assert {each for result in results for each in lookups(result)} == {"outdated"}
            scores = [result["score"] for result in results]
            assert scores == pytest.approx(expected_scores(PUSHED), abs=1e-12)
            eventually(lambda: lost_rows(client, "outdated_rows") == {300})

        result = client.score(7, policy="median")
        assert (sources(result), result["degraded"]) == ({"stale"}, True)
        assert result["score"] == pytest.approx(expected_scores(ROWS)[7], abs=1e-12)
        assert sources(client.score(7, policy={"outdated": ["median"]})) == {"fill"}

        site.write(ROWS[7:8].assign(spend=2.0, event_timestamp=NOW - timedelta(hours=5)))
        eventually(lambda: lookups(client.score(7)) == {"ok"})
        assert lookups(client.score(8)) == {"outdated"}


def answered_by_the_store(client):
    results = client.batch(ROWS.index)
    return not lookups(results[0]) & {"error", "timeout", "circuit_open"} and results


def test_an_older_row_that_its_owner_writes_is_taken_but_a_restored_file_is_not(tmp_path):
    site = Site.make(tmp_path, SQLITE, rows=PUSHED)
    file = tmp_path / "feature_repo" / "online.db"
    with following(site, refresh_seconds=0.3) as client:
        site.write(ROWS)
        eventually(lambda: copy_has(client, ROWS))
        assert lookups(client.score(7)) == {"ok"}
        backup = file.read_bytes()
        site.write(PUSHED)
        eventually(lambda: copy_has(client, PUSHED))
        file.with_suffix(".new").write_bytes(backup)
        file.with_suffix(".new").replace(file)
        assert lookups(client.score(7)) == {"outdated"}
        eventually(lambda: lost_rows(client, "outdated_rows") == {300})


def test_a_forgotten_id_is_erased_and_never_copied(site):
    def forget(user):
        forgotten = Forgotten.of(site.workspace)
        forgotten.add("user_id", [user])
        forgotten.save(site.workspace)
        return forgotten

    def is_on_disk(user):
        value = ROWS.loc[user, "spend"].astype(">f8").tobytes()[::-1]
        return any(value in file.read_bytes() for file in copy_file(site).parent.iterdir())

    forget("1")
    with following(site) as client:
        assert (is_on_disk("1"), is_on_disk("2"), is_on_disk("3")) == (False, True, True)
        forget("2")
        eventually(lambda: not is_on_disk("2"))
        assert copy_has(client, ROWS[3:])
    erase_forgotten(copy_file(site), forget("3"))
    assert (is_on_disk("3"), is_on_disk("4")) == (False, True)


def test_a_damaged_copy_or_a_new_store_starts_it_afresh(site):
    copy_file(site).parent.mkdir(parents=True)
    copy_file(site).write_bytes(b"not a database" * 999)
    with following(site) as client, PrivateRedis() as other:
        assert copy_has(client, ROWS)
        site.configure(redis_store(other))
        eventually(lambda: sources(client.score(7)) == {"fill"})
    with site.serving():
        eventually(lambda: not copy_file(site).exists())
