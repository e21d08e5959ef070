"""The tuned scoring code that the peers share: Feast's async SDK, then `predict_proba`."""

import gc
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
import sklearn
from feast import FeatureStore
from feast.repo_config import load_repo_config

ID_FIELD = os.environ["ID_FIELD"]

Columns = dict[str, list[Any]]


class Scoring:
    def __init__(self) -> None:
        repo = Path(os.environ["FEAST_REPO"])
        config = load_repo_config(repo, repo / "feature_store.yaml")
        config.registry.cache_ttl_seconds = 0  # Never expires, so no request reloads the registry.
        config.registry.serve_features_while_materializing = True
        self._store = FeatureStore(str(repo), config)
        self._features = self._store.get_feature_service(os.environ["FEATURE_SERVICE"])
        self._pipeline = joblib.load(os.environ["PIPELINE"])
        self._inputs = list(self._pipeline.feature_names_in_)
        self._estimator = self._pipeline[-1]
        self._predict: Callable[[Columns], Any] = self._whole_pipeline

    async def tune(self) -> None:
        """Apply the fastest settings. Call it after start-up, as it freezes the live objects."""
        sklearn.set_config(assume_finite=True, skip_parameter_validation=True)
        sample = await self._look_up(os.environ["SAMPLE_IDS"].split(","))
        # Skip the DataFrame and the earlier steps, if all they do is pick columns.
        with suppress(ValueError):
            if np.array_equal(self._estimator_alone(sample), self._whole_pipeline(sample)):
                self._predict = self._estimator_alone
        if onnx_file := os.environ.get("ONNX_MODEL"):
            from loadtest.peers.onnx_session import onnx_scoring

            self._predict = onnx_scoring(Path(onnx_file).read_bytes(), self._inputs)
        gc.collect()
        gc.freeze()
        gc.set_threshold(100_000, 50, 100)

    async def scores(self, ids: list[str]) -> list[float]:
        # On the event loop: with one core, a thread would only add switches.
        scores: list[float] = self._predict(await self._look_up(ids)).tolist()
        return scores

    async def results(self, ids: list[str]) -> list[dict[str, Any]]:
        scores = await self.scores(ids)
        return [{ID_FIELD: id_, "score": score} for id_, score in zip(ids, scores, strict=True)]

    async def _look_up(self, ids: list[str]) -> Columns:
        response = await self._store.get_online_features_async(self._features, {ID_FIELD: ids})
        return response.to_dict()

    def _whole_pipeline(self, columns: Columns) -> Any:
        return self._pipeline.predict_proba(pd.DataFrame(columns))[:, 1]

    def _estimator_alone(self, columns: Columns) -> Any:
        rows = np.array([columns[name] for name in self._inputs], float).T
        return self._estimator.predict_proba(rows)[:, 1]
