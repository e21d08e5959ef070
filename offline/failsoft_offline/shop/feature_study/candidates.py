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

Kind = Literal["random", "most_recent_first", "logistic", "logistic_on_logs", "boosting", "forest"]


@dataclass(frozen=True)
class Learner:
    kind: Kind = "boosting"
    settings: tuple[tuple[str, float], ...] = ()
    """Those that differ from scikit-learn's defaults."""


@dataclass(frozen=True)
class Candidate:
    columns: tuple[str, ...] = FEATURES
    learner: Learner = Learner()
    filled: tuple[str, ...] = ()
    """The columns that it learns from, and then meets only as their training medians."""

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
        met = rows[columns].assign(**{name: train[name].median() for name in self.filled})
        return np.array(model.predict_proba(met)[:, 1])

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


def _signed_log(values: pd.DataFrame) -> Any:
    """Money is negative for a customer who returned more than they bought."""
    return np.sign(values) * np.log1p(np.abs(values))


def _grid(kind: Kind, **choices: tuple[float, ...]) -> tuple[Learner, ...]:
    return tuple(
        Learner(kind, tuple(zip(choices, values, strict=True)))
        for values in product(*choices.values())
    )


FULL_GRID = (
    *_grid(
        "boosting",
        learning_rate=(0.03, 0.1, 0.3),
        max_leaf_nodes=(7, 15, 31, 63),
        min_samples_leaf=(20, 100, 400),
        l2_regularization=(0.0, 1.0),
        max_iter=(500,),
    ),
    *_grid("forest", min_samples_leaf=(5, 10, 20, 50, 100, 200)),
)
SMALL_GRID = (
    *_grid("boosting", max_leaf_nodes=(7, 31), min_samples_leaf=(20, 400)),
    *_grid("forest", min_samples_leaf=(50,), n_estimators=(30,)),
)
