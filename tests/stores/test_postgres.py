"""Postgres, on a server whose zone is not UTC."""

import gc
import re
import subprocess
from contextlib import ExitStack
from datetime import UTC, datetime

import pytest
from feast.protos.feast.types.Value_pb2 import Value

from failsoft.workspace.settings import load_settings
from loadtest.drills.proxy import Proxy
from loadtest.harness.databases import postgres_store_at
from tests.databases import PrivatePgBouncer, PrivatePostgres
from tests.running import eventually
from tests.stores.conformance import ListedConformance
from tests.stores.rides import IDS, RIDES, Rides, assert_is_read, lookups, newcomers


@pytest.fixture(scope="module")
def rides(tmp_path_factory):
    with PrivatePostgres(timezone="Asia/Tokyo") as server:
        store = server.online_store | {"db_schema": "features"}
        yield Rides.make(tmp_path_factory.mktemp("postgres"), store, server).adopted()


class TestConformance(ListedConformance):
    pass


def changed(rides, root, **options):
    store = rides.server.online_store | {"db_schema": "features"} | options
    return rides.read_through(root, store)


def cause_of_failure(rides):
    with rides.reading() as (reader, _):
        return reader.breakers[0].failure.cause


def test_a_pooler_may_run_each_statement_on_another_connection(rides, tmp_path):
    with PrivatePgBouncer(rides.server) as pooler:
        with ExitStack() as stack:  # So that its pool has three.
            for _ in range(3):
                stack.enter_context(pooler.connect()).execute("BEGIN")
        pooled = changed(rides, tmp_path, port=pooler.port, conn_type="pool")
        with pooled.serving(refresh_seconds=60) as client:
            for _ in range(4):
                assert set(lookups(client, RIDES)) == {"ok"}
            assert_is_read(client)
            eventually(lambda: client.get("/readyz").json()["live_copy"]["is_complete"])
        assert "prepared statement" not in (rides.server.directory / "log").read_text()


def test_tls_is_used_and_the_certificate_is_checked(rides, tmp_path):
    server = rides.server
    assert "has no TLS" in cause_of_failure(changed(rides, tmp_path / "plain", sslmode="require"))
    new = ["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    new += ["-subj", "/CN=127.0.0.1"]
    server.run_to_completion(
        "openssl", *new, "-keyout", "data/server.key", "-out", "data/server.crt"
    )
    other = ["-keyout", tmp_path / "other.key", "-out", tmp_path / "other.crt"]
    subprocess.run(["openssl", *new, *other], check=True, capture_output=True)
    server.execute("ALTER SYSTEM SET ssl = on")
    server.execute("SELECT pg_reload_conf()")
    eventually(lambda: server.execute("SHOW ssl") == [("on",)])

    def trusting(certificate):
        options = {"sslmode": "verify-full", "sslrootcert_path": str(certificate)}
        return changed(rides, tmp_path / certificate.stem, **options)

    with trusting(server.directory / "data/server.crt").serving() as client:
        assert_is_read(client)
        ours = "pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'failsoft'"
        assert server.execute(f"SELECT ssl FROM {ours}") == [(True,)]
    assert "certificate was refused" in cause_of_failure(trusting(tmp_path / "other.crt"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"db_schema": "other"}, "lacks a view's table"),
        ({"database": "other"}, "no such user or database"),
        ({"user": "guest"}, "grant"),
    ],
)
def test_a_wrong_configuration_is_named(rides, tmp_path, options, cause):
    if "user" in options:
        rides.server.execute("CREATE USER guest")
    assert cause in cause_of_failure(changed(rides, tmp_path, **options))


@pytest.mark.parametrize("db_schema", ["FEATURES", "absent,features", '"features"'])
def test_db_schema_is_read_as_the_search_path_that_feast_makes_of_it(rides, tmp_path, db_schema):
    other = changed(rides, tmp_path, db_schema=db_schema)
    theirs = other.owner.feast.get_online_features(["drivers:trips"], [{"driver_id": 0}])
    assert theirs.to_dict()["trips"] == [RIDES["trips"][3]]
    gc.collect()
    with other.reading() as (_, read):
        assert read(IDS).failures is None


def test_a_zone_that_is_also_an_abbreviation_keeps_its_daylight_saving_time(rides):
    summer = datetime(2024, 7, 1, 12, tzinfo=UTC)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PGTZ", "CET")
        rides.write_cell(7001, "rating", Value(double_val=1), summer)
        patch.delenv("PGTZ")
        patch.setenv("FAILSOFT_STORE_TIMEZONE", "CET")
        with rides.reading() as (_, read):
            assert read(newcomers(7001)).times[0].tolist() == [summer.timestamp()]


def test_a_locked_table_does_not_use_up_the_servers_connections(rides):
    def waiting():
        locked = rides.server.execute(
            "SELECT pid FROM pg_stat_activity WHERE wait_event = 'relation'"
        )
        seen.update(locked)
        assert len(locked) <= 1
        return len(seen) >= 2

    seen = set()
    with rides.serving(deadline_ms=300, breaker_failures=1) as client:
        assert_is_read(client)
        with rides.server.connect() as owner, owner.transaction():
            owner.execute("LOCK TABLE features.theirs_fares")
            assert lookups(client) == ["timeout"]
            eventually(waiting)
        assert_is_read(client)


def test_a_late_reply_is_not_given_to_the_next_read(rides, tmp_path):
    with Proxy(rides.server.port) as proxy:
        with changed(rides, tmp_path, port=proxy.port).reading(deadline=0.3) as (_, read):
            eventually(lambda: read(IDS).failures is None)
            proxy.delay = 0.4
            assert read(IDS[:1]).failures.all()
            proxy.delay = 0
            rows = eventually(lambda: (it := read(IDS[1:2])).failures is None and it)
        assert rows.values.numbers[0].tolist() == [RIDES["rating"][1]]


def test_adopt_raises_the_deadline_for_a_distant_store_unless_the_user_set_one(rides, tmp_path):
    def deadline_after_adopting():
        distant.adopt()
        return load_settings(distant.owner.workspace).deadline_ms

    with Proxy(rides.server.port) as proxy, pytest.MonkeyPatch.context() as patch:
        patch.setattr("failsoft_offline.adopt.store_checks._MOST_ROWS_COMPARED", 0)
        patch.setattr("failsoft_offline.adopt.store_checks._FEWEST_ROWS_OF_A_VIEW", 1)
        patch.setattr("failsoft_offline.feast_repo.store_reading._TIMED_READS", 3)
        distant = rides.read_through(
            tmp_path, postgres_store_at(proxy.port) | {"db_schema": "features"}
        )
        proxy.delay = 0.06
        assert deadline_after_adopting() >= 180
        with distant.serving(deadline_ms=None) as client:
            assert_is_read(client)
        file = distant.owner.workspace.settings_file
        file.write_text(re.sub(r"deadline_ms = \d+", "deadline_ms = 70", file.read_text()))
        assert deadline_after_adopting() == 70


def test_rows_that_a_session_in_another_zone_wrote_are_put_right(rides, tmp_path, monkeypatch):
    other = changed(rides, tmp_path, db_schema="from_paris")
    with monkeypatch.context() as patch:
        patch.setenv("PGTZ", "Europe/Paris")
        other.fill()
    [note] = other.adopt()
    assert "store_timezone is now" in note
    with other.reading() as (_, read):
        assert read(IDS).times[0].tolist() == [at.timestamp() for at in RIDES["at"]]
