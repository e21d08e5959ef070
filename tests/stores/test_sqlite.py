import sqlite3
import time
from contextlib import closing, contextmanager
from datetime import timedelta

import pandas as pd
import pytest

from failsoft.workspace.settings import load_settings
from tests.databases import SqliteFile
from tests.offline.adopt.repos import NOW
from tests.stores.conformance import ListedConformance
from tests.stores.rides import IDS, RIDES, Rides, assert_is_read


@pytest.fixture(scope="module")
def rides(tmp_path_factory):
    root = tmp_path_factory.mktemp("sqlite")
    server = SqliteFile(root / "online.db")
    return Rides.make(root, server.online_store, server).adopted()


class TestConformance(ListedConformance):
    pass


def test_a_file_from_another_time_zone_is_named_by_doctor_and_put_right_by_adopt(tmp_path, rides):
    file = tmp_path / "online.db"
    with time_zone("Asia/Kolkata"):
        written = rides.read_through(tmp_path / "writer", SqliteFile(file).online_store)
        written.fill()
    with time_zone("UTC"):
        problems = written.problems()
        assert len([each for each in problems if "5.5 h earlier" in each]) == 3
        assert "Set store_timezone" in problems[0]
        [note] = written.adopt()
        assert (
            f"store_timezone is now {load_settings(written.owner.workspace).store_timezone}" in note
        )
        assert written.problems() == []
        assert written.adopt() == []
        with written.serving() as client:
            assert_is_read(client)


def test_a_workspace_may_be_served_in_another_time_zone_than_it_was_adopted_in(rides):
    with time_zone("America/Los_Angeles"), rides.reading() as (_, read):
        assert read(IDS).times[0].tolist() == [at.timestamp() for at in RIDES["at"]]


def test_a_store_that_is_hours_behind_is_not_taken_for_another_zone(tmp_path, rides):
    behind = rides.read_through(tmp_path, SqliteFile(tmp_path / "online.db").online_store)
    with closing(sqlite3.connect(rides.config.online_store.path)) as database:
        database.execute("VACUUM INTO ?", [str(tmp_path / "online.db")])
    for source in behind.owner.repo.glob("*.parquet"):
        rows = pd.read_parquet(source)
        rows.assign(at=rows["at"] + pd.Timedelta(hours=2)).to_parquet(source)
    behind.owner.workspace.settings_file.write_text(
        f'feast_repo = "../repo"\nas_of = {(NOW + timedelta(hours=2)).isoformat()}\n'
    )
    assert behind.adopt() == []
    assert load_settings(behind.owner.workspace).store_timezone is None


@contextmanager
def time_zone(name):
    """This process's zone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", name)
        time.tzset()
        try:
            yield
        finally:
            patch.undo()
            time.tzset()
