"""A signal ends `serve` in time, whatever hangs, and workers are replaced only for a reason."""

import os
import signal
import time
from contextlib import ExitStack, suppress

import psutil
import pytest

from tests.cli.test_serve import from_each_worker, serving, workers_of
from tests.running import eventually, running
from tests.service.site import SQLITE, Client, Site

HANGS = """
import ctypes, os, signal, threading, time

def hang(*_):
    print('{"event": "hanging"}', flush=True)
    match os.environ["HANG"]:
        case "thread":
            threading.Thread(target=time.sleep, args=(600,), daemon=False).start()
        case "loop":
            time.sleep(600)
        case "gil":
            mutex = ctypes.create_string_buffer(64)
            for _ in range(2):
                ctypes.PyDLL(None).pthread_mutex_lock(mutex)

signal.signal(signal.SIGUSR1, hang)
"""
"""As `sitecustomize`, it makes a process hang on SIGUSR1."""

CASES = [
    ("thread", 1, signal.SIGTERM),
    ("loop", 1, signal.SIGINT),
    ("gil", 1, signal.SIGTERM),
    ("gil", 2, signal.SIGINT),
]


@pytest.fixture
def site(tmp_path):
    return Site.make(tmp_path / "workspace", SQLITE)


def customized(folder, code):
    """The variables with which every Python process runs `code` first."""
    (folder / "sitecustomize.py").write_text(code)
    paths = [str(folder), *filter(None, [os.environ.get("PYTHONPATH")])]
    return {"PYTHONPATH": os.pathsep.join(paths)}


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def kill(process):
    with suppress(psutil.NoSuchProcess):
        process.kill()


def test_a_signal_ends_the_service_whatever_hangs(site, tmp_path):
    """The cases run together, because each takes the whole 21 s."""

    def start_and_hang(hang, workers):
        env = customized(tmp_path, HANGS) | {"HANG": hang}
        flags = ("--dir", site.workspace.root, "--workers", workers)
        service = stack.enter_context(running("serve", *flags, env=env))
        eventually(lambda: len(service.log("loaded")) == workers, seconds=120)
        main = psutil.Process(service.process.pid)
        for process in [main, *main.children()]:
            processes.append((hang, workers, process))
            stack.callback(kill, process)
        service.client.post("/v1/score", json={"user_id": "nobody"}).raise_for_status()
        return service, (workers_of(service) or [main])[0]

    with ExitStack() as stack:
        processes = []
        started = [start_and_hang(hang, workers) for hang, workers, _ in CASES]
        for (service, victim), (*_, stop) in zip(started, CASES, strict=True):
            victim.send_signal(signal.SIGUSR1)
            eventually(lambda service=service: service.log("hanging"))
            service.process.send_signal(stop)
        give_up = time.monotonic() + 21 + 4  # The rest is for a busy machine.
        while (left := [each for each in processes if is_running(each[2])]) and (
            time.monotonic() < give_up
        ):
            time.sleep(0.1)
        assert left == []
        assert len(started[-1][0].log("worker_killed")) == 1
    with site.serving() as client:  # It takes over the first service's state.
        assert client.empties()["empties"] == {"not_found": 1}


def test_a_worker_may_take_long_to_load(site, tmp_path):
    slow = "import sys, time\nif '--multiprocessing-fork' in sys.argv:\n    time.sleep(11)\n"
    flags = ("--dir", site.workspace.root, "--workers", 2)
    with running("serve", *flags, env=customized(tmp_path, slow)) as service:
        eventually(lambda: len(service.log("loaded")) == 2, seconds=120)
        assert service.log("worker_replaced") == []


def test_a_killed_worker_is_replaced_although_the_counts_are_damaged(site):
    with serving(site, "--workers", 2) as service:
        eventually(lambda: len(service.log("loaded")) == 2, seconds=120)
        workers = workers_of(service)
        for worker in workers:
            worker.suspend()
        for file in site.workspace.state_dir.glob("serve-0/counts.db*"):
            with file.open("r+b") as opened:
                opened.write(b"x" * file.stat().st_size)
        workers[0].kill()
        workers[1].resume()
        eventually(lambda: len(service.log("loaded")) == 3, seconds=60)
        assert [line["pid"] for line in service.log("worker_replaced")] == [workers[0].pid]
        eventually(lambda: service.log("counts_damaged"))

        from_each_worker(service, lambda client: client.score("nobody"))
        with Client(service.url) as client:
            eventually(lambda: client.empties()["empties"] == {"not_found": 2})
