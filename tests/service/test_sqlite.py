"""Feast's SQLite file, read directly."""

import gc
import shutil
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import psutil
import pytest

from failsoft.store import sqlite as sqlite_reader
from tests.running import eventually
from tests.service.other_store import OTHER
from tests.service.site import (
    NOW,
    ROWS,
    SQLITE,
    TTL_DAYS,
    Site,
    expected_scores,
    lookups,
    random_rows,
    redis_key,
)

KEY_OF_5 = redis_key("5").removesuffix(b"site")


def file_of(site):
    return site.workspace.root / "feature_repo" / "online.db"


def execute(site, statement):
    with closing(sqlite3.connect(file_of(site))) as database, database:
        database.execute(statement, [KEY_OF_5])


def scores(client, ids):
    return pytest.approx([each["score"] for each in client.batch(ids)], abs=1e-9)


@pytest.mark.parametrize(
    ("store", "damage"),
    [(SQLITE, "value = x'ffff'"), (OTHER, "value = x'ffff'"), (SQLITE, "event_ts = 'noon'")],
)
def test_a_corrupt_row_fails_alone_and_leaves_the_breaker(tmp_path, store, damage):
    site = Site.make(tmp_path, store)
    execute(site, f"UPDATE site_orders SET {damage} WHERE entity_key = ?")
    with site.serving(breaker_failures=1) as client:
        results = client.batch(ROWS.index)
        assert [each["user_id"] for each in results if each["degraded"]] == ["5"]
        assert lookups(results[5]) == {"ok", "error"}
        assert client.get("/readyz").json()["stores"][store["type"]]["breaker"] == "closed"


@pytest.mark.parametrize("store", [SQLITE, OTHER])
def test_an_id_may_come_twice(tmp_path, store):
    ids = ["7", "3", "7", "7"]
    with Site.make(tmp_path, store).serving() as client:
        assert scores(client, ids) == expected_scores(ROWS.loc[ids])


@pytest.mark.parametrize("name", ["a_dropped", "z_dropped"])
def test_the_old_row_of_a_dropped_feature_does_not_age_its_view(tmp_path, name):
    site = Site.make(tmp_path, SQLITE)
    columns = "entity_key, feature_name, value, event_ts"
    execute(site, f"INSERT INTO site_orders ({columns}) VALUES (?, '{name}', x'', 0)")
    with site.serving() as client:
        assert lookups(client.score("5")) == {"ok"}


@pytest.mark.parametrize("zone", ["America/Los_Angeles", "Asia/Tokyo"])
def test_a_row_expires_on_the_second_in_any_time_zone(tmp_path, monkeypatch, request, zone):
    request.addfinalizer(lambda: (monkeypatch.undo(), time.tzset()))
    monkeypatch.setenv("TZ", zone)
    time.tzset()
    rows = random_rows(2)
    # Not the times of other tests, whose readings in UTC are remembered.
    as_of = NOW + timedelta(seconds=len(zone) * 10)
    rows["event_timestamp"] = [as_of - timedelta(days=TTL_DAYS, seconds=s) for s in (0, 1)]
    with Site.make(tmp_path, SQLITE, rows).serving(as_of=as_of) as client:
        assert list(map(lookups, client.batch(rows.index))) == [{"ok"}, {"expired"}]


@pytest.mark.parametrize("put", [shutil.copyfile, shutil.move])
def test_a_file_that_is_written_over_or_replaced_is_read_at_once(tmp_path, put):
    later = random_rows(len(ROWS), seed=1)
    site, other = Site.make(tmp_path / "a", SQLITE), Site.make(tmp_path / "b", SQLITE, later)
    with site.serving() as client:
        assert scores(client, ROWS.index) == expected_scores(ROWS)
        put(file_of(other), file_of(site))
        assert scores(client, ROWS.index) == expected_scores(later)


def test_a_deleted_file_is_an_outage_until_it_is_back(tmp_path):
    site = Site.make(tmp_path, SQLITE)
    with site.serving() as client:
        assert lookups(client.score("5")) == {"ok"}
        aside = file_of(site).rename(tmp_path / "aside.db")
        assert lookups(client.score("5")) == {"error"}
        assert not file_of(site).exists()
        aside.rename(file_of(site))
        eventually(lambda: lookups(client.score("5")) == {"ok"})


def test_a_damaged_file_is_named_with_its_remedy(tmp_path):
    site = Site.make(tmp_path, SQLITE)
    with site.serving() as client:
        assert lookups(client.score("5")) == {"ok"}
        file_of(site).write_bytes(b"no database" * 100)
        assert lookups(client.score("5")) == {"error"}
        assert "move the file aside" in client.get("/readyz").text


def test_neither_new_versions_of_the_file_nor_stopping_leave_it_open(tmp_path):
    site = Site.make(tmp_path, SQLITE)

    def times_open():
        return sum(each.path == str(file_of(site)) for each in psutil.Process().open_files())

    gc.collect()
    gc.disable()
    try:
        before = times_open()
        with site.serving() as client:
            for _ in range(5):
                execute(site, "UPDATE site_orders SET event_ts = event_ts + 1 WHERE entity_key = ?")
                assert lookups(client.score("5")) == {"ok"}
            assert times_open() == before + 1
        eventually(lambda: times_open() == before)
    finally:
        gc.enable()


def test_a_write_during_a_lookup_reaches_all_of_its_views_or_none(tmp_path, monkeypatch):
    site, decode = Site.make(tmp_path, SQLITE), sqlite_reader._decode

    def delete_after_the_first_view(cells):
        with closing(sqlite3.connect(file_of(site))) as database, database:
            database.execute("DELETE FROM site_visits")
            database.execute("DELETE FROM site_orders")
        return decode(cells)

    with site.serving(deadline_ms=20_000) as client:
        assert lookups(client.score("5")) == {"ok"}
        monkeypatch.setattr(sqlite_reader, "_decode", delete_after_the_first_view)
        assert [lookups(client.score("5")) for _ in range(2)] == [{"ok"}, {"not_found"}]


def test_a_lookup_waits_for_a_writers_commit(tmp_path):
    site = Site.make(tmp_path, SQLITE)
    with (
        site.serving(deadline_ms=20_000) as client,
        closing(sqlite3.connect(file_of(site))) as writer,
        ThreadPoolExecutor(1) as thread,
    ):
        assert lookups(client.score("5")) == {"ok"}
        writer.execute("BEGIN EXCLUSIVE")
        writer.execute("DELETE FROM site_orders")
        answer = thread.submit(client.score, "5")
        time.sleep(0.2)
        writer.commit()
        assert lookups(answer.result()) == {"ok", "not_found"}
