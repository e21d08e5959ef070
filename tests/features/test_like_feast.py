"""`/get-online-features` and the Python client against `feast serve` and Feast's SDK."""

import asyncio
import json
import random
import re
from collections import Counter
from itertools import groupby, product

import pandas as pd
import pytest
from feast.type_map import NULL_TIMESTAMP_INT_VALUE

import failsoft
from failsoft_offline.adopt.without_model import adopt_features
from failsoft_offline.jobs.private_redis import PrivateRedis
from tests.features.repos import KNOWN, feast_serve, random_repo, random_request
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
        yield owner, repo, seed


def by_name(response):
    """Feast orders a view's features, and a map's keys, differently after each start."""
    text = response.text.replace(str(NULL_TIMESTAMP_INT_VALUE), "null")
    answer = json.loads(text, object_pairs_hook=lambda pairs: dict(sorted(pairs)))
    metadata = answer["metadata"]
    columns = dict(zip(metadata["feature_names"], answer["results"], strict=True))
    assert len(columns) == len(answer["results"])
    owners = [re.match(r"view\d|.*?(?=__)|.*", name)[0] for name in columns]
    owners = [each for each in owners if each not in ("total", "share")]
    return columns, [each for each, _ in groupby(owners)], metadata.get("feature_view_metadata")


def test_answers_equal_feast_serves(adopted):
    owner, repo, seed = adopted
    r = random.Random(seed)
    statuses = Counter()
    with owner.serving(refresh_seconds=0) as ours, feast_serve(owner) as theirs:
        for _ in range(100):
            body = random_request(r, repo)
            got, expected = ours.post(ROUTE, json=body), theirs.post(ROUTE, json=body)
            if not expected.is_success:
                assert "FeatureNameCollisionError" in expected.text, (body, expected.text)
                assert (got.status_code, "twice" in got.text) == (422, True)
                continue
            assert got.is_success, (body, got.text)
            (columns, *layout), (feasts, *feasts_layout) = by_name(got), by_name(expected)
            assert (sorted(columns), layout) == (sorted(feasts), feasts_layout)
            for name, column in feasts.items():
                if "view" in name:  # On Redis, Feast never says NOT_FOUND.
                    pairs = zip(column["statuses"], column["event_timestamps"], strict=True)
                    column["statuses"] = ["NOT_FOUND" if at == NO_TIME else it for it, at in pairs]
                assert repr(columns[name]) == repr(column), name  # So that 1 differs from 1.0.
                statuses.update(column["statuses"])
            assert got.json()["degraded"] == ("Failsoft-Degraded" in got.headers)
    assert min(statuses[each] for each in ("PRESENT", "NOT_FOUND", "OUTSIDE_MAX_AGE")) > 20


def test_the_snapshot_gives_what_the_store_gives(adopted):
    owner, repo, seed = adopted
    r = random.Random(seed)
    flags = {"refresh_seconds": 0, "chaos": True, "admin_token": "token"}
    with owner.serving(**flags) as client:
        client.headers["Authorization"] = "Bearer token"
        for _ in range(40):
            body = random_request(r, repo) | {"full_feature_names": True}
            stored = client.post(ROUTE, json=body).json()
            copied = client.post(ROUTE, json=body | {"faults": [{"kind": "not_found"}]})
            assert copied.json()["results"] == stored["results"], body


def test_the_client_gives_what_the_sdk_gives(adopted):
    owner, repo, seed = adopted
    r = random.Random(seed)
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
        # Each row alone, since Feast's conversion treats a column of empty values differently.
        refs = [
            f"{view}:{it}" for view, own in repo.features.items() for it in own if "view" in view
        ]
        for row in product(*KNOWN.values()):
            rows = [dict(zip(KNOWN, row, strict=True))]
            ours = asyncio.run(client.get_online_features_async(refs, rows))
            assert ours.to_dict() == store.get_online_features(refs, rows).to_dict()


def test_doctor_finds_nothing_wrong(adopted):
    findings = run_checks(adopted[0].workspace)
    wrong = [each for each in findings if each.verdict == "wrong" and "expired" not in each.text]
    assert wrong == []
    assert {"features", "store", "snapshot", "view0"} <= {each.subject for each in findings}
