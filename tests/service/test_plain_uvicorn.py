"""With a uvicorn whose internals have changed, the service logs it and serves without them."""

import re
import shutil
import signal
import sys
from contextlib import ExitStack, closing, contextmanager
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import pytest
import uvicorn

import failsoft.http
from tests.running import eventually, running
from tests.service.site import NOW, Client
from tests.service.test_fast_path import SCORES, Connection, message
from tests.service.test_monitoring import logged

INSTALLED = Path(uvicorn.__file__).parent
RENAMED = [
    *("httptools_impl", "STATUS_LINE", "RequestResponseCycle"),
    *("_start_asgi_task", "_should_upgrade", "on_response_complete", "retire"),
    *("timeout_keep_alive_handler", "timeout_keep_alive_task", "drain", "write_paused"),
    *("pipeline", "deadline", "expect_100_continue", "default_headers", "response_complete"),
    *("flow", "keep_alive", "disconnected"),
]
CHANGES = {name: (rf"\b{name}\b", f"{name}_2") for name in RENAMED} | {
    "a new argument": (r"(_start_asgi_task\(.*)\)", r"\1, eager=False)"),
    "a new argument at shutdown": (r"(retire\(.*)\)", r"\1, reason=None)"),
    "a new attribute of a request": (
        r"( +)(self.cycle.keep_alive = False|self.more_body = True)",
        lambda found: (
            f"{found[0]}\n{found[1]}"
            + ("self.cycle.notes.clear()" if "cycle" in found[2] else "self.notes = []")
        ),
    ),
}


def write_altered_uvicorn(folder, pattern, replacement):
    """Copy uvicorn with a change in all of its files, so that the copy works by itself."""
    copy = shutil.copytree(INSTALLED, folder / "uvicorn")
    changed = 0
    for file in copy.rglob("*.py"):
        text, count = re.subn(pattern, replacement, file.read_text())
        if count:
            file.write_text(text)
        changed += count
        file.rename(file.with_stem(re.sub(pattern, replacement, file.stem)))
    assert changed


def unload_uvicorn():
    """Remove uvicorn and the modules that use it from `sys.modules`, and return them."""
    users = ("uvicorn", "failsoft.http.uvicorn", "failsoft.http.server", "tests.embedded")
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.startswith(users)}


@contextmanager
def serving_with_uvicorn_from(folder, site):
    with ExitStack() as stack:
        stack.callback(sys.modules.update, unload_uvicorn())
        stack.callback(unload_uvicorn)
        stack.enter_context(patch.dict(vars(failsoft.http)))
        stack.enter_context(patch.object(sys, "path", [str(folder), *sys.path]))
        embedded = import_module("tests.embedded").embedded
        _, url = stack.enter_context(embedded(site.workspace, as_of=NOW, deadline_ms=2000))
        yield stack.enter_context(Client(url))


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_uvicorn_is_logged_and_still_serves(shared_site, tmp_path, caplog, change):
    write_altered_uvicorn(tmp_path, *CHANGES[change])
    with serving_with_uvicorn_from(tmp_path, shared_site) as client:
        with closing(Connection(client)) as connection:
            connection.socket.sendall(message("7") + message("8", padding=100_000) + message(None))
            answers = [connection.answer() for _ in range(3)]
        assert client.get("/readyz").status_code == 200
    assert [status for status, _, _ in answers] == [200, 200, 422]
    assert [body["score"] for *_, body in answers[:2]] == pytest.approx([SCORES["7"], SCORES["8"]])
    (line,) = logged(caplog, "plain_uvicorn")
    assert line["version"] == uvicorn.__version__


def test_a_change_that_does_not_concern_us_keeps_the_fast_path(shared_site, tmp_path, caplog):
    write_altered_uvicorn(tmp_path, "total_requests", "total_requests_2")
    with serving_with_uvicorn_from(tmp_path, shared_site) as client:
        assert client.score("7")["score"] == pytest.approx(SCORES["7"])
    assert logged(caplog, "plain_uvicorn") == []


def test_the_command_serves_and_stops_on_plain_uvicorn(shared_site, tmp_path):
    write_altered_uvicorn(tmp_path, r"\b(STATUS_LINE|handle_exit|capture_signals)\b", r"\1_2")
    flags = ("--dir", shared_site.workspace.root, "--as-of", NOW.date())
    with running("serve", *flags, env={"PYTHONPATH": str(tmp_path)}) as service:
        with Client(service.url) as client:
            assert client.score("7")["score"] == pytest.approx(SCORES["7"])
        (line,) = eventually(lambda: service.log("plain_uvicorn"))
        assert "STATUS_LINE" in line["cause"]
        service.process.send_signal(signal.SIGTERM)
        assert service.process.wait(timeout=60) == 0
