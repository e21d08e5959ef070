"""A fraud model whose features are pushed to the online store, and never reach the source."""

from datetime import timedelta

import msgspec
import pandas as pd
import pytest

from failsoft.model import repository
from failsoft.model.manifest import Model
from tests.offline.adopt.fraud import HOUR, adopt, drifting, fraud_owner
from tests.offline.adopt.repos import NOW, on_redis
from tests.offline.commands import run_checks
from tests.running import eventually


@pytest.fixture
def owner(tmp_path, redis_server):
    """Its snapshot has the source's rows, which are an hour old."""
    rows = drifting("spend", HOUR, steps=1).assign(at=NOW - timedelta(hours=1))
    owner = fraud_owner(tmp_path, {"spend"}, spend=rows)
    adopt(owner.configure(online_store=on_redis(redis_server)), "spend")
    owner.materialize()
    return owner


def push(owner, cards):
    owner.feast.push("spend_push", pd.DataFrame({"card": cards, "spend": 9.0, "at": NOW}))


def report(owner, **flags):
    findings = run_checks(owner.workspace, **flags)
    return "\n".join(f"{each.verdict} {each.subject}: {each.text}" for each in findings)


def test_pushed_rows_are_a_fault_until_a_live_copy_has_them(owner):
    assert "ok spend: The store agrees" in report(owner)
    push(owner, range(10, 35))
    found = report(owner)
    assert "agrees" not in found
    assert "note spend: The store has pushed values that the offline source lacks in 20 of" in found
    assert "wrong snapshot: Its copy of spend is behind the online store in 25 of the 35" in found
    with owner.serving():
        eventually(lambda: "The live copy has the store's values" in report(owner))
    assert "wrong" not in report(owner)


def test_rows_within_the_limit_are_a_fault_only_if_nothing_copies_them(owner):
    push(owner, range(5))
    patient = {"policy": "own", "policies": {"own": {"max_lag": 24 * HOUR}}}
    assert "5 of the 30 rows checked. That is within its limit" in report(owner, **patient)
    assert "Nothing copies its pushes" in report(owner, refresh_seconds=0, **patient)


def test_a_model_without_limits_must_be_adopted_again(owner):
    model = repository.load_model(owner.workspace.model_dir)
    manifest = msgspec.structs.replace(model.manifest, max_lags={})
    repository.publish(owner.workspace.model_dir, Model(manifest, model.pipeline))
    assert "wrong spend: It is pushed and has no limit on lag" in report(owner)
    assert adopt(owner, "spend").manifest.id == manifest.id
    assert "wrong" not in report(owner)
