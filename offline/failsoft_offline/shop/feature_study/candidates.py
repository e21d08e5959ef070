"""The ways of ranking customers that the study compares."""

from dataclasses import dataclass
from itertools import product
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OrdinalEncoder, StandardScaler

from failsoft_offline.shop.features import FEATURES, LABEL

COUNTRY = "country"
_MOST_CATEGORIES = 255

Columns = tuple[str, ...]
Kind = Literal["random", "most_recent_first", "logistic", "logistic_on_logs", "boosting", "forest"]


@dataclass(frozen=True)
class Learner:
    kind: Kind = "boosting"
    settings: tuple[tuple[str, float], ...] = ()
    """Those that differ from scikit-learn's defaults."""

    @classmethod
    def grid(cls, kind: Kind, **choices: tuple[float, ...]) -> list[Learner]:
        combinations = product(*choices.values())
        return [cls(kind, tuple(zip(choices, values, strict=True))) for values in combinations]


@dataclass(frozen=True)
class Candidate:
    columns: Columns = FEATURES
    learner: Learner = Learner()
    filled: Columns = ()
    """Columns that are used in training, and replaced by their medians in testing."""

    @property
    def is_seeded(self) -> bool:
        return self.learner.kind in ("random", "boosting", "forest")

    def scores(self, train: pd.DataFrame, rows: pd.DataFrame, seed: int) -> NDArray[np.float64]:
        if self.learner.kind == "random":
            return np.random.default_rng(seed).random(len(rows))
        if self.learner.kind == "most_recent_first":
            return -rows["recency_days"].to_numpy(np.float64)
        columns = list(self.columns)
        model = self._model(seed).fit(train[columns], train[LABEL])
        inputs = rows[columns].assign(**{name: train[name].median() for name in self.filled})
        return np.array(model.predict_proba(inputs)[:, 1])

    def _model(self, seed: int) -> Any:
        kind, settings = self.learner.kind, dict(self.learner.settings)
        if kind in ("logistic", "logistic_on_logs"):
            logs = FunctionTransformer(_signed_log if kind == "logistic_on_logs" else None)
            return make_pipeline(logs, StandardScaler(), LogisticRegression(max_iter=1000))
        countries = [COUNTRY] if COUNTRY in self.columns else []
        codes = OrdinalEncoder(
            handle_unknown="use_encoded_value",
            unknown_value=np.nan,
            max_categories=_MOST_CATEGORIES,
        )
        country_first = make_column_transformer((codes, countries), remainder="passthrough")
        if kind == "forest":
            trees = RandomForestClassifier(random_state=seed, **settings)
        else:
            trees = HistGradientBoostingClassifier(
                categorical_features=[0] if countries else None, random_state=seed, **settings
            )
        return make_pipeline(country_first, trees)


def all_but(lost: Columns) -> Columns:
    return tuple(name for name in FEATURES if name not in lost)


def _signed_log(values: pd.DataFrame) -> Any:
    """Money is negative for a customer who returned more than they bought."""
    return np.sign(values) * np.log1p(np.abs(values))
