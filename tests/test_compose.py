"""docker-compose.yml without a Docker engine: Compose validates it, and its commands run here."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from failsoft_offline.shop.simulation import REGULAR
from tests.running import running

ROOT = Path(__file__).parents[1]
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
DOCKERFILE = (ROOT / "Dockerfile").read_text()


@pytest.fixture
def compose():
    for command in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(command[0]) and not attempt([*command, "version"]).returncode:
            return command
    pytest.skip("neither `docker compose` nor `docker-compose` is installed")


def attempt(command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


def native_environment(service, folder, redis_server):
    """The container's variables, with its volumes in `folder` and its addresses on loopback."""
    variables = dict(re.findall(r"(FAILSOFT_\w+)=(\S+)", DOCKERFILE))
    variables |= {name: value for name, value in service["environment"].items() if value}
    native = {"0.0.0.0": "127.0.0.1", "redis://redis:6379": redis_server.url}
    for volume in service["volumes"]:
        name, mount_point, *_ = volume.split(":")
        native[mount_point] = str(folder / name)
        (folder / name).mkdir(exist_ok=True)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return {name: native.get(value, value) for name, value in variables.items()} | {"PATH": path}


def files_in(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_compose_accepts_the_file_and_publishes_on_loopback_only(compose):
    done = attempt([*compose, "config", "--format", "json"], cwd=ROOT)
    assert (done.returncode, done.stderr) == (0, "")
    services = json.loads(done.stdout)["services"].values()
    assert {port["host_ip"] for each in services for port in each.get("ports", [])} == {"127.0.0.1"}


def test_the_commands_of_the_containers_serve_a_score_from_redis(tmp_path, redis_server):
    prepare, service = SERVICES["prepare"], SERVICES["failsoft"]
    _, redis_cli, *ping = SERVICES["redis"]["healthcheck"]["test"]
    assert attempt([redis_cli, "-u", redis_server.url, *ping]).stdout == "PONG\n"

    job = attempt(
        [word.replace("$$", "$") for word in prepare["command"]],
        env=os.environ | native_environment(prepare, tmp_path, redis_server),
        cwd=tmp_path,
    )
    assert job.returncode == 0, job.stderr
    prepared = files_in(tmp_path / "workspace")

    variables = native_environment(service, tmp_path, redis_server)
    with running(*service["command"][1:], env=variables) as served:
        health_check = [
            word.replace("http://127.0.0.1:8000", served.url)
            for word in service["healthcheck"]["test"][1:]
        ]
        assert attempt(health_check, env=os.environ | variables).returncode == 0
        answer = served.client.post("/v1/score", json={"customer_id": REGULAR}).json()
        assert {view["source"] for view in answer["views"].values()} == {"store"}
        assert 0 < answer["score"] < 1
    assert attempt(health_check, env=os.environ | variables).returncode != 0
    assert files_in(tmp_path / "workspace") == prepared, "the workspace is mounted read-only"
