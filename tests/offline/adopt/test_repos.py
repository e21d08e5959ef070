"""Four repos that have little in common, each held to Feast's SDK and its own pipeline."""

import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from feast import Entity, FeatureService, Field, RequestSource, ValueType, types
from feast.on_demand_feature_view import on_demand_feature_view
from lightgbm import LGBMRegressor
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

from failsoft.errors import FailsoftError
from tests.offline.adopt.repos import (
    NOW,
    WEEK,
    Owner,
    batch,
    check_served,
    feast,
    on_redis,
    scores,
)
from tests.offline.commands import run_checks


def check_healthy_and_untouched(owner, before, ids, features=None, server=None):
    findings = [finding for finding in run_checks(owner.workspace) if finding.verdict != "ok"]
    assert [each for each in findings if not each.text.startswith("It is not compiled")] == []
    with owner.serving() as client:
        batch(client, ids, features)
    assert owner.belongings(server) == before


def test_the_repo_that_feast_init_makes(tmp_path):
    feast(tmp_path, "init", "drivers")
    owner = Owner(tmp_path)
    (tmp_path / "drivers" / "feature_repo").rename(owner.repo)
    feast(owner.repo, "apply")
    owner.materialize("driver_hourly_stats", "driver_hourly_stats_fresh")
    ids = pd.DataFrame({"driver_id": range(1001, 1006)})
    given = pd.DataFrame({"val_to_add": [1, 2, 3, 4, 5], "val_to_add_2": [9, 0, 7, 1, 5]})
    values = owner.sdk_values("driver_activity_v2", ids.join(given))
    inputs = ["conv_rate", "avg_daily_trips", "conv_rate_plus_val1", "conv_rate_plus_val2"]
    labels = [0, 1, 0, 1, 1]
    pipeline = make_pipeline(StandardScaler(), LogisticRegression()).fit(values[inputs], labels)
    before = owner.belongings()

    with pytest.raises(FailsoftError, match=r"avg_daily_trips, which driver_hourly_stats has"):
        owner.adopt(pipeline, service="driver_activity_v1")
    of_a_map = values[["conv_rate"]].assign(driver_metadata=1)
    with pytest.raises(FailsoftError, match=r"dict"):
        owner.adopt(LogisticRegression().fit(of_a_map, labels), service="driver_activity_v2")
    owner.adopt(pipeline, service="driver_activity_v3")
    with owner.serving() as client:
        expected = pipeline.predict_proba(values[inputs])[:, 1]
        assert scores(batch(client, ids, given)) == pytest.approx(expected, rel=0, abs=1e-9)
    owner.adopt(pipeline, values[inputs].assign(label=labels), service="driver_activity_v2")

    check_healthy_and_untouched(owner, before, ids, given)
    with owner.serving() as client:
        (result,) = batch(client, ids[:1], given[:1].assign(conv_rate=0.25), explain=True)
        assert result["features"]["conv_rate_plus_val2"] == 9.25
        (result,) = batch(client, ids[:1] + 99, given[:1], explain=True)
        median = pytest.approx(values["conv_rate"].median() + 1)
        assert (result["degraded"], result["features"]["conv_rate_plus_val1"]) == (True, median)
        assert client.post("/v1/score", json={"driver_id": 1001}).status_code == 422
    # Its hourly rows are random numbers, so the measured limit on lag is shorter than their age.
    check_served(owner, ids, expected, given, policy={"max_lag": 86_400})


def test_payments_between_accounts_with_xgboost(tmp_path, redis_server):
    """Aliases, composite and no keys, full names, a Python function and a SQL registry."""
    random = np.random.default_rng(0)
    owner = Owner(tmp_path).configure(
        online_store=on_redis(redis_server),
        registry={"registry_type": "sql", "path": "sqlite:///registry.db"},
    )
    numbers = 2**60 + np.arange(20)
    account = Entity(name="account", join_keys=["account_id"], value_type=ValueType.INT64)
    shop = Entity(name="shop", value_type=ValueType.STRING)
    rows = pd.DataFrame({"account_id": numbers, "balance": random.normal(100, 30, 20)})
    accounts = owner.view("accounts", [account], rows, {"balance": types.Float32}, ttl=WEEK)
    pairs = rows[["account_id"]].merge(pd.DataFrame({"shop": ["café", "b/1"]}), how="cross")
    rows = pairs.assign(visits=random.integers(0, 9, len(pairs)))
    habits = owner.view("habits", [shop, account], rows, {"visits": types.Int32})
    market = owner.view("market", [], pd.DataFrame({"rate": [1.25]}), {"rate": types.Float64})
    payment = RequestSource(name="payment", schema=[Field(name="amount", dtype=types.Float64)])

    @on_demand_feature_view(
        sources=[market, payment],
        schema=[Field(name="local", dtype=types.Float64)],
        mode="python",
        singleton=True,
    )
    def converted(inputs):
        if inputs["amount"] < 0:
            raise ValueError("no refunds")
        return {"local": inputs["amount"] * inputs["rate"] / 3 + len(inputs.get("shop", ""))}

    def as_role(view, role):
        return view.with_name(role).with_join_key_map({"account_id": f"{role}_id"})

    by_sender = habits.with_join_key_map({"account_id": "sender_id"})
    features = [as_role(accounts, "sender"), as_role(accounts, "receiver"), by_sender, converted]
    service = FeatureService(name="scoring", features=features)
    owner.apply(account, shop, accounts, habits, market, converted, service)
    owner.materialize()
    ids = pairs.rename(columns={"account_id": "sender_id"})
    ids["receiver_id"] = random.choice(numbers, len(ids))
    given = pd.DataFrame({"amount": random.lognormal(3, size=len(ids))})
    values = owner.sdk_values("scoring", ids.join(given), full_feature_names=True)
    given["channel"] = random.choice(["web", "app"], len(ids))
    values = values.drop(columns="amount", errors="ignore").join(given)
    labels = (values["converted__local"] * (1 + values["habits__visits"]) > 50).astype(int)
    numeric = ["sender__balance", "receiver__balance", "habits__visits", "converted__local"]
    columns = make_column_transformer(
        ("passthrough", numeric), (OneHotEncoder(), ["shop", "channel"])
    )
    pipeline = make_pipeline(columns, XGBClassifier(n_estimators=10, min_child_weight=0))
    pipeline.fit(values, labels)
    before = owner.belongings(redis_server)

    adopted = owner.adopt(pipeline, values.assign(label=labels, rate=1.25))

    assert (adopted.reduced_models, adopted.notes) == (14, [])
    check_healthy_and_untouched(owner, before, ids, given, redis_server)
    expected = pipeline.predict_proba(values)[:, 1]
    with owner.serving() as client:
        results = batch(client, ids[:3], given[:3].assign(amount=[given["amount"][0], -1, 5]))
        assert [it["score"] is None for it in results] == [False, True, False]
        assert "on-demand view raised ValueError: no refunds" in results[1]["error"]
        assert results[0]["score"] == expected[0]
        (result,) = batch(client, ids[:1].assign(receiver_id=1), given[:1], explain=True)
        assert result["views"]["receiver"] == {"lookup": "not_found", "source": "reduced"}
        assert result["features"]["shop"] == "café"
    check_served(owner, ids, expected, given, redis_server)


def in_numbers(rows):
    """Reads each type as only the SDK's own would allow."""
    return pd.DataFrame(
        {
            "day": pd.to_datetime(rows["serviced"], utc=True).dt.second,
            "size": rows["firmware"].map(lambda blob: -1 if blob is None else sum(blob)),
            "cents": rows["price"].map(lambda it: -1 if it is None else int(it * Decimal(100))),
            "digit": rows["serial"].map(lambda serial: int(str(serial)[-1], 16)),
            "low": rows["ticks"] % 10,
        }
    )


@pytest.mark.parametrize("store", ["sqlite", "redis"])
def test_sensors_with_every_type_and_a_forest(tmp_path, redis_server, store):
    """An Int32 key, real nulls, no ttl, a step of the owner's and three classes."""
    random, count = np.random.default_rng(1), 80
    server = redis_server if store == "redis" else None
    owner = Owner(tmp_path).configure(**{"online_store": on_redis(server)} if server else {})

    def holed(values, dtype=object):
        return pd.Series(list(values), dtype=dtype).where(random.random(count) > 0.2, None)

    kinds = {
        "heat": (types.Float32, holed(random.normal(size=count), float)),
        "load": (types.Float64, holed(random.normal(size=count), float)),
        "faults": (types.Int32, holed(random.integers(0, 3, count), "Int32")),
        "ticks": (types.Int64, 2**62 + random.integers(0, 99, count)),
        "indoors": (types.Bool, holed(random.random(count) > 0.5, "boolean")),
        "wired": (types.Bool, random.random(count) > 0.5),
        "maker": (types.String, holed(random.choice(["", "NA", "ünï"], count).tolist())),
        "firmware": (types.Bytes, holed(random.bytes(3) for _ in range(count))),
        "price": (types.Decimal, holed(Decimal(int(it)) / 100 for it in range(count))),
        "serial": (types.Uuid, [str(uuid.UUID(bytes=random.bytes(16))) for _ in range(count)]),
        "serviced": (types.UnixTimestamp, NOW - pd.to_timedelta(random.random(count), "D")),
    }
    ids = pd.DataFrame({"sensor": np.arange(count, dtype=np.int32) - 5})
    rows = ids.assign(**{name: values for name, (_, values) in kinds.items()})
    sensor = Entity(name="sensor", value_type=ValueType.INT32)
    view = owner.view("sensors", [sensor], rows, {name: it for name, (it, _) in kinds.items()})
    owner.apply(sensor, view, FeatureService(name="scoring", features=[view]))
    owner.materialize()
    values = owner.sdk_values("scoring", ids)[list(kinds)].astype({"serial": str})
    columns = make_column_transformer(
        (SimpleImputer(add_indicator=True), ["heat", "load"]),
        (OneHotEncoder(), ["faults", "indoors", "wired", "maker"]),
        (FunctionTransformer(in_numbers), ["ticks", "firmware", "price", "serial", "serviced"]),
    )
    labels = random.choice(["fine", "worn", "broken"], count)
    pipeline = make_pipeline(columns, RandomForestClassifier(10, random_state=0))
    pipeline.fit(values, labels)
    before = owner.belongings(server)

    adopted = owner.adopt(pipeline, values.assign(label=labels))

    assert adopted.classes == ["broken", "fine", "worn"]
    check_healthy_and_untouched(owner, before, ids, server=server)
    expected = pipeline.predict_proba(values)
    with owner.serving() as client:
        results = batch(client, ids, explain=True)
        assert [result["score"] for result in results] == expected.max(axis=1).tolist()
        shown = {name: [it["features"][name] for it in results] for name in kinds}
        again = client.post("/v1/score/batch", json={"sensor": [999] * count, "features": shown})
        assert np.array_equal(scores(again.json()["results"]), expected)
        assert batch(client, ids[:1] + 999)[0]["score"] > 0
    check_served(owner, ids, expected, server=server)


@pytest.mark.filterwarnings("ignore:.*[Ss]erialization", "ignore:X does not have valid feature")
def test_homes_with_versions_and_lightgbm(tmp_path, redis_server):
    """A regressor fitted on an array, no training data, old keys and another database."""
    random = np.random.default_rng(2)
    owner = Owner(tmp_path).configure(
        project="estates",
        online_store=on_redis(redis_server, ",db=3"),
        registry={"path": "registry.db", "enable_online_feature_view_versioning": True},
        entity_key_serialization_version=2,
    )
    home = Entity(name="home", join_keys=["parcel no"], value_type=ValueType.STRING)
    ids = pd.DataFrame({"parcel no": [f"{number:04}" for number in range(50)]})
    for newer in ({}, {"rooms": types.Float64}, {"rooms": types.Float64, "age": types.Float64}):
        rows = ids.assign(
            **dict(zip(("area", "rooms", "age"), random.random((3, 50)), strict=True))
        )
        rows.loc[::7, "age"] = np.nan
        view = owner.view("homes", [home], rows, {"area": types.Float64} | newer, ttl=WEEK)
        view.batch_source = view.data_source = owner.source(f"homes{len(newer)}", rows)
        owner.apply(home, view)
        owner.materialize()
    owner.apply(FeatureService(name="scoring", features=["homes@v0:area", "homes:age"]))
    # Through a feature service, the SDK forgets an unpinned view's version and finds no row.
    assert owner.sdk_values("scoring", ids)["age"].isna().all()
    by_name = owner.feast.get_online_features(["homes@v0:area", "homes:age"], ids.to_dict("list"))
    values = by_name.to_df()[["age", "area"]].to_numpy()
    assert np.isnan(values).sum() == 8
    pipeline = LGBMRegressor(n_estimators=5, min_child_samples=2, verbose=-1)
    pipeline.fit(values, values[:, 1] * 1e5 + np.nan_to_num(values[:, 0]) * 1e4)
    before = owner.belongings(redis_server)

    with pytest.raises(FailsoftError, match=r"never guessed. Name all 2 in order"):
        owner.adopt(pipeline)
    adopted = owner.adopt(pipeline, features=["age", "area"])

    assert [view.table for view in adopted.manifest.schema.views] == ["homes", "homes_v2"]
    assert adopted.manifest.auto == ("snapshot", "reject")
    with owner.serving() as client:
        assert client.post("/v1/score", json={"parcel no": "7"}).status_code == 404
    check_healthy_and_untouched(owner, before, ids, server=redis_server)
    check_served(owner, ids, pipeline.predict(values), server=redis_server)
