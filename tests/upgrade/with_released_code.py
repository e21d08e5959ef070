"""Makes three workspaces and records their answers. It runs on the released code, not today's.

Usage: with_released_code.py FOLDER REDIS_URL
"""

import json
import shutil
import sys
from pathlib import Path

import httpx

from failsoft.model.shelf import current_manifest
from failsoft.server import embedded
from failsoft.settings import load_settings
from failsoft_offline.forgetting import forget
from failsoft_offline.shop.making import make_shop
from failsoft_offline.shop.simulation import simulate
from failsoft_offline.shop.training import train
from tests.offline.adoption.repos import TRAINING, plain_owner, plain_pipeline

FOLDER, REDIS_URL = Path(sys.argv[1]), sys.argv[2]


def answers(workspace, ids):
    """From the store, from the snapshot, and from each reduced model."""
    views = [view.name for view in current_manifest(workspace.model_dir).schema.views]
    lose_one = [{"kind": "timeout", "views": [view]} for view in views]
    bodies = [
        ids,
        ids | {"faults": [{"kind": "error"}]},
        *(ids | {"faults": [fault], "policy": ["reduced", "median"]} for fault in lose_one),
    ]
    settings = {"chaos": True, "admin_token": "token", "deadline_ms": 20_000}
    with (
        embedded(workspace, as_of=workspace.facts().as_of, **settings) as (_, url),
        httpx.Client(base_url=url, headers={"Authorization": "Bearer token"}, timeout=60) as client,
    ):
        asked = [(body, client.post("/v1/score/batch", json=body).json()) for body in bodies]
        return {"answers": asked, "empties": client.get("/v1/empties").json()}


def record(name, workspace, ids, forgotten, publish_another):
    forget(workspace, load_settings(workspace), [forgotten])
    first = answers(workspace, ids)
    publish_another()
    recorded = {"first": first, "second": answers(workspace, ids), "forgotten": forgotten}
    (FOLDER / f"{name}.json").write_text(json.dumps(recorded))


def shop(name, redis_url):
    lines = simulate(300)
    lines.to_csv(FOLDER / "orders.csv", index=False)
    made = make_shop(FOLDER / name, lines, redis_url=redis_url, model="logistic")
    ids = {"customer_id": [*lines["customer"].unique()[:40], "12349", "nobody"]}
    record(name, made.workspace, ids, "12349", lambda: train(made, "boosting", force=True))


def adopted():
    (FOLDER / "owner").mkdir()
    owner = plain_owner(FOLDER / "owner")
    owner.adopt(plain_pipeline(), TRAINING)
    other = plain_pipeline(rows=TRAINING[:40], handle_unknown="ignore")
    ids = {"user_id": [*range(1, 41), 1000]}
    record("adopted", owner.workspace, ids, "7", lambda: owner.adopt(other, TRAINING[:40]))
    shutil.move(owner.workspace.root, FOLDER / "adopted")


shop("shop-on-sqlite", None)
shop("shop-on-redis", REDIS_URL)
adopted()
