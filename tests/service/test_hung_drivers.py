"""A Feast driver whose calls hang, or which takes long to connect."""

import asyncio
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from failsoft.errors import StoreError
from tests.running import eventually
from tests.service.other_store import OTHER, OtherOnlineStore
from tests.service.site import Site, lookups

STOP_WHILE_HUNG = """
import sys, threading
from pathlib import Path
from tests.service.other_store import OTHER, OtherOnlineStore
from tests.service.site import Site, lookups

with Site.make(Path(sys.argv[1]), OTHER).serving(deadline_ms=300) as client:
    client.score(1)
    OtherOnlineStore.online_read = lambda *_: threading.Event().wait()
    print(*lookups(client.score(1)))
"""


def store_threads():
    return {each for each in threading.enumerate() if each.name.startswith("store")}


@pytest.fixture
def release():
    """What hung calls wait for."""
    event = threading.Event()
    yield event
    event.set()


def test_a_hung_call_does_not_keep_the_process_alive(tmp_path):
    command = [sys.executable, "-c", STOP_WHILE_HUNG, tmp_path]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, timeout=90)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, b"timeout")


def test_calls_that_never_return_do_not_use_up_the_threads(tmp_path, monkeypatch, release):
    site, before, hung = Site.make(tmp_path, OTHER), store_threads(), []

    def hang(driver, *_):
        hung.append(driver)
        release.wait()

    with site.serving(deadline_ms=200, breaker_failures=1) as client:
        eventually(lambda: lookups(client.score(1)) == {"ok"})
        with monkeypatch.context() as patch:
            patch.setattr(OtherOnlineStore, "online_read", hang)
            assert lookups(client.score(1)) == {"timeout"}
            eventually(lambda: len(hung) >= 4)
        eventually(lambda: lookups(client.score(1)) == {"ok"})
        assert len(set(map(id, hung))) == len(hung)
        release.set()
        eventually(lambda: len(store_threads() - before) == 1)
    eventually(lambda: not store_threads() - before)


def test_a_driver_may_take_longer_to_connect_than_the_deadline(tmp_path, monkeypatch):
    site, read = Site.make(tmp_path, OTHER), OtherOnlineStore.online_read

    def connect_slowly(driver, *arguments):
        if not vars(driver).get("is_connected"):
            time.sleep(1.3)
            driver.is_connected = True
        return read(driver, *arguments)

    def fail_once(*_):
        monkeypatch.setattr(OtherOnlineStore, "online_read", connect_slowly)
        raise OSError

    with site.serving(deadline_ms=200, breaker_failures=1) as client:
        eventually(lambda: lookups(client.score(1)) == {"ok"})
        monkeypatch.setattr(OtherOnlineStore, "online_read", fail_once)
        assert lookups(client.score(1)) == {"timeout"}
        eventually(lambda: lookups(client.score(1)) == {"ok"})


def test_a_long_hang_starts_ever_fewer_threads(monkeypatch, release):
    from failsoft.store import driver_threads

    monkeypatch.setattr(driver_threads, "_START_PAUSE_SECONDS", 0.002)
    monkeypatch.setattr(driver_threads, "_CONNECT_SECONDS", 1)
    before = store_threads()

    async def wait_for_500_pauses():
        threads = driver_threads.DriverThreads(release.wait, str, str)
        with pytest.raises(StoreError, match="no reply"):
            await threads.connect()
        await threads.close()

    asyncio.run(wait_for_500_pauses())
    assert 1 < len(store_threads() - before) <= 17
