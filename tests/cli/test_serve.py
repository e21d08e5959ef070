"""`serve` and `chaos` as processes: workers, signals and mistakes."""

import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.running import eventually, failsoft, running
from tests.service.site import NOW, TOKEN, Client, Site, lookups, redis_store

ADMIN = {"FAILSOFT_ADMIN_TOKEN": TOKEN}


@pytest.fixture
def site(tmp_path, redis_server):
    site = Site.make(tmp_path, redis_store(redis_server))
    site.snapshot()
    return site


def serving(site, *flags):
    return running(
        "serve", "--dir", site.workspace.root, "--as-of", NOW.date(), "--chaos", *flags, env=ADMIN
    )


def workers_of(service):
    children = psutil.Process(service.process.pid).children()
    return [child for child in children if "spawn_main" in " ".join(child.cmdline())]


def from_each_worker(service, ask):
    """Each worker answers in turn, while the others are paused."""
    answers = []
    workers = workers_of(service)
    for worker in workers:
        others = [each for each in workers if each != worker]
        for other in others:
            other.suspend()
        with Client(service.url) as client:
            answers.append(ask(client))
        for other in others:
            other.resume()
    return answers


def test_workers_share_faults_counts_and_the_snapshot_and_are_replaced(site):
    with serving(site, "--workers", 2) as service, Client(service.url) as client:
        eventually(lambda: len(service.log("loaded")) == 2, seconds=120)
        client.fault(kind="timeout")
        assert from_each_worker(service, lambda each: lookups(each.score(1))) == [{"timeout"}] * 2
        eventually(lambda: client.empties()["injected"] == {"timeout": 2})
        mapped = [
            {each.path for each in worker.memory_maps() if each.path.endswith(".arrow")}
            for worker in workers_of(service)
        ]
        assert mapped[0] == mapped[1] != set()

        workers_of(service)[0].kill()
        eventually(lambda: len(service.log("loaded")) == 3, seconds=120)
        assert from_each_worker(service, lambda each: lookups(each.score(1))) == [{"timeout"}] * 2
        with Client(service.url) as fresh:
            eventually(lambda: fresh.empties()["injected"] == {"timeout": 4})

        workers = workers_of(service)
        service.process.kill()
        with pytest.raises(ConnectionRefusedError):
            eventually(
                lambda: socket.create_connection(("127.0.0.1", client.base_url.port)).close()
            )
        psutil.wait_procs(workers, timeout=30)


@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_finishes_the_requests_in_flight_and_saves_the_counts(site, workers):
    with serving(site, "--workers", workers) as service, Client(service.url) as client:
        client.fault(kind="latency", delay_ms=1800)
        with ThreadPoolExecutor() as threads:
            in_flight = threads.submit(client.score, "nobody")
            with pytest.raises(TimeoutError):
                in_flight.result(timeout=0.3)
            os.kill(service.process.pid, signal.SIGTERM)
            assert lookups(in_flight.result()) == {"not_found"}
        assert service.process.wait(timeout=60) == 0
        assert [line["empties"] for line in service.log("empties")] == [{"not_found": 1}] * 2
        assert TOKEN not in service.output()
        assert all(line.startswith("{") for line in service.output().splitlines())
    with site.serving() as client:
        assert client.empties()["empties"] == {"not_found": 1}


def test_the_chaos_command_adds_lists_and_clears(site):
    def chaos(*words, env=ADMIN):
        done = failsoft("chaos", *words, "--port", client.base_url.port, env=env, check=False)
        return done.stdout if done.returncode == 0 else f"failed: {done.stderr}"

    with site.serving_chaos() as client:
        added = chaos("add", "timeout", "--view", "orders", "--id", "1")
        assert [each["degraded"] for each in client.batch([1, 2])] == [True, False]
        assert chaos("list") == added
        assert "Use: visits, orders" in chaos("add", "error", "--view", "order")
        assert chaos("clear", env={"FAILSOFT_ADMIN_TOKEN": "wrong"}).startswith("failed")
        assert chaos("clear", added.split()[0]) == f"Cleared {added}"
        assert not client.score(1)["degraded"]
    assert "No failsoft service answered" in chaos("list")


def test_a_mistake_gets_one_message(site, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        in_use = failsoft("serve", "--dir", site.workspace.root, "--port", port, check=False)
    absent = failsoft("serve", "--dir", tmp_path / "absent", check=False)
    for done, remedy in ((in_use, "--port"), (absent, "failsoft ingest")):
        assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
        assert remedy in done.stderr
