"""A shop's changes land in a running service's fallback, and a restored store's old rows do not."""

from contextlib import contextmanager

import httpx
import pytest

import failsoft
from failsoft.workspace.forgotten import Forgotten
from failsoft_offline.shop.erasing import forget_customers
from failsoft_offline.shop.ingestion import Choices, ingest_frame
from failsoft_offline.shop.materializing import materialize
from loadtest.harness.shop_builder import make_shop
from loadtest.harness.topologies import command
from tests.embedded import embedded
from tests.offline.shop.shops import features_of, utc
from tests.running import eventually

AS_OF, EARLIER = utc("2025-12-31"), utc("2025-12-20")


@contextmanager
def serving(shop):
    with (
        embedded(shop.workspace, as_of=AS_OF, deadline_ms=5000) as (_, url),
        httpx.Client(base_url=url, timeout=60) as client,
    ):
        yield client


def money(client, ids, **fields):
    """By id: what the model saw, and each view's lookup and source."""
    body = {"customer_id": list(ids), "explain": True, **fields}
    return {
        each["customer_id"]: (
            each["features"]["money"],
            *each["views"]["customer_history"].values(),
        )[:3]
        for each in client.post("/v1/score/batch", json=body).json()["results"]
    }


def stored(shop, lookup, source):
    return {id_: (value, lookup, source) for id_, value in features_of(shop)["money"].items()}


def has_settled(client):
    health = client.get("/readyz").json()
    return health["live_copy"]["is_complete"] and not health["degraded"]


@pytest.fixture
def made(shop, simulated, redis_server):
    return make_shop(
        shop.workspace.root, simulated, redis_url=redis_server.url, as_of=AS_OF, model="logistic"
    )


def test_corrections_removals_and_an_earlier_date_land_before_an_outage(
    made, simulated, redis_server
):
    assert Forgotten.of(made.workspace).key  # Or anyone could hash an id and find its row.
    removed = sorted(features_of(made).index)[:30]
    with serving(made) as client:
        eventually(lambda: has_settled(client))
        kept = simulated[~simulated["customer"].isin(removed)]
        for lines, as_of in ((kept.assign(price=kept["price"] * 2), AS_OF), (kept, EARLIER)):
            ingest_frame(made, lines, Choices(as_of=as_of, replace=True))
            materialize(made)
            expected = stored(made, "ok", "store")
            eventually(lambda: money(client, expected) == expected)  # noqa: B023
        redis_server.kill()
        expected = stored(made, "circuit_open", "snapshot")
        eventually(lambda: money(client, expected) == expected)
        assert {source for *_, source in money(client, removed).values()} == {"fill"}
        assert set(client.get("/readyz").json()["live_copy"]["lost_rows"].values()) == {0}


def test_a_store_that_was_restored_while_no_service_ran_is_outdated(made, simulated, redis_server):
    for as_of in (EARLIER, AS_OF):
        command(redis_server, "SAVE")
        ingest_frame(made, simulated, Choices(as_of=as_of))
        materialize(made)
    redis_server.kill()
    redis_server.start()
    ids = simulated[simulated["time"].dt.tz_localize(None) < "2025-12-19"]["customer"].unique()
    forget_customers(made, [ids[0]])
    expected = {it: each for it, each in stored(made, "outdated", "snapshot").items() if it in ids}
    with failsoft.open(made.workspace.root, as_of=AS_OF, deadline_ms=5000) as python:
        assert python.score_batch({"customer_id": list(expected)})["degraded"].all()
    with serving(made) as client:
        assert money(client, expected) == expected
        eventually(lambda: client.get("/readyz").json()["live_copy"]["is_complete"])
        assert money(client, expected) == expected
        materialize(made)
        expected = stored(made, "ok", "store")
        eventually(lambda: money(client, expected) == expected and has_settled(client))
