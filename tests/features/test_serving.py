"""Features without a model: outages, reloading, access and bad requests."""

import shutil
import subprocess
import sys
from contextlib import chdir

import httpx
import numpy as np
import pandas as pd
import pytest
import yaml
from feast import Entity, FeatureService, FeatureStore, Field, ValueType
from feast.on_demand_feature_view import on_demand_feature_view
from feast.types import Array, Bytes, Float32, Float64
from playwright.sync_api import expect
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import failsoft
from failsoft.catalog import watching
from failsoft.errors import FailsoftError
from failsoft.runtime import feature_requests
from failsoft.workspace.settings import load_settings
from failsoft_cli.commands.adopt import adopt
from failsoft_offline.adopt.without_model import adopt_features
from failsoft_offline.applications import application_of
from failsoft_offline.jobs.private_redis import PrivateRedis
from tests.browser import chromium, opened
from tests.embedded import embedded
from tests.offline.adopt.repos import (
    NOW,
    USERS,
    WEEK,
    YESTERDAY,
    Owner,
    batch,
    feast,
    on_redis,
    plain_definitions,
    plain_owner,
    plain_pipeline,
    scores,
)
from tests.offline.commands import forget, run_checks
from tests.running import eventually

ROUTE = "/get-online-features"
SPEND = USERS["spend"].tolist()
ADMIN = {"chaos": True, "admin_token": "token"}


def ask(client, ids, features=("activity:spend",), **fields):
    body = {"features": list(features), "entities": {"user_id": ids}} | fields
    return client.post(ROUTE, json=body, headers={"Authorization": "Bearer token"})


def last(response):
    assert response.is_success, response.text
    column = response.json()["results"][-1]
    return list(zip(column["values"], column["statuses"], strict=True))


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    owner = plain_owner(tmp_path_factory.mktemp("features"))
    adopt_features(owner.workspace, owner.repo)
    return owner


@pytest.fixture
def owner(shared, tmp_path):
    """A copy to change."""
    shutil.copytree(
        shared.root, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("state")
    )
    settings = (owner := Owner(tmp_path)).workspace.settings_file
    settings.write_text(settings.read_text().replace(str(shared.repo), str(owner.repo)))
    return owner


@pytest.fixture(scope="module")
def client(shared):
    with shared.serving(refresh_seconds=0, **ADMIN) as client:
        yield client


def test_feasts_sdk_reads_the_init_repo_also_with_redis_killed(tmp_path, capsys):
    feast(tmp_path, "init", "drivers")
    owner = Owner(tmp_path)
    (tmp_path / "drivers" / "feature_repo").rename(owner.repo)
    rows = [{"driver_id": it, "val_to_add": it, "val_to_add_2": 2} for it in (1001, 1003, 1001, 7)]

    def read_all(store):
        services = sorted(store.list_feature_services(), key=lambda each: each.name)
        return [store.get_online_features(each, rows).to_dict() for each in services]

    with PrivateRedis() as server:
        feast(owner.configure(online_store=on_redis(server)).repo, "apply")
        owner.materialize("driver_hourly_stats", "driver_hourly_stats_fresh")
        expected, before = read_all(owner.feast), owner.belongings(server)
        adopt(owner.repo, directory=owner.workspace.root)
        assert "driver_activity_v1, driver_activity_v2" in capsys.readouterr().out
        assert owner.belongings(server) == before
        with owner.serving() as client:
            config = yaml.safe_load((owner.repo / "feature_store.yaml").read_text())
            config["online_store"] = {"type": "remote", "path": str(client.base_url).rstrip("/")}
            (remote_file := tmp_path / "remote.yaml").write_text(yaml.safe_dump(config))
            remote = FeatureStore(str(owner.repo), fs_yaml_file=remote_file)
            healthy = read_all(remote)
            for ours, feasts in zip(healthy, expected, strict=True):
                # Any server's JSON is text to the remote store.
                as_text = {"driver_config": None} if "driver_config" in feasts else {}
                assert ours | as_text == feasts | as_text
            eventually(lambda: client.get("/readyz").json()["live_copy"]["is_complete"])
            server.kill()
            assert len(healthy) == 3
            assert read_all(remote) == healthy
            answer = client.post(
                ROUTE,
                json={
                    "features": ["driver_hourly_stats:conv_rate"],
                    "entities": {"driver": [1001, 7]},
                },
            )
    assert [status for _, status in last(answer)] == ["PRESENT", "NOT_FOUND"]
    assert answer.headers["Failsoft-Degraded"] == "true"
    assert answer.json()["views"]["driver_hourly_stats"]["source"] == ["snapshot"] * 2


def test_an_unknown_id_is_an_answer_and_a_failure_never_passes_for_one(client):
    unknown = ask(client, [1, 999])
    assert last(unknown) == [(SPEND[0], "PRESENT"), (None, "NOT_FOUND")]
    assert (unknown.json()["degraded"], "views" in unknown.json()) == (False, False)
    timeout = {"faults": [{"kind": "timeout"}]}
    copied = ask(client, [1], **timeout)
    assert copied.json()["results"] == ask(client, [1]).json()["results"]
    assert copied.json()["results"][1]["event_timestamps"] == [f"{YESTERDAY:%Y-%m-%dT%H:%M:%SZ}"]
    assert copied.json()["views"] == {"activity": {"lookup": ["timeout"], "source": ["snapshot"]}}
    refused = ask(client, [1, 999], **timeout)
    assert refused.status_code == 503
    assert refused.json()["views"]["activity"]["source"] == ["snapshot", None]
    assert last(ask(client, [1, 999], policy=["snapshot", "nan"], **timeout))[1] == (
        None,
        "NULL_VALUE",
    )
    constant = {"steps": ["constant"], "constants": {"activity:spend": 2.5}}
    assert last(ask(client, [999], policy=constant)) == [(2.5, "NOT_FOUND")]


def test_a_whole_copy_says_not_found_only_where_it_has_no_row(owner):
    with owner.serving(**ADMIN) as client:
        eventually(lambda: client.get("/readyz").json()["live_copy"]["is_complete"])
        timeout = {"faults": [{"kind": "timeout"}]}
        assert last(ask(client, [999], **timeout)) == [(None, "NOT_FOUND")]
        for policy in ("reject", {"max_age": 1}):
            assert ask(client, [1], policy=policy, **timeout).status_code == 503


def test_an_expired_row_keeps_its_values(owner):
    with owner.serving(as_of=NOW + 2 * WEEK, refresh_seconds=0) as client:
        assert last(ask(client, [1])) == [(SPEND[0], "OUTSIDE_MAX_AGE")]
        assert last(ask(client, [1], policy="reject")) == [(None, "OUTSIDE_MAX_AGE")]


def test_chaos_counts_and_the_status_page_cover_features(owner):
    with owner.serving(refresh_seconds=0, **ADMIN) as client:
        fault = {"kind": "error", "views": ["activity", "account"], "ids": [2]}
        client.post("/v1/chaos", json=fault, headers={"Authorization": "Bearer token"})
        assert ask(client, [1, 2]).json()["views"]["activity"]["lookup"] == ["ok", "error"]
        ask(client, [999], ["account:plan"])
        hours = client.get("/v1/empties").json()["hours"]
        counted = {(it["feature_view"], *it["empties"], *it["injected"]) for it in hours}
        assert counted == {("activity", "error"), ("account", "not_found")}
        metrics = client.get("/metrics").text
        assert 'failsoft_requests_total{route="/get-online-features",status="200"} 2.0' in metrics
        assert 'failsoft_rows_total{answer="rejected"} 0.0' in metrics
        setup = client.get("/v1/status").json()["setup"]
        assert (setup["model_created"], len(setup["views"])) == (None, 2)
        assert ROUTE in client.get("/openapi.json").json()["paths"]


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ({"features": ["nothing:spend"]}, 404, "Use one of: account, activity"),
        ({"features": ["activity:nothing"]}, 404, "Use one of: spend, visits"),
        ({"feature_service": "nothing"}, 404, "Use one of: scoring"),
        ({"features": ["activity@v1:spend"]}, 404, "activity@v1"),
        ({"features": ["spend"]}, 422, "must be view:feature"),
        ({"features": []}, 422, "Give `features`"),
        ({"features": [1]}, 422, "Expected `str`"),
        ({"features": ["activity:spend"] * 2}, 422, "spend twice"),
        ({"entities": {"other": [1]}}, 422, "need user_id"),
        ({"entities": {"user_id": []}}, 422, "at least one row"),
        ({"entities": {"user_id": [1], "other": [1, 2]}}, 422, "one length"),
        ({"entities": {"user_id": [1.5]}}, 422, "whole number"),
        ({"entities": {"user_id": [None]}}, 422, "whole number"),
        ({"entities": {"user_id": [1] * 10_001}}, 422, "at most 10,000 rows"),
        ({"entities": None}, 422, "entities"),
        ({"policy": "median"}, 422, "Use `constant`"),
        ({"policy": {"views": {"nothing": {}}}}, 422, "no view or feature 'nothing'"),
    ],
)
def test_a_bad_request_is_told_what_is_wrong(client, body, status, message):
    response = ask(client, [1], **body)
    assert (response.status_code, message in response.json()["detail"]) == (status, True), (
        response.text
    )


def test_the_status_page_shows_the_views_and_no_model(client):
    with chromium() as browser, opened(browser, str(client.base_url)) as page:
        expect(page.locator("#facts")).to_contain_text("features only", timeout=30_000)
        expect(page.locator("#views article")).to_have_count(2)
        expect(page.locator("#try")).to_be_hidden()


def test_a_large_answer_to_a_small_request_arrives_whole(client):
    ids = [1, 2] * 1500
    assert last(ask(client, ids)) == [(SPEND[each - 1], "PRESENT") for each in ids]


def test_the_other_routes(client):
    assert client.get("/health").status_code == 200
    for path in ("/push", "/write-to-online-store", "/materialize", "/materialize-incremental"):
        response = client.post(path, json={})
        assert (response.status_code, "never writes" in response.text) == (403, True)
    for path in ("/v1/score", "/v1/score/batch", "/v1/try"):
        response = client.post(path, json={"user_id": 1})
        assert (response.status_code, "has no model" in response.text) == (404, True)


def test_the_key_is_checked_and_cached_plans_are_bounded(owner, monkeypatch):
    monkeypatch.setattr(feature_requests, "_MOST_SHAPES", 4)
    with embedded(owner.workspace, api_key="token", deadline_ms=5000) as (service, url):
        with httpx.Client(base_url=url) as client:
            assert client.post(ROUTE, json={}).status_code == 401
            assert client.get("/health").status_code == 200
            for each in range(9):
                entities = {"user_id": [1], f"unused{each}": [0]}
                assert last(ask(client, [], entities=entities)) == [(SPEND[0], "PRESENT")]
        assert len(service.feature_parser._shapes) == 4


def test_new_views_are_taken_up_and_a_damaged_registry_stops_nothing(owner):
    registry = owner.repo / "registry.db"
    with owner.serving(**ADMIN) as client:
        assert ask(client, [1], ["extra:spend"]).status_code == 404
        user = plain_definitions(owner)[0]
        owner.apply(user, owner.view("extra", [user], USERS, {"spend": Float64}))
        owner.materialize("extra")
        eventually(lambda: ask(client, [1], ["extra:spend"]).is_success)
        assert last(ask(client, [1], ["extra:spend"])) == [(SPEND[0], "PRESENT")]
        whole = registry.read_bytes()
        registry.write_bytes(b"\xff" * 99)
        eventually(lambda: "registry" in client.get("/readyz").json()["refused"])
        assert last(ask(client, [1], ["extra:spend"])) == [(SPEND[0], "PRESENT")]
    with owner.serving() as client:
        assert last(ask(client, [1])) == [(SPEND[0], "PRESENT")]
        registry.write_bytes(whole)
        eventually(lambda: ask(client, [1], ["extra:spend"]).is_success)
    assert any("does not hold extra" in each.text for each in run_checks(owner.workspace))
    settings = load_settings(owner.workspace)
    assert application_of(owner.workspace, settings).write_snapshot().rows["extra"] == len(USERS)
    assert {each.verdict for each in run_checks(owner.workspace)} == {"ok"}
    forget(owner.workspace, settings, ["1"])
    registry.unlink()
    with owner.serving(refresh_seconds=0, **ADMIN) as client:
        copied = ask(client, [1, 2], ["extra:spend"], faults=[{"kind": "not_found"}])
        assert last(copied) == [(None, "NOT_FOUND"), (SPEND[1], "PRESENT")]


def test_versions_of_a_view_are_read_apart(tmp_path):
    versioned = {"path": "registry.db", "enable_online_feature_view_versioning": True}
    owner = Owner(tmp_path).configure(registry=versioned)
    user = plain_definitions(owner)[0]
    for rows, types in (
        (USERS, {"spend": Float64}),
        (USERS.assign(spend=7.0, more=1.0), {"spend": Float64, "more": Float64}),
    ):
        owner.apply(user, owner.view("activity", [user], rows, types))
        owner.materialize()
    adopt_features(owner.workspace, owner.repo)
    refs = ["activity@v0:spend", "activity@v1:more", "activity@latest:spend"]
    options = {"full_feature_names": True, "include_feature_view_version_metadata": True}
    with failsoft.open(owner.workspace.root, deadline_ms=5000) as client:
        ours = client.get_online_features(refs, {"user_id": np.array([1])}, **options)
    theirs = owner.feast.get_online_features(refs, {"user_id": [1]}, **options)
    assert ours.to_dict() == theirs.to_dict()
    assert ours.to_dict()["activity@v0__spend"] == [SPEND[0]]
    assert ours.proto.metadata == theirs.proto.metadata


def test_feasts_authorization_is_refused_by_name(owner):
    with owner.serving() as client:
        assert ask(client, [1]).is_success
        owner.configure(auth={"type": "kubernetes"})
        eventually(lambda: ask(client, [1]).status_code == 403)
        assert "kubernetes authorization" in ask(client, [1]).text
    with pytest.raises(FailsoftError, match="kubernetes authorization"):
        adopt_features(owner.workspace, owner.repo)
    assert "authorization" in {
        it.subject for it in run_checks(owner.workspace) if it.verdict == "wrong"
    }


def test_a_models_features_stay_closed_where_the_repo_is_absent(tmp_path, redis_server):
    owner = plain_owner(tmp_path, redis_server)
    auth = {"type": "oidc", "client_id": "secret", "auth_discovery_url": "http://127.0.0.1:1"}
    owner.configure(auth=auth).adopt(plain_pipeline())
    shutil.rmtree(owner.repo)
    assert "secret" not in (owner.workspace.root / "online_store.yaml").read_text()
    with owner.serving() as client:
        assert (ask(client, [1]).status_code, "oidc" in ask(client, [1]).text) == (403, True)
        assert len(batch(client, USERS[["user_id"]][:1])) == 1


def test_a_sql_registry_is_polled_and_views_that_are_not_served_say_why(tmp_path, monkeypatch):
    monkeypatch.setattr(watching, "_PERIOD_SECONDS", 0.5)
    owner = Owner(tmp_path).configure(registry={"registry_type": "sql", "path": "sqlite:///r.db"})
    user, activity, *_ = plain_definitions(owner)
    blob = Entity(name="blob", value_type=ValueType.BYTES)
    types = {"spend": Float64}

    @on_demand_feature_view(
        entities=[user],
        sources=[activity[["spend"]]],
        schema=[Field(name="doubled", dtype=Float64)],
        write_to_online_store=True,
    )
    def written(inputs: pd.DataFrame) -> pd.DataFrame:
        return (inputs["spend"] * 2).to_frame("doubled")

    offline = owner.view("offline", [user], USERS, types, online=False)
    blobs = owner.view("blobs", [blob], USERS.assign(blob=b"a"), types | {"blob": Bytes})
    with chdir(owner.repo):
        owner.apply(user, blob, activity, offline, blobs, written)
        owner.feast.write_to_online_store("written", USERS[:1].assign(at=YESTERDAY))
    notes = " ".join(adopt_features(owner.workspace, owner.repo).notes)
    with owner.serving() as client:
        for view, reason in (("offline", "is not online"), ("blobs", "has the key blob")):
            refused = ask(client, [1], [f"{view}:spend"])
            assert (refused.status_code, reason in refused.text, reason in notes) == (
                422,
                True,
                True,
            )
        assert last(ask(client, [1], ["written:doubled"])) == [(2 * SPEND[0], "PRESENT")]
        with chdir(owner.repo):
            owner.apply(user, owner.view("extra", [user], USERS, types))
        eventually(lambda: ask(client, [1], ["extra:spend"]).is_success)


def test_a_workspace_keeps_its_kind(owner):
    with pytest.raises(FailsoftError, match="serves features without a model"):
        owner.adopt(plain_pipeline())
    with pytest.raises(FailsoftError, match="this command needs one"):
        application_of(owner.workspace, load_settings(owner.workspace)).score_all()


def test_a_model_takes_an_embedding_and_its_workspace_serves_its_features(tmp_path):
    owner = Owner(tmp_path).configure()
    user = plain_definitions(owner)[0]
    vectors = np.random.default_rng(0).normal(size=(len(USERS), 4)).astype(np.float32)
    rows = USERS.assign(vector=list(vectors), label=vectors[:, 0] > 0)
    view = owner.view("taste", [user], rows, {"vector": Array(Float32), "spend": Float64})
    owner.apply(user, view, FeatureService(name="scoring", features=[view]))
    owner.materialize()
    stack = make_column_transformer((FunctionTransformer(np.stack), "vector"))
    pipeline = make_pipeline(stack, LogisticRegression()).fit(rows[["vector"]], rows["label"])
    owner.adopt(pipeline, rows[["vector", "label"]])
    expected = pipeline.predict_proba(rows[["vector"]])[:, 1]
    with owner.serving(**ADMIN) as client:
        client.headers["Authorization"] = "Bearer token"
        ids = rows[["user_id"]]
        assert scores(batch(client, ids)) == pytest.approx(expected, abs=1e-6)
        assert scores(batch(client, ids, faults=[{"kind": "error"}])) == pytest.approx(
            expected, abs=1e-6
        )
        given = pd.DataFrame({"vector": [vectors[1].tolist()]})
        (result,) = batch(client, ids[:1], given, explain=True)
        assert result["score"] == pytest.approx(expected[1], abs=1e-6)
        assert result["features"]["vector"] == vectors[1].tolist()
        served = [(vectors[0].tolist(), "PRESENT"), (None, "NOT_FOUND")]
        assert last(ask(client, [1, 999], ["taste:vector"])) == served
        assert last(ask(client, [1, 999], feature_service="scoring")) == served
        assert ask(client, [1], ["taste:spend"]).status_code == 404


def test_it_does_not_import_scikit_learn(shared):
    script = """if True:
        import sys, httpx, failsoft_cli.main
        from pathlib import Path
        from failsoft.workspace.paths import Workspace
        from tests.embedded import embedded
        flags = {"state_dir": sys.argv[2], "deadline_ms": 5000}
        with embedded(Workspace(Path(sys.argv[1])), **flags) as (_, url):
            body = {"feature_service": "scoring", "entities": {"user_id": [1]}}
            httpx.post(url + "/get-online-features", json=body, timeout=60).raise_for_status()
        assert not {"sklearn", "numba"} & sys.modules.keys()
    """
    command = [sys.executable, "-c", script, shared.workspace.root, shared.root / "other-state"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
