"""scikit-learn's interface for bare XGBoost and LightGBM boosters, and for CatBoost's models.

Stored models refer to these classes and their fields by name.
"""

import json
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.base import BaseEstimator, clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if

from failsoft.core.columns import Floats


@dataclass(eq=False)
class BoosterModel(BaseEstimator):  # type: ignore[misc]
    """A fitted model. A regressor has neither `classes_` nor `predict_proba`."""

    booster: Any
    n_features_in_: int
    feature_names: list[str] | None
    classes: list[Any] | None
    """None for a regressor."""
    categories: dict[int, list[Any] | None]
    """By position, the columns that were fitted in pandas' category dtype, or as CatBoost's
    `cat_features`. A list is in the order of the codes. It is None if the model keeps none."""
    iterations: int = 0
    """How many boosting rounds count: those up to the best iteration, or 0 for all."""

    @property
    def classes_(self) -> NDArray[Any]:
        if self.classes is None:
            raise AttributeError("A regressor has no classes.")
        return np.array(self.classes)

    @available_if(lambda self: self.classes is not None)  # type: ignore[untyped-decorator]
    def predict_proba(self, rows: Any) -> Floats:
        """Shape (n_rows, n_classes)."""
        scores = np.asarray(self._scores(rows), dtype=np.float64)
        return np.column_stack([1 - scores, scores]) if scores.ndim == 1 else scores

    def predict(self, rows: Any) -> NDArray[Any]:
        if self.classes is None:
            return np.asarray(self._scores(rows), dtype=np.float64)
        return np.asarray(self.classes_[self.predict_proba(rows).argmax(axis=1)])

    def fit(self, rows: Any, labels: Any) -> None:
        """A pipeline predicts only if its last step has this method."""
        raise TypeError("A saved booster cannot be fitted again.")

    def __sklearn_clone__(self) -> Any:
        return clone(self.booster)

    def __sklearn_tags__(self) -> Any:
        return (DummyClassifier() if self.classes else DummyRegressor()).__sklearn_tags__()

    @property
    def _estimator_type(self) -> str:
        """The same for scikit-learn 1.5."""
        return "classifier" if self.classes else "regressor"

    def _scores(self, rows: Any) -> Any:
        """Shape (n_rows,), or (n_rows, n_classes)."""
        raise NotImplementedError


@dataclass(eq=False)
class XGBoostModel(BoosterModel):
    objective: str = field(kw_only=True)

    @classmethod
    def of(cls, booster: Any) -> Self:
        learner = json.loads(booster.save_config())["learner"]
        objective = learner["objective"]["name"]
        settings = learner["learner_model_param"]
        is_binary = objective == "binary:logistic" and int(settings.get("num_target", 1)) == 1
        classes = list(range(2 if is_binary else int(settings["num_class"]))) or None
        places = [place for place, kind in enumerate(booster.feature_types or ()) if kind == "c"]
        categories: dict[int, list[Any] | None] = dict.fromkeys(places)
        if places and hasattr(booster, "get_categories"):  # XGBoost keeps them since 3.1.
            kept = booster.get_categories(export_to_arrow=True)
            for place, (_, values) in enumerate(() if kept.empty() else kept.to_arrow()):
                if values is not None:
                    categories[place] = values.to_pylist()
        has_trees = learner["gradient_booster"]["name"] != "gblinear"
        iterations = int(booster.attr("best_iteration") or -1) + 1 if has_trees else 0
        columns = booster.num_features(), booster.feature_names
        return cls(booster, *columns, classes, categories, iterations, objective=objective)

    def _scores(self, rows: Any) -> Any:
        gives_classes = self.objective == "multi:softmax"
        scores = self.booster.predict(
            import_module("xgboost").DMatrix(rows, enable_categorical=True, nthread=1),
            output_margin=gives_classes,
            iteration_range=(0, self.iterations),
            validate_features=isinstance(rows, pd.DataFrame),
        )
        return softmax(scores, axis=1) if gives_classes else scores


class LightGBMModel(BoosterModel):
    @classmethod
    def of(cls, booster: Any) -> Self:
        header = booster.dump_model(num_iteration=1)
        is_binary = header.get("objective", "").split(" ")[0] in ("binary", "cross_entropy")
        count = header["num_class"] if "objective" in header else 1  # A custom one gives margins.
        classes = [0, 1] if is_binary else list(range(count)) if count > 1 else None
        columns = booster.num_feature(), booster.feature_name()
        iterations = max(booster.best_iteration, 0)
        return cls(booster, *columns, classes, lightgbm_categories(booster), iterations)

    def _scores(self, rows: Any) -> Any:
        return self.booster.predict(rows, num_iteration=self.iterations)


@dataclass(eq=False)
class CatBoostModel(BoosterModel):
    prediction_type: str = field(kw_only=True)
    """The argument of CatBoost's `predict` that gives the scores."""

    @classmethod
    def of(cls, booster: Any) -> Self:
        loss = booster.get_all_params().get("loss_function", "").split(":")[0]
        has_one_label = loss not in ("MultiLogloss", "MultiCrossEntropy")
        classes = (has_one_label and np.asarray(booster.classes_).tolist()) or None
        kind = "Exponent" if loss in ("Poisson", "Tweedie") else "RawFormulaVal"
        names, categories = booster.feature_names_, dict.fromkeys(booster.get_cat_feature_indices())
        kind = "Probability" if classes else kind
        return cls(booster, len(names), names, classes, categories, prediction_type=kind)

    def _scores(self, rows: Any) -> Any:
        if self.categories and isinstance(rows, np.ndarray):
            rows = rows.astype(object)
            for place in self.categories:  # CatBoost takes the category 3, and refuses 3.0.
                rows[:, place] = list(map(_int_if_whole, rows[:, place]))
        predict = import_module("catboost").CatBoost.predict  # A ranker's own lacks this argument.
        return predict(self.booster, rows, prediction_type=self.prediction_type, thread_count=1)


def _int_if_whole(cell: Any) -> Any:
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def lightgbm_categories(booster: Any) -> dict[int, list[Any] | None]:
    """`BoosterModel.categories` of a LightGBM booster."""
    params, kept = booster.params, booster.pandas_categorical or []
    # LightGBM renames the parameter in a model that it read as text.
    places = params.get("categorical_column") or params.get("categorical_feature") or ()
    if len(places) != len(kept):  # Some were fitted as plain numbers, or as ordered categories.
        return dict.fromkeys(places if kept else ())
    return dict(zip(places, kept, strict=True))


def with_sklearn_interface(model: Any) -> Any:
    """Wrap a booster, alone or as a pipeline's last step. Anything else is returned as it is."""
    if type(model) is Pipeline:
        name, last = model.steps[-1]
        if (wrapped := with_sklearn_interface(last)) is not last:
            return Pipeline([*model.steps[:-1], (name, wrapped)])
    match type(model).__module__.partition(".")[0], type(model).__name__:
        case "xgboost", "Booster":
            return XGBoostModel.of(model)
        case "lightgbm", "Booster":
            return LightGBMModel.of(model)
        case "catboost", name if name.startswith("CatBoost") and model.is_fitted():
            return CatBoostModel.of(model)
    return model
