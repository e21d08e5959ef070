"""Random Feast repos with every type, and a real `feast serve` to compare with."""

import json
import random
import string
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pandas as pd
from fastapi.testclient import TestClient
from feast import Entity, FeatureService, FeatureView, Field, FileSource, RequestSource, ValueType
from feast import types as t
from feast.feature_server import get_app
from feast.on_demand_feature_view import on_demand_feature_view

from tests.offline.adopt.repos import NOW, WEEK

KEYS = {"user_id": t.Int64, "shop_id": t.String, "zone_id": t.Int32}
KNOWN = {"user_id": [-1, 0, 7, 2**60 + 1], "shop_id": ["a", 'b "\n', "é"], "zone_id": [1, 2]}
UNKNOWN = {"user_id": 404, "shop_id": "nobody", "zone_id": 404}
_BIG = 2**63 - 1


def _text(r):
    return "".join(r.choices(string.ascii_letters + ' "\\\n],[é😀', k=r.randrange(6)))


def _several(make, least=0):
    return lambda r: [make(r) for _ in range(r.randrange(least, 4))]


def _map(r):
    return {"name": _text(r), "size": r.randrange(9)}


def _moment(r):
    return datetime(2020, 1, 1, tzinfo=UTC) + timedelta(seconds=r.randrange(10**8))


_SCALARS = [
    (t.Float64, lambda r: r.choice([r.gauss(), r.gauss() * 1e300, 2.0, float("inf")])),
    (t.Float32, lambda r: r.gauss()),
    (t.Int64, lambda r: r.choice([r.randrange(-9, 300), r.randrange(-_BIG, _BIG)])),
    (t.Int32, lambda r: r.randrange(-(2**31), 2**31)),
    (t.Bool, lambda r: r.random() < 0.5),
    (t.String, _text),
    (t.Bytes, lambda r: r.randbytes(r.randrange(5))),
    (t.UnixTimestamp, _moment),
    (t.Uuid, lambda r: str(uuid.UUID(int=r.getrandbits(128)))),
    (t.Decimal, lambda r: Decimal(r.randrange(10**20)).scaleb(-2)),
]
TYPES = [
    *_SCALARS,
    *((t.Array(kind), _several(make, least=1)) for kind, make in _SCALARS),
    (t.Set(t.String), _several(_text, least=1)),
    (t.Set(t.Int64), _several(lambda r: r.randrange(5), least=1)),
    (t.Array(t.Array(t.Int64)), _several(_several(lambda r: r.randrange(5), least=1), least=1)),
    (t.Map, _map),
    (t.Array(t.Map), lambda r: json.dumps(_several(_map)(r))),
    (t.Struct({"name": t.String, "size": t.Int64}), _map),
    (t.Json, lambda r: r.choice(['"text"', '  "2.50"'])),
    (t.ZonedTimestamp, lambda r: _moment(r).astimezone(ZoneInfo("Asia/Tokyo"))),
]


@dataclass
class Repo:
    features: dict[str, list[str]]
    """By view."""
    services: list[str]


def random_repo(owner, seed):
    """Five views that share all the types between them, two on-demand views and three services."""
    r = random.Random(seed)
    entities = {
        name: Entity(name=name[:-3], join_keys=[name], value_type=ValueType(kind.to_value_type()))
        for name, kind in KEYS.items()
    }
    kinds = r.sample(TYPES, len(TYPES))
    keys_of_views = [["user_id"], ["shop_id"], ["user_id", "shop_id"], [], [r.choice(list(KEYS))]]
    views = [
        _view(owner, r, f"view{at}", [entities[key] for key in keys], kinds[at::5])
        for at, keys in enumerate(keys_of_views)
    ]
    computed = _on_demand_views(views[0])
    seller = views[0].with_name("seller").with_join_key_map({"user_id": "seller_id"})
    services = [
        FeatureService(name="whole", features=r.sample(views, 3)),
        FeatureService(
            name="aliased",
            features=[seller, views[0].with_name("buyer")[["view0_number"]], views[2]],
        ),
        FeatureService(name="computed", features=[computed[0][["total"]], views[1], computed[1]]),
    ]
    owner.apply(*entities.values(), *views, *computed, *services)
    owner.materialize(*(view.name for view in views))
    features = {it.name: [field.name for field in it.features] for it in (*views, *computed)}
    return Repo(features, [service.name for service in services])


def _view(owner, r, name, entities, kinds):
    keys = [entity.join_key for entity in entities]
    ids = (
        pd.MultiIndex.from_product([KNOWN[key] for key in keys]).to_frame(False, keys)
        if keys
        else None
    )
    count = len(ids) if keys else 1
    ages = [
        timedelta(days=r.choice([1, 1, 30]), microseconds=r.choice([0, 1000, 7]))
        for _ in range(count)
    ]
    columns = {key: ids[key] for key in keys} | {"at": [NOW - age for age in ages]}
    fields = {f"{name}_number": t.Int64}
    columns[f"{name}_number"] = [r.randrange(100) for _ in range(count)]
    for at, (kind, make) in enumerate(kinds):
        fields[feature := f"{name}_{at}"] = kind
        values = [None if row and r.random() < 0.25 else make(r) for row in range(count)]
        columns[feature] = pd.Series(values, dtype="Int64" if kind in (t.Int64, t.Int32) else None)
    pd.DataFrame(columns).to_parquet(owner.repo / f"{name}.parquet")
    schema = [
        Field(name=it, dtype=kind)
        for it, kind in ({key: KEYS[key] for key in keys} | fields).items()
    ]
    return FeatureView(
        name=name,
        entities=entities,
        schema=schema,
        source=FileSource(name=name, path=f"{name}.parquet", timestamp_field="at"),
        ttl=r.choice([WEEK, timedelta(0)]),
    )


def _on_demand_views(view):
    request = RequestSource(name="request", schema=[Field(name="amount", dtype=t.Float64)])
    sums = [Field(name="total", dtype=t.Float64), Field(name="share", dtype=t.Float64)]

    @on_demand_feature_view(sources=[view[["view0_number"]], request], schema=sums)
    def by_pandas(inputs: pd.DataFrame) -> pd.DataFrame:
        total = inputs["view0_number"].astype(float) + inputs["amount"]
        return total.to_frame("total").assign(share=inputs["amount"] / inputs["amount"].sum())

    @on_demand_feature_view(
        sources=[request], schema=[Field(name="twice", dtype=t.Array(t.Float64))], mode="python"
    )
    def by_python(inputs: dict) -> dict:
        return {"twice": [[amount, amount] for amount in inputs["amount"]]}

    return by_pandas, by_python


def random_request(r, repo):
    count = r.choice([1, 1, 2, 7])
    body = {
        "full_feature_names": r.random() < 0.7,
        "include_feature_view_version_metadata": r.random() < 0.3,
    }
    if r.random() < 0.3:
        body["feature_service"] = r.choice(repo.services)
    else:
        views = r.sample(list(repo.features), r.randint(1, 3))
        refs = [f"{view}:{name}" for view in views for name in repo.features[view]]
        body["features"] = r.sample(refs, r.randint(1, len(refs)))
    ids = {key: r.choices([*KNOWN[key], UNKNOWN[key]], k=count) for key in KEYS}
    ids["amount"] = [r.uniform(1, 9) for _ in range(count)]
    if r.random() < 0.2:
        ids["user_id"] = list(map(str, ids["user_id"]))
    if r.random() < 0.2:
        ids["shop"] = ids.pop("shop_id")
    # Given a mapped key and then its original, Feast reads the alias by the original.
    last = {"seller_id": r.choices(KNOWN["user_id"], k=count)}
    return body | {"entities": dict(r.sample(list(ids.items()), len(ids))) | last}


@contextmanager
def feast_serve(owner):
    """The app that `feast serve` runs."""
    with TestClient(
        get_app(owner.feast, registry_ttl_sec=0), raise_server_exceptions=False
    ) as client:
        yield client
