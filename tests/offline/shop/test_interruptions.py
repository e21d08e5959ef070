"""Nightly commands that are killed, run out of disk or run at once."""

import itertools
import multiprocessing
import random
import re
import resource
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import pytest

from failsoft.errors import FailsoftError
from failsoft.model.repository import current_manifest
from failsoft_offline.shop.exports import ExportOptions
from failsoft_offline.shop.ingestion import Choices, ingest, ingest_frame
from failsoft_offline.shop.layout import Shop
from failsoft_offline.shop.materializing import materialize
from failsoft_offline.shop.training import train
from loadtest.harness.shop_builder import make_shop
from tests.offline.shop.shops import features_of, files_of, in_snapshot, online, utc
from tests.running import running

YESTERDAY = utc("2025-12-01")
KILLS = 6

# Children start with Feast imported, so that a kill lands in the work and not in an import.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    ["loadtest.harness.shop_builder", "tests.offline.shop.test_interruptions"]
)


def perform(command, root, export, started=None, most_bytes=resource.RLIM_INFINITY):
    """A limit on the size of files stands in for a full disk."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, resource.RLIM_INFINITY))
    shop = Shop.at(root)
    if started:
        started.set()
    try:
        if command == "ingest":
            ingest(shop, export, ExportOptions(), Choices())
        elif command == "train":
            train(shop, "logistic")
        else:
            materialize(shop)
    except FailsoftError:
        raise SystemExit(3) from None


def start(*arguments, **options):
    started = PROCESSES.Event()
    process = PROCESSES.Process(target=perform, args=(*arguments, started), kwargs=options)
    process.start()
    assert started.wait(timeout=120)
    return process


def finish(process):
    process.join(timeout=120)
    return process.exitcode


@pytest.fixture
def night(shop, simulated, store_url, tmp_path):
    """A shop that is a month behind, and the export that brings it up to date."""
    export = tmp_path / "export.csv"
    simulated[simulated["time"] >= YESTERDAY].to_csv(export, index=False)
    earlier = simulated[simulated["time"] < YESTERDAY]
    return make_shop(shop.workspace.root, earlier, redis_url=store_url, model="logistic"), export


@contextmanager
def asking(client, ids):
    """Score customers throughout the block, and require a healthy answer every time."""
    over = Event()

    def ask():
        for asked, customer in enumerate(itertools.cycle(ids)):
            answer = client.post("/v1/score", json={"customer_id": customer})
            assert (answer.status_code, answer.json()["degraded"]) == (200, False), answer.text
            if over.wait(0.01):
                return asked
        return 0

    with ThreadPoolExecutor() as threads:
        asker = threads.submit(ask)
        try:
            yield
        finally:
            over.set()
        assert asker.result() > 20


def test_kills_cost_no_answer_and_a_rerun_matches_an_uninterrupted_run(night, tmp_path):
    shop, export = night
    root, chance = shop.workspace.root, random.Random(0)
    unbroken = Shop.at(shutil.copytree(root, tmp_path / "unbroken"))
    unbroken.use_store({"type": "sqlite", "path": "data/online.db"})
    with (
        running("serve", "--dir", root, "--as-of", "2026-01-01") as service,
        asking(service.client, features_of(shop).index),
    ):
        for command in ("ingest", "train", "materialize"):
            process, began = start(command, unbroken.workspace.root, export), time.monotonic()
            assert finish(process) == 0
            seconds, endings = time.monotonic() - began, []
            for _ in range(KILLS):
                process = start(command, root, export)
                time.sleep(chance.uniform(0, seconds))
                process.kill()
                endings.append(finish(process))
            assert min(endings) < 0 == finish(start(command, root, export))
            assert set(endings) <= {0, -9}
    expected = features_of(unbroken)
    assert features_of(shop).equals(expected)
    assert online(shop, expected.index).equals(expected)
    assert in_snapshot(shop, expected.index).equals(expected)
    assert shop.orders_file.read_bytes() == unbroken.orders_file.read_bytes()
    models = [current_manifest(each.workspace.model_dir) for each in (shop, unbroken)]
    assert (models[0].id, models[0].previous) == (models[1].id, models[1].previous)
    assert not [*root.rglob("*.draft"), *root.glob(".failsoft-scratch")]


def test_a_full_disk_leaves_the_previous_state(night):
    shop, export = night
    root = shop.workspace.root
    limits = {"ingest": (500, 8000, 40_000), "train": (500,), "materialize": (500, 8000)}
    for command, sizes in limits.items():
        before, rows = files_of(root), online(shop, ["12349"])
        for size in sizes:
            assert finish(start(command, root, export, most_bytes=size)) == 3
            assert online(shop, ["12349"]).equals(rows)
            assert files_of(root) == before
        assert finish(start(command, root, export)) == 0


def test_a_damaged_sqlite_store_is_named_and_rebuilt(shop, simulated):
    ingest_frame(shop, simulated)
    materialize(shop)
    shop.sqlite_file.write_bytes(shop.sqlite_file.read_bytes()[:50_000])
    with pytest.raises(FailsoftError, match=re.escape(f"Move {shop.sqlite_file} aside")):
        materialize(shop)
    shop.sqlite_file.unlink()
    materialize(shop)
    assert online(shop, features_of(shop).index).equals(features_of(shop))


def test_concurrent_runs_wait_for_each_other(shop, simulated, tmp_path):
    exports = []
    for year, lines in simulated.groupby(simulated["time"].dt.year):
        exports.append(tmp_path / f"{year}.csv")
        lines.to_csv(exports[-1], index=False)
    for commands in (("ingest", "ingest"), ("materialize", "materialize")):
        processes = [
            start(command, shop.workspace.root, export)
            for command, export in zip(commands, exports, strict=True)
        ]
        assert list(map(finish, processes)) == [0, 0]
    whole = Shop.at(tmp_path / "whole")
    ingest_frame(whole, simulated)
    assert online(shop, features_of(whole).index).equals(features_of(whole))
