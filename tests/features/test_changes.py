"""Features without a model, where the registry, the copy or a function does the unusual."""

import gc
from contextlib import chdir

import httpx
import pandas as pd
import pytest
from feast import Entity, FeatureService, Field, RequestSource, ValueType
from feast.on_demand_feature_view import on_demand_feature_view
from feast.types import Float64, String
from sqlalchemy import Pool, event

from failsoft.catalog.reading import read_catalog
from failsoft.store.config import load_feast_config
from failsoft.workspace.forgotten import Forgotten
from failsoft.workspace.settings import load_settings
from failsoft_offline.adopt.without_model import adopt_features
from tests.embedded import embedded
from tests.features.test_serving import ADMIN, SPEND, ask, last
from tests.offline.adopt.repos import USERS, Owner, plain_definitions, plain_owner
from tests.offline.commands import forget
from tests.running import eventually

SHOPS = pd.DataFrame({"shop_id": ["a", "b"], "sales": [1.0, 2.0]})


@pytest.fixture
def owner(tmp_path):
    owner = plain_owner(tmp_path)
    adopt_features(owner.workspace, owner.repo)
    return owner


def is_forgotten(owner, join_key, given):
    return Forgotten.of(owner.workspace).among(join_key, pd.Series([given])).item()


def test_forget_knows_an_entity_that_was_applied_after_adopt(owner):
    shop = Entity(name="shop", join_keys=["shop_id"], value_type=ValueType.STRING)
    owner.apply(shop, owner.view("sales", [shop], SHOPS, {"sales": Float64}))
    forget(owner.workspace, load_settings(owner.workspace), ["shop_id=a"])
    assert is_forgotten(owner, "shop_id", "a")


def test_forget_takes_a_text_where_one_view_has_the_key_as_text(owner):
    guest = Entity(name="guest", join_keys=["user_id"], value_type=ValueType.STRING)
    rows, types = SHOPS.rename(columns={"shop_id": "user_id"}), {"user_id": String}
    owner.apply(guest, owner.view("a_guests", [guest], rows, types | {"sales": Float64}))
    adopt_features(owner.workspace, owner.repo)
    forget(owner.workspace, load_settings(owner.workspace), ["a", "user_id=1", "2.0"])
    assert is_forgotten(owner, "user_id", "a")
    assert is_forgotten(owner, "user_id", 1)


def test_it_starts_after_a_view_that_a_policy_names_has_left_the_registry(owner):
    with owner.workspace.settings_file.open("a") as file:
        file.write('\n[policies.own.views.account]\nsteps = ["nan"]\n')
    owner.feast.delete_feature_service("scoring")
    owner.feast.delete_feature_view("account")
    with owner.serving(refresh_seconds=0) as client:
        assert last(ask(client, [1])) == [(SPEND[0], "PRESENT")]
        assert "account" in client.get("/readyz").json()["refused"]["registry"]


def test_a_copy_that_a_reload_has_closed_does_not_say_not_found(owner):
    flags = ADMIN | {"deadline_ms": 5000}
    with embedded(owner.workspace, **flags) as (service, url), httpx.Client(base_url=url) as client:
        copy, timeout = service.scorer.resolver.copy, [{"kind": "timeout"}]
        eventually(lambda: ask(client, [999], faults=timeout).is_success)
        service._refresh_copy = lambda: None  # As for the copy of a request that is under way.
        service.batcher._small._loop.call_soon_threadsafe(copy.close)
        assert ask(client, [999], faults=timeout).status_code == 503


def test_reading_a_sql_registry_leaves_no_connection_open(tmp_path):
    owner = Owner(tmp_path).configure(registry={"registry_type": "sql", "path": "sqlite:///r.db"})
    with chdir(owner.repo):
        owner.apply(*plain_definitions(owner))
    config = load_feast_config(
        owner.workspace, load_settings(owner.workspace, feast_repo=owner.repo)
    )
    opened, closed = [], []
    listeners = {"connect": lambda *_: opened.append(1), "close": lambda *_: closed.append(1)}
    gc.disable()  # A server seldom collects.
    try:
        for name, listener in listeners.items():
            event.listen(Pool, name, listener)
        assert read_catalog(config) == read_catalog(config)
    finally:
        gc.enable()
        for name, listener in listeners.items():
            event.remove(Pool, name, listener)
    assert len(closed) == len(opened) > 0


def test_odd_definitions_and_requests_get_an_error_and_stop_nothing(owner):
    given = RequestSource(name="given", schema=[Field(name="amount", dtype=Float64)])

    @on_demand_feature_view(sources=[given], schema=[Field(name="checked", dtype=Float64)])
    def exits(inputs: pd.DataFrame) -> pd.DataFrame:
        if (inputs["amount"] < 0).any():
            raise SystemExit
        return inputs["amount"].to_frame("checked")

    with chdir(owner.repo):
        owner.apply(given, exits, FeatureService(name="empty", features=[]))
    with owner.serving(refresh_seconds=0, model_timeout_ms=20_000) as client:
        client.timeout = 10
        empty = ask(client, [], feature_service="empty", entities={"other": [1]})
        assert (empty.status_code, "has no features" in empty.text) == (422, True)
        many = ask(client, [1], ["activity:spend"] * 100_000)
        assert (many.status_code, "at most 1 MB" in many.text) == (422, True)
        failed = ask(client, [], ["exits:checked"], entities={"amount": [-1.0]})
        assert (failed.status_code, "exits failed" in failed.text) == (422, True)
        assert last(ask(client, [], ["exits:checked"], entities={"amount": [1.0]})) == [
            (1.0, "PRESENT")
        ]
        assert last(ask(client, [len(USERS)])) == [(SPEND[-1], "PRESENT")]


def test_a_view_that_a_hybrid_store_cannot_place_is_refused_alone(owner):
    user = plain_definitions(owner)[0]
    owner.apply(
        user, owner.view("tagged", [user], USERS, {"spend": Float64}, tags={"in": "sqlite"})
    )
    owner.materialize("tagged")
    part = {"type": "sqlite", "conf": {"path": str(owner.repo / "online.db")}}
    owner.configure(online_store={"type": "hybrid", "online_stores": [part], "routing_tag": "in"})
    with owner.serving(refresh_seconds=0) as client:
        assert last(ask(client, [1], ["tagged:spend"])) == [(SPEND[0], "PRESENT")]
        refused = ask(client, [1])
        assert (refused.status_code, "give that view the tag in" in refused.text) == (422, True)


def test_another_project_brings_its_own_views_and_the_last_view_stays(owner):
    user = plain_definitions(owner.configure(project="other"))[0]
    owner.apply(user, owner.view("extra", [user], USERS, {"spend": Float64}))
    owner.materialize()
    with owner.configure(project="theirs").serving(refresh_seconds=0) as client:
        assert ask(client, [1], ["extra:spend"]).status_code == 404
        owner.configure(project="other")
        eventually(lambda: ask(client, [1], ["extra:spend"]).is_success)
        owner.apply(user, owner.view("extra", [user], USERS, {"spend": Float64}, online=False))
        eventually(lambda: "registry" in client.get("/readyz").json()["refused"])
        assert last(ask(client, [1], ["extra:spend"])) == [(SPEND[0], "PRESENT")]
