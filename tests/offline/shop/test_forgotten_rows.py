"""A forgotten customer stays forgotten when a store or a copy has the rows again."""

import errno
import shutil
from contextlib import contextmanager

import httpx
import pandas as pd
import pytest
import redis

from failsoft.workspace.settings import load_settings
from failsoft_offline.shop.materializing import materialize
from loadtest.harness.shop_builder import make_shop
from tests.embedded import embedded
from tests.offline.adopt.repos import TRAINING, batch, plain_owner, plain_pipeline, sources
from tests.offline.commands import forget, run_checks
from tests.offline.shop.shops import online
from tests.running import eventually

IDS = pd.DataFrame({"customer_id": ["12349", "12350", "nobody"]})
OUTAGE = [{"kind": "error"}]


@contextmanager
def serving(workspace):
    settings = {"chaos": True, "admin_token": "token", "deadline_ms": 5000}
    with (
        embedded(workspace, as_of=workspace.facts().as_of, **settings) as (_, url),
        httpx.Client(base_url=url, headers={"Authorization": "Bearer token"}) as client,
    ):
        yield client


def test_a_restored_store_does_not_bring_a_customer_back(shop, simulated, store_url, request):
    shop = make_shop(shop.workspace.root, simulated, redis_url=store_url, model="logistic")
    if store_url:
        server = request.getfixturevalue("redis_server")
        redis.Redis(port=server.port).save()
    else:
        backup = shop.sqlite_file.read_bytes()
    forget(shop.workspace, shop.settings, ["12349"])
    if store_url:
        server.kill()
        server.start()
    else:
        shop.sqlite_file.write_bytes(backup)
    assert online(shop, ["12349"]).notna().all(axis=None)

    with serving(shop.workspace) as client:
        for policy in ("auto", "reject"):
            gone, other, unknown = batch(client, IDS, explain=True, policy=policy)
            assert gone == unknown | {"customer_id": "12349"}
            assert sources([other]) == {"store"}
    (wrong,) = [each for each in run_checks(shop.workspace) if each.verdict == "wrong"]
    assert "forgotten customers again (1)" in wrong.text

    assert materialize(shop).forgotten_again == 1
    assert online(shop, ["12349", "12350"]).isna().all(axis=1).tolist() == [True, False]
    assert {each.verdict for each in run_checks(shop.workspace)} == {"ok"}


@pytest.mark.parametrize("kind", ["shop", "adopted"])
def test_a_snapshot_that_cannot_be_reloaded_does_not_serve_a_forgotten_id(
    kind, tmp_path, simulated, monkeypatch
):
    if kind == "shop":
        workspace, ids = make_shop(tmp_path, simulated, model="logistic").workspace, IDS
    else:
        owner = plain_owner(tmp_path)
        owner.adopt(plain_pipeline(), TRAINING)
        workspace, ids = owner.workspace, pd.DataFrame({"user_id": [7, 8, 999]})

    def full_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    def stand_ins():
        return [sources([result]) for result in batch(client, ids, faults=OUTAGE)]

    with serving(workspace) as client:
        assert stand_ins() == [{"snapshot"}, {"snapshot"}, {"fill"}]
        monkeypatch.setattr(shutil, "copyfile", full_disk)
        forget(workspace, load_settings(workspace), [str(ids.iloc[0, 0])])
        assert "No space" in eventually(lambda: client.get("/readyz").json()["refused"])["snapshot"]
        eventually(lambda: stand_ins() == [{"fill"}, {"snapshot"}, {"fill"}])
        if kind == "adopted":  # Its store is its owner's.
            assert sources(batch(client, ids[:1])) == {"store"}
