"""From the Telco CSV to what a team has before failsoft: a Feast repo and a fitted pipeline."""

import runpy
import shutil
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import joblib
import pandas as pd
import typer
import yaml
from feast import FeatureStore
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from telco import FOLDS, INPUTS, KEY, LABEL, NUMBERS, load, make_pipeline, split

_REPO = Path(__file__).parent / "feature_repo"


def build(
    csv: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="The Telco file.")],
    out: Annotated[Path, typer.Argument(help="The folder to write to.")],
    redis: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Use this Redis, and not SQLite.")
    ] = None,
) -> None:
    """Write pipeline.joblib, a materialized feature_repo, and the rows: all, and in two parts."""
    rows = load(csv)
    out.mkdir(parents=True, exist_ok=True)
    make_feature_repo(rows, out / "feature_repo", redis)
    for name, figure in (cross_validate(rows) | {"held out": fit(rows, out)}).items():
        typer.echo(f"ROC-AUC, {name}: {figure:.4f}")


def cross_validate(rows: pd.DataFrame) -> dict[str, float]:
    numbers_alone = make_pipeline()
    del numbers_alone["columns"].transformers[1:]
    candidates = {
        "the three numbers alone": (numbers_alone, NUMBERS),
        "the whole pipeline": (make_pipeline(), INPUTS),
    }
    return {
        name: cross_val_score(it, rows[inputs], rows[LABEL], cv=FOLDS, scoring="roc_auc").mean()
        for name, (it, inputs) in candidates.items()
    }


def fit(rows: pd.DataFrame, out: Path) -> float:
    """Returns the ROC-AUC on the held-out rows."""
    train, held_out = split(rows)
    pipeline = make_pipeline().fit(train[INPUTS], train[LABEL])
    joblib.dump(pipeline, out / "pipeline.joblib")
    rows.to_csv(out / "customers.csv", index=False)
    train.to_csv(out / "train.csv", index=False)
    held_out.to_csv(out / "held_out.csv", index=False)
    return float(roc_auc_score(held_out[LABEL], pipeline.predict_proba(held_out[INPUTS])[:, 1]))


def make_feature_repo(rows: pd.DataFrame, repo: Path, redis: str | None) -> None:
    shutil.copytree(_REPO, repo, dirs_exist_ok=True)
    if redis:
        config = yaml.safe_load((repo / "feature_store.yaml").read_text())
        config["online_store"] = {"type": "redis", "connection_string": redis}
        (repo / "feature_store.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    now = datetime.now(UTC).replace(microsecond=0)
    (repo / "data").mkdir(exist_ok=True)
    rows[[KEY, *INPUTS]].assign(event_timestamp=now).to_parquet(repo / "data" / "customers.parquet")
    defined = runpy.run_path(str(repo / "telco_features.py"))
    store = FeatureStore(str(repo.resolve()))
    store.apply([defined[name] for name in ("customer", "profile", "services", "billing", "churn")])
    store.materialize(now, datetime.now(UTC))


if __name__ == "__main__":
    typer.run(build)
