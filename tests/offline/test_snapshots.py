"""Snapshots and `forget` on somebody else's Feast repo."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from feast import Entity, FeatureStore, FeatureView, Field, FileSource, ValueType
from feast.types import Float64, Int64, String
from sklearn.dummy import DummyRegressor

from failsoft.core.schema import Feature, Key, Schema, View
from failsoft.errors import FailsoftError, RequestError, SnapshotError
from failsoft.features.snapshot import Snapshot
from failsoft.model.manifest import Manifest, Model
from failsoft.model.repository import publish
from failsoft.workspace.paths import Facts, Workspace
from failsoft.workspace.settings import load_settings
from failsoft_offline.adopt.snapshots import refresh_snapshot
from tests.offline.commands import forget
from tests.offline.shop.shops import files_of, utc

CLOCK = utc("2024-03-01")
BIG = 2**60 + 1


def account_view(role):
    features = (Feature(f"{role}_card", "int64", "card"), Feature(f"{role}_tier", "string", "tier"))
    return View(role, (f"{role}_id",), features, 86_400, "accounts", ("account_id",))


SCHEMA = Schema(
    keys=(Key("sender_id", "int64"), Key("receiver_id", "int64"), Key("shop", "string")),
    views=(
        account_view("sender"),
        account_view("receiver"),
        View(
            "visits", ("sender_id", "shop"), (Feature("spent"),), None, None, ("account_id", "shop")
        ),
    ),
    inputs=("sender_card", "sender_tier", "receiver_card", "receiver_tier", "spent"),
)
ACCOUNTS = pd.DataFrame(
    [
        (1, BIG, "corrected", "2024-02-29", "2024-03-02"),
        (1, 5, "first draft", "2024-02-29", "2024-03-01"),
        (1, 6, "older", "2024-02-01", "2024-03-03"),
        (1, 7, "future", "2024-03-02", "2024-03-02"),
        (2, None, "expired", "2020-01-01", "2020-01-01"),
        (3, 8, "only future", "2024-03-02", "2024-03-02"),
        (4, 9, None, "2024-02-29", "2024-02-29"),
    ],
    columns=["ACCOUNT", "CARD", "tier", "at", "written"],
    dtype=object,
).astype({"ACCOUNT": int, "CARD": "Int64", "at": "datetime64[ns]", "written": "datetime64[ns]"})
VISITS = pd.DataFrame({"account_id": [1, 1, 2], "shop": ["x", "y", "x"], "spent": [1.0, 2, 3]})


@pytest.fixture
def repo(tmp_path):
    repo = tmp_path / "repo"
    (repo / "accounts").mkdir(parents=True)
    for part in range(3):
        ACCOUNTS[part::3].to_parquet(repo / "accounts" / f"{part}.parquet", index=False)
    VISITS.assign(at=CLOCK).to_parquet(repo / "visits.parquet")
    (repo / "feature_store.yaml").write_text(
        "{project: theirs, provider: local, registry: registry.db, online_store: {path: online.db},"
        " entity_key_serialization_version: 3}"
    )
    account = Entity(name="account", join_keys=["account_id"], value_type=ValueType.INT64)
    shop = Entity(name="shop", value_type=ValueType.STRING)
    accounts = FeatureView(
        name="accounts",
        entities=[account],
        ttl=timedelta(days=1),
        schema=[Field(name="card", dtype=Int64), Field(name="tier", dtype=String)],
        source=FileSource(
            path="accounts",
            timestamp_field="at",
            created_timestamp_column="written",
            field_mapping={"ACCOUNT": "account_id", "CARD": "card"},
        ),
    )
    visits = FeatureView(
        name="visits",
        entities=[account, shop],
        schema=[Field(name="spent", dtype=Float64)],
        source=FileSource(path="visits.parquet", timestamp_field="at"),
    )
    FeatureStore(repo_path=str(repo)).apply([account, shop, accounts, visits])
    return repo


@pytest.fixture
def adopted(repo, tmp_path):
    workspace = Workspace(tmp_path / "workspace")
    workspace.record(Facts(kind="adopted"))
    publish(workspace.model_dir, Model(Manifest(schema=SCHEMA, auto=("reject",)), DummyRegressor()))
    return workspace, load_settings(workspace, feast_repo=repo, as_of=CLOCK)


def held(workspace, sender, receiver, shop):
    rows = Snapshot(workspace.snapshot_file).read(SCHEMA, [[sender], [receiver], [shop]])
    cells = {name: rows.values.cells(column)[0] for name, column in SCHEMA.column_index.items()}
    cells = {name: cell if cell == cell else None for name, cell in cells.items()}
    return {
        view.name: [cells[feature.name] for feature in view.features]
        for view, time in zip(SCHEMA.views, rows.times[:, 0], strict=True)
        if not np.isnan(time)
    }


def test_it_holds_each_latest_row_up_to_the_clock_and_writes_nothing_there(repo, adopted):
    before = files_of(repo)
    header = refresh_snapshot(*adopted)
    assert header.rows == {"sender": 3, "receiver": 3, "visits": 3}
    assert held(adopted[0], 1, 2, "y") == {
        "sender": [BIG, "corrected"],
        "receiver": [None, "expired"],
        "visits": [2.0],
    }
    assert held(adopted[0], 3, 4, "x") == {"receiver": [9, None]}
    assert files_of(repo) == before


def test_losing_most_rows_needs_force(repo, adopted):
    refresh_snapshot(*adopted)
    VISITS[:1].assign(at=CLOCK).to_parquet(repo / "visits.parquet")
    with pytest.raises(SnapshotError, match=r"1 rows of visits.*--force"):
        refresh_snapshot(*adopted)
    assert held(adopted[0], 2, 2, "x")["visits"] == [3.0]
    assert refresh_snapshot(*adopted, force=True).rows["visits"] == 1


@pytest.mark.parametrize(
    ("lost", "remedy"), [("registry.db", "feast apply"), ("visits.parquet", "view's source")]
)
def test_a_missing_file_is_reported_and_not_made(repo, adopted, lost, remedy):
    (repo / lost).unlink()
    with pytest.raises(FailsoftError, match=remedy):
        refresh_snapshot(*adopted)
    assert not (repo / lost).exists()


def test_a_forgotten_entity_stays_out_under_each_of_its_names(repo, adopted):
    before = files_of(repo)
    refresh_snapshot(*adopted)
    with pytest.raises(RequestError, match="account_id=2 or shop=2"):
        forget(*adopted, ["2"])
    assert forget(*adopted, ["receiver_id=2"]).customers is None
    for _ in range(2):
        assert held(adopted[0], 2, 2, "x") == {}
        assert len(held(adopted[0], 1, 1, "x")) == 3
        refresh_snapshot(*adopted)
    assert files_of(repo) == before
