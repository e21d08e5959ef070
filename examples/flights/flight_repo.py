"""From the public file to what a team has before failsoft: a Feast repo and a fitted model."""

import runpy
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib
import pandas as pd
import yaml
from feast import FeatureStore
from flights import TIME, ZONE, History, fit, history_of, load, split, with_features

_REPO = Path(__file__).parent / "feature_repo"
_SOURCES_START = pd.Timestamp("2013-09-01", tz=ZONE)


@dataclass(frozen=True)
class Built:
    store: FeatureStore
    history: History
    """As in the repo's sources, from September on."""
    model: Any
    held_out: pd.DataFrame


def build(file: Path, out: Path, redis: str) -> Built:
    """Write feature_repo, model.joblib, train.parquet and held_out.parquet into `out`.

    The repo is applied, and its online store at `redis` (HOST:PORT) is left empty.
    """
    flights = load(file)
    history = history_of(flights)
    train, held_out = split(with_features(flights, history))
    model = fit(train)
    out.mkdir(parents=True, exist_ok=True)
    joblib.dump(model, out / "model.joblib")
    train.to_parquet(out / "train.parquet", index=False)
    held_out.to_parquet(out / "held_out.parquet", index=False)
    recent = {view: rows[rows[TIME] >= _SOURCES_START] for view, rows in history.items()}
    return Built(_make_repo(out / "feature_repo", recent, redis), recent, model, held_out)


def _make_repo(repo: Path, history: History, redis: str) -> FeatureStore:
    shutil.copytree(_REPO, repo, dirs_exist_ok=True)
    config = yaml.safe_load((repo / "feature_store.yaml").read_text())
    config["online_store"]["connection_string"] = redis
    (repo / "feature_store.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    (repo / "data").mkdir(exist_ok=True)
    for view, rows in history.items():
        rows.to_parquet(repo / "data" / f"{view}.parquet", index=False)
    defined = runpy.run_path(str(repo / "flight_features.py"))
    store = FeatureStore(str(repo.resolve()))
    store.apply([defined[name] for name in ("origin", "carrier", "dest", *history, "delays")])
    return store
