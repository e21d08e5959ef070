"""The usual stack, tuned: FastAPI, Feast's async SDK and scikit-learn's `predict_proba`."""

import gc
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Annotated, Any

import joblib
import msgspec
import numpy as np
import pandas as pd
import sklearn
from fastapi import FastAPI, Response
from feast import FeatureStore
from feast.repo_config import load_repo_config
from pydantic import BaseModel, Field

ID_FIELD = os.environ["ID_FIELD"]

Columns = dict[str, list[Any]]


class One(BaseModel):
    id: Annotated[str, Field(alias=ID_FIELD)]


class Many(BaseModel):
    ids: Annotated[list[str], Field(alias=ID_FIELD)]


def open_store(repo: Path) -> FeatureStore:
    config = load_repo_config(repo, repo / "feature_store.yaml")
    config.registry.cache_ttl_seconds = 0  # For ever, so that no request reloads the registry.
    config.registry.serve_features_while_materializing = True
    return FeatureStore(str(repo), config)


store = open_store(Path(os.environ["FEAST_REPO"]))
features = store.get_feature_service(os.environ["FEATURE_SERVICE"])
pipeline = joblib.load(os.environ["PIPELINE"])
inputs = list(pipeline.feature_names_in_)
estimator = pipeline[-1]


async def look_up(ids: list[str]) -> Columns:
    return (await store.get_online_features_async(features, {ID_FIELD: ids})).to_dict()


def whole_pipeline(columns: Columns) -> Any:
    return pipeline.predict_proba(pd.DataFrame(columns))[:, 1]


def estimator_alone(columns: Columns) -> Any:
    return estimator.predict_proba(np.array([columns[name] for name in inputs], float).T)[:, 1]


def fastest_predictor(sample: Columns) -> Callable[[Columns], Any]:
    """Skip the DataFrame and the earlier steps, if all they do is pick columns."""
    with suppress(ValueError):
        if np.array_equal(estimator_alone(sample), whole_pipeline(sample)):
            return estimator_alone
    return whole_pipeline


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    sklearn.set_config(assume_finite=True, skip_parameter_validation=True)
    app.state.predict = fastest_predictor(await look_up(os.environ["SAMPLE_IDS"].split(",")))
    gc.collect()
    gc.freeze()
    gc.set_threshold(100_000, 50, 100)
    yield


app = FastAPI(lifespan=lifespan)


async def results_for(ids: list[str]) -> list[dict[str, object]]:
    # On the event loop: with one core, a thread would only add switches.
    scores = app.state.predict(await look_up(ids)).tolist()
    return [{ID_FIELD: id_, "score": score} for id_, score in zip(ids, scores, strict=True)]


def as_json(content: object) -> Response:
    return Response(msgspec.json.encode(content), media_type="application/json")


@app.post("/v1/score")
async def score(request: One) -> Response:
    return as_json((await results_for([request.id]))[0])


@app.post("/v1/score/batch")
async def score_batch(request: Many) -> Response:
    return as_json({"results": await results_for(request.ids)})


@app.get("/readyz")
async def ready() -> None:
    pass
