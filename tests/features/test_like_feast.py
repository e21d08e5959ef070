"""`/get-online-features` and the Python client against `feast serve` and Feast's SDK."""

import random

import pandas as pd
import pytest

import failsoft
from failsoft_offline.adopt.without_model import adopt_features
from failsoft_offline.jobs.private_redis import PrivateRedis
from tests.features.repos import feast_serve, random_repo, random_request
from tests.offline.adopt.repos import Owner, on_redis
from tests.offline.commands import run_checks

ROUTE = "/get-online-features"
NO_TIME = "1970-01-01T00:00:00Z"

pytestmark = pytest.mark.filterwarnings("ignore:Using entity name is deprecated")


@pytest.fixture(scope="module", params=[(0, "redis"), (1, "sqlite")], ids=str)
def adopted(request, tmp_path_factory):
    seed, store = request.param
    with PrivateRedis() as server:
        owner = Owner(tmp_path_factory.mktemp("random"))
        owner.configure(**{"online_store": on_redis(server)} if store == "redis" else {})
        repo = random_repo(owner, seed)
        adopt_features(owner.workspace, owner.repo)
        yield owner, repo, random.Random(seed)


def comparable(answer, is_feasts=False):
    """By name, since Feast gives a view's features in an order that changes with each start."""
    names = answer["metadata"]["feature_names"]
    assert len(names) == len(answer["results"])
    columns = dict(zip(names, answer["results"], strict=True))
    for name, column in columns.items() if is_feasts else ():
        if "view" in name or "number" in name:  # On Redis, Feast never says NOT_FOUND.
            times = zip(column["statuses"], column["event_timestamps"], strict=True)
            column["statuses"] = ["NOT_FOUND" if at == NO_TIME else status for status, at in times]
    views = [name.partition("__")[0] if "__" in name else name.partition("_")[0] for name in names]
    order = list(dict.fromkeys(views)) if any("__" in name for name in names) else None
    return repr(sorted(columns.items())), order, answer["metadata"].get("feature_view_metadata")


def sorted_maps(response):
    """Maps have no order either."""
    return response.json(object_pairs_hook=lambda pairs: dict(sorted(pairs)))


def test_answers_equal_feast_serves(adopted):
    owner, repo, r = adopted
    answered = 0
    with owner.serving(refresh_seconds=0) as ours, feast_serve(owner) as theirs:
        for _ in range(120):
            body = random_request(r, repo)
            got, expected = ours.post(ROUTE, json=body), theirs.post(ROUTE, json=body)
            if not expected.is_success:
                assert "FeatureNameCollisionError" in expected.text, (body, expected.text)
                assert (got.status_code, "twice" in got.text) == (422, True)
                continue
            assert got.is_success, (body, got.text)
            assert comparable(sorted_maps(got)) == comparable(sorted_maps(expected), True), body
            assert (
                got.json()["degraded"] == ("OUTSIDE_MAX_AGE" in got.text)
                or "by_pandas" in str(body)
                or body.get("feature_service")
            )
            assert got.json()["degraded"] == ("Failsoft-Degraded" in got.headers)
            answered += 1
    assert answered > 90


def test_the_snapshot_gives_what_the_store_gives(adopted):
    owner, repo, r = adopted
    flags = {"refresh_seconds": 0, "chaos": True, "admin_token": "token"}
    with owner.serving(**flags) as client:
        client.headers["Authorization"] = "Bearer token"
        for _ in range(40):
            body = random_request(r, repo) | {"full_feature_names": True}
            stored = client.post(ROUTE, json=body).json()
            copied = client.post(ROUTE, json=body | {"faults": [{"kind": "not_found"}]})
            assert copied.json()["results"] == stored["results"], body


def test_the_client_gives_what_the_sdk_gives(adopted):
    owner, repo, r = adopted
    store = owner.feast
    with failsoft.open(owner.workspace.root, deadline_ms=5000) as client:
        for _ in range(25):
            body = random_request(r, repo)
            features = body.get("features") or store.get_feature_service(body["feature_service"])
            rows = r.choice([body["entities"], pd.DataFrame(body["entities"]).to_dict("records")])
            ours = client.get_online_features(features, rows, full_feature_names=True)
            theirs = store.get_online_features(features, rows, full_feature_names=True)
            assert ours.to_dict(True) == theirs.to_dict(True)
            pd.testing.assert_frame_equal(ours.to_df(), theirs.to_df(), check_like=True)


def test_doctor_finds_nothing_wrong(adopted):
    findings = run_checks(adopted[0].workspace)
    wrong = [each for each in findings if each.verdict == "wrong" and "expired" not in each.text]
    assert wrong == []
    assert {"features", "store", "snapshot", "view0"} <= {each.subject for each in findings}
