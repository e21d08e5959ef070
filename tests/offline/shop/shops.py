"""Small shops, and what their stores hold."""

from datetime import UTC, datetime

import pandas as pd
import redis
from feast import FeatureStore

from failsoft.features.snapshot import Snapshot
from failsoft.store.config import load_feast_config
from failsoft_offline.shop.features import FEATURES, KEY
from failsoft_offline.shop.offline_store import read_features


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def lines_of(*rows, **columns):
    """Each row is a customer, a time, an order and an amount."""
    lines = pd.DataFrame(rows, columns=["customer", "time", "order", "amount"])
    return lines.assign(time=pd.to_datetime(lines["time"], format="ISO8601"), **columns)


def features_of(shop):
    return read_features(shop).set_index(KEY)[list(FEATURES)]


def feast_of(shop):
    config = load_feast_config(shop.workspace, shop.settings)
    return FeatureStore(repo_path=str(shop.repo), config=config)


def online(shop, ids):
    """What Feast's own SDK reads."""
    store = feast_of(shop)
    service = store.get_feature_service("repurchase")
    found = store.get_online_features(service, [{KEY: each} for each in ids]).to_df()
    return found.set_index(KEY)[list(FEATURES)].astype(float)


def in_snapshot(shop, ids):
    snapshot = Snapshot(shop.workspace.snapshot_file)
    schema = snapshot.header.schema
    held = snapshot.read(schema, [list(ids)])
    values, times = held.values.numbers, held.times
    rows = pd.DataFrame(values.T, pd.Index(ids, name=KEY), list(schema.column_index))
    return rows.loc[~pd.isna(times).any(axis=0), list(FEATURES)]


def redis_contents(server):
    with redis.Redis(port=server.port) as client:
        return {key: client.hgetall(key) for key in client.scan_iter()}


def files_of(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}
