"""The live copy when things overlap: passes, restarts, workers, erasing and a damaged file."""

import asyncio
import sqlite3
import time
from contextlib import closing

import pytest

from failsoft.errors import SnapshotError
from failsoft.features.live.database import CopyDatabase
from failsoft.features.live.setup import erase_forgotten
from failsoft.store.redis.scanner import RedisScanner
from failsoft.workspace.forgotten import Forgotten
from loadtest.harness.topologies import command
from tests.embedded import embedded
from tests.running import eventually
from tests.service.site import NOW, ROWS, lookups, redis_key
from tests.service.test_live_copy import (
    PUSHED,
    answered_by_the_store,
    copy_file,
    copy_has,
    following,
    live,
    lost_rows,
    restart_empty,
)


def test_a_key_that_moves_behind_a_pass_is_not_deleted(site, redis_server, monkeypatch):
    """In a Cluster, a key can move from a node that is not listed yet to one that already is."""
    list_keys, passes = RedisScanner.keys, []

    async def missing_a_key(scanner):
        key = redis_key("7")
        command(redis_server, "COPY", key, "elsewhere")
        command(redis_server, "RENAME", "elsewhere", key)
        async for keys in list_keys(scanner):
            yield [each for each in keys if not key.startswith(each)]
        passes.append(time.time())

    with following(site) as client:
        monkeypatch.setattr(RedisScanner, "keys", missing_a_key)
        command(redis_server, "CLIENT", "KILL", "TYPE", "normal")
        copy = client.service.scorer.resolver.copy
        eventually(lambda: passes and copy.view("visits").current_at > passes[0] + 1.2)
        assert copy_has(client, ROWS)
        assert lost_rows(client) == {0}


def test_a_loss_that_a_slow_pass_finds_bit_by_bit_removes_nothing(site, redis_server, monkeypatch):
    command(redis_server, "ACL", "SETUSER", "default", "-client|tracking")
    gone = ["7", "8", "9", "10"]

    async def slowly(_):
        command(redis_server, "DEL", *map(redis_key, gone))
        yield [redis_key(gone[0]).removesuffix(b"site")]
        for _ in range(12):
            await asyncio.sleep(0.1)
            yield []
        yield [redis_key(each).removesuffix(b"site") for each in ROWS.index.drop(gone)]

    with following(site, refresh_seconds=0.3) as client:
        monkeypatch.setattr(RedisScanner, "keys", slowly)
        eventually(lambda: lost_rows(client) != {0})
        assert copy_has(client, ROWS)


def test_without_info_a_restart_that_loses_one_row_is_a_loss(site, redis_server):
    rules = ("ACL", "SETUSER", "default", "-info")
    command(redis_server, "DEL", redis_key("7"))
    command(redis_server, "SAVE")
    site.write(ROWS[7:8])
    command(redis_server, *rules)
    with following(site) as client:
        assert live(client)["missing_grants"] == ["+info"]
        restart_empty(redis_server)
        command(redis_server, *rules)
        eventually(lambda: lost_rows(client) == {1})
        assert copy_has(client, ROWS)


def test_what_a_second_worker_reads_counts_after_a_restart(site, redis_server, monkeypatch):
    """The service here is the second worker. The first gets no request, and holds the lock."""
    command(redis_server, "DEL", redis_key("7"))
    command(redis_server, "SAVE")
    site.write(ROWS[7:8])
    site.write(PUSHED[8:9])
    rules = ("ACL", "SETUSER", "default", "-info", "-scan", "-client|tracking")
    command(redis_server, *rules)
    shared = copy_file(site)
    monkeypatch.setattr("failsoft.runtime.state.State.live_copy_file", shared)
    with embedded(site.workspace, as_of=NOW) as (first, _):
        eventually(lambda: first.scorer.resolver.copy.state.method == "reads")
        with site.serving_chaos(refresh_seconds=60) as client:
            rows = ROWS.drop("8")
            eventually(lambda: copy_has(client, rows) and copy_has(client, PUSHED[8:9]))
            copy = client.service.scorer.resolver.copy
            eventually(lambda: copy.view("visits").newest == NOW.timestamp())
            restart_empty(redis_server)
            command(redis_server, *rules)
            assert lookups(eventually(lambda: answered_by_the_store(client))[8]) == {"outdated"}
            eventually(lambda: lost_rows(client) == {1})
            assert copy_has(client, rows)


def test_a_refused_grant_is_missing_until_redis_allows_it(site, redis_server, monkeypatch):
    monkeypatch.setattr("failsoft.store.redis.scanner._ASK_AGAIN_SECONDS", 0.3)
    command(redis_server, "SAVE")
    command(redis_server, "ACL", "SETUSER", "default", "-info", "-scan", "-client|tracking")
    with site.serving_chaos(refresh_seconds=60) as client:
        eventually(lambda: live(client)["follows_by"] == "reads")
        redis_server.kill()
        time.sleep(1.2)
        assert live(client)["follows_by"] == "reads"
        redis_server.start()  # With all grants.
        eventually(lambda: live(client)["is_complete"] and not live(client)["missing_grants"])


def test_a_push_is_copied_after_the_clock_is_set_back(site):
    with following(site) as client:
        with closing(sqlite3.connect(copy_file(site), autocommit=True)) as database:
            database.execute("UPDATE rows SET seen = seen + 600000")
        site.write(PUSHED)
        eventually(lambda: copy_has(client, PUSHED))


def forget(site, user):
    forgotten = Forgotten.of(site.workspace)
    forgotten.add("user_id", [user])
    return forgotten


def test_forget_fails_while_a_trace_remains_and_works_when_run_again(site, monkeypatch):
    def is_on_disk():
        value = ROWS.loc["7", "spend"].astype("<f8").tobytes()
        return any(value in file.read_bytes() for file in copy_file(site).parent.iterdir())

    Forgotten().save(site.workspace)
    with following(site):
        pass
    open_file = CopyDatabase.open
    monkeypatch.setattr(
        CopyDatabase, "open", lambda path, **_: open_file(path, writable=True, wait_seconds=0.1)
    )
    with closing(sqlite3.connect(copy_file(site), autocommit=True)) as backup:
        backup.executescript("BEGIN; SELECT count(*) FROM rows;")
        with pytest.raises(SnapshotError, match="Run `forget` again"):
            erase_forgotten(copy_file(site), forget(site, "7"))
        backup.execute("COMMIT")
        erase_forgotten(copy_file(site), forget(site, "7"))
        assert not is_on_disk()


def test_a_copy_that_requests_cannot_read_is_mended_and_calls_no_id_unknown(site):
    asked = {"features": ["visits:sessions"], "entities": {"user_id": ["7"]}}
    with following(site) as client:
        client.fault(kind="error")
        with closing(sqlite3.connect(copy_file(site), autocommit=True)) as database:
            database.execute("UPDATE rows SET content = x'c1'")
        assert client.post("/get-online-features", json=asked).status_code == 503
        eventually(lambda: copy_has(client, ROWS))
