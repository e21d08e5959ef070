"""The `failsoft` command as users run it: in a process of its own."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from failsoft_offline.jobs.private_redis import free_port

COMMAND = [sys.executable, "-m", "failsoft_cli"]
PATIENT = {"FAILSOFT_DEADLINE_MS": "2000"}
"""A busy test machine must not pass for a slow store."""


def failsoft(*arguments, env=None, check=True):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert not check or done.returncode == 0, done.stderr
    return done


def eventually(condition, seconds=20):
    """The first true result of `condition`."""
    give_up = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < give_up, "the condition never held"
        time.sleep(0.02)
    return result


@dataclass
class Running:
    process: subprocess.Popen
    client: httpx.Client
    url: str
    output_file: Path

    def output(self):
        return self.output_file.read_text()

    def log(self, event):
        lines = [json.loads(line) for line in self.output().splitlines() if line.startswith("{")]
        return [line for line in lines if line["event"] == event]


@contextmanager
def running(*arguments, env=None, until="/readyz"):
    """Run `serve` or `demo` on a free port until the block ends."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    with tempfile.NamedTemporaryFile() as output, httpx.Client(base_url=url, timeout=60) as client:
        process = subprocess.Popen(
            [*COMMAND, *map(str, arguments), "--port", str(port)],
            env=os.environ | PATIENT | (env or {}),
            stdout=output,
            stderr=subprocess.STDOUT,
        )
        service = Running(process, client, url, Path(output.name))

        def answers():
            assert process.poll() is None, service.output()
            try:
                return client.get(until).is_success
            except httpx.TransportError:
                return False

        try:
            eventually(answers, seconds=300)
            yield service
        finally:
            process.terminate()
            process.wait(timeout=60)
