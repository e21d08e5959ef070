"""What a fitted pipeline says about itself: its inputs, its categories and its kind."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from failsoft.cells import Cell, cell_of
from failsoft.model.unpickling import unpickle
from failsoft_offline.adoption.errors import AdoptionError


def load_pipeline(path: Path) -> Any:
    if not path.is_file():
        raise AdoptionError(f"{path} is not a file. Give --model the path of a joblib file.")
    pipeline = unpickle(path.read_bytes(), path)
    if flaw := _flaw(pipeline):
        raise AdoptionError(f"The {type(_last(pipeline)).__name__} in {path} {flaw}")
    return pipeline


def classes_of(pipeline: Any) -> list[Any] | None:
    """None for a regressor."""
    classes = getattr(pipeline, "classes_", None)
    return None if classes is None else pd.Index(classes).tolist()


def has_names(pipeline: Any) -> bool:
    return _fitted_names(pipeline) is not None


def input_names(pipeline: Any, given: Sequence[str] | None) -> list[str]:
    """The columns that it reads, in its order. `given` is what the user says they are."""
    fitted, first = _fitted_names(pipeline), _steps(pipeline)[0]
    if fitted is None:
        return _checked(given, getattr(first, "n_features_in_", None))
    used = fitted
    if isinstance(first, ColumnTransformer):
        read = {name for _, names in _branches(first, fitted) for name in names}
        used = [name for name in fitted if name in read]
    if given and list(given) not in (fitted, used):
        raise AdoptionError(
            f"The pipeline was fitted on named columns ({', '.join(used)}), and --features says "
            "otherwise. Leave out --features."
        )
    return used


def was_fitted_on_array(pipeline: Any) -> bool:
    """False also where a first step of the owner's making has kept no record."""
    return not has_names(pipeline) and hasattr(_steps(pipeline)[0], "n_features_in_")


def known_categories(pipeline: Any, inputs: Sequence[str]) -> dict[str, tuple[Cell, ...]]:
    """By input, for those that reach an encoder unchanged or imputed."""
    names = _fitted_names(pipeline) or list(inputs)
    known: dict[str, tuple[Cell, ...]] = {}
    for name, categories in _encoded(pipeline, names):
        values = pd.Index(categories).dropna().tolist()
        if values and all(isinstance(each, str | int | float) for each in values):
            known[name] = tuple(map(cell_of, values))
    return known


def inputs_fitted_with_none(pipeline: Any, inputs: Sequence[str]) -> list[str]:
    """Those whose encoder has None among its categories, as after fitting on Feast's values."""
    encoded = _encoded(pipeline, _fitted_names(pipeline) or list(inputs))
    return [name for name, categories in encoded if None in list(categories)]


def category_inputs(pipeline: Any, inputs: Sequence[str]) -> list[str]:
    """Those that a boosted model, with no step before it, was given in pandas' category dtype."""
    first, places = _steps(pipeline)[0], []
    if hasattr(first, "get_booster"):  # XGBoost
        kinds = first.get_booster().feature_types or ()
        places = [place for place, kind in enumerate(kinds) if kind == "c"]
    elif getattr(getattr(first, "booster_", None), "pandas_categorical", None):  # LightGBM
        places = first.booster_.params.get("categorical_column", ())
    elif getattr(first, "is_categorical_", None) is not None:
        places = first.is_categorical_.nonzero()[0].tolist()
    return [inputs[place] for place in places] if has_names(pipeline) else []


def refittable(pipeline: Any) -> Any:
    """An unfitted copy that fits on `input_names` alone. A search gives its winner."""
    copy, fitted = _thawed(pipeline), _steps(pipeline)[0]
    for part in (copy, *copy.get_params().values()):
        if isinstance(part, Pipeline):
            part.memory = None  # The cache is the owner's folder.
    first, names = _steps(copy)[0], _fitted_names(pipeline)
    if isinstance(first, ColumnTransformer) and names:
        # Positions and selectors would pick other columns once the unused ones are gone.
        picked = {name: _picked(columns, names) for name, _, columns in fitted.transformers_}
        first.transformers = [(name, step, picked[name]) for name, step, _ in first.transformers]
    return copy


def _thawed(estimator: Any) -> Any:
    """A plain clone keeps a frozen step fitted, with all that it knows of the rows and views."""
    if isinstance(estimator, FrozenEstimator):
        return _thawed(estimator.estimator)
    copy = clone(_winner(estimator))
    parts = copy.get_params().items()
    return copy.set_params(
        **{name: _thawed(part) for name, part in parts if isinstance(part, FrozenEstimator)}
    )


def _flaw(pipeline: Any) -> str | None:
    last = _last(pipeline)
    if not hasattr(last, "predict") and not hasattr(last, "predict_proba"):
        return "cannot predict. Save the fitted pipeline itself, with joblib.dump(pipeline, path)."
    kind = get_tags(last).estimator_type if isinstance(last, BaseEstimator) else None
    if kind not in (None, "classifier", "regressor"):
        return "is neither a classifier nor a regressor. Adopt one of those."
    classes = getattr(last, "classes_", None)
    if kind == "classifier" and classes is None:
        return "is not fitted. Fit it, then save it again."
    if classes is not None and not hasattr(last, "predict_proba"):
        return "gives no probabilities. Wrap it in CalibratedClassifierCV, and fit it again."
    if classes is not None and (len(classes) < 2 or not pd.api.types.is_scalar(classes[0])):
        return "must predict one label that has two classes or more. Fit it on such a label."
    return None


def _checked(given: Sequence[str] | None, count: int | None) -> list[str]:
    if not given:
        raise AdoptionError(
            "The pipeline does not name its columns, and their order is never guessed. "
            f"Name {f'all {count}' if count else 'them'} in order, with --features A,B,C."
        )
    if twice := [name for name, times in Counter(given).items() if times > 1]:
        raise AdoptionError(f"--features names {twice[0]} twice. Name each column once.")
    if count not in (None, len(given)):
        raise AdoptionError(
            f"The pipeline takes {count} columns, and --features names {len(given)}. Name them all."
        )
    return list(given)


def _winner(pipeline: Any) -> Any:
    """Without a search or a decision threshold around it: neither changes the scores."""
    if isinstance(pipeline, FixedThresholdClassifier | TunedThresholdClassifierCV):
        return _winner(getattr(pipeline, "estimator_", pipeline.estimator))
    return getattr(pipeline, "best_estimator_", pipeline)


def _wrapped(step: Any) -> Any:
    """The estimator, fitted if there is one, that a wrapper hands its columns to unchanged."""
    match step:
        case CalibratedClassifierCV(calibrated_classifiers_=[fold, *_]):
            return _wrapped(fold.estimator)
        case TransformedTargetRegressor():
            return _wrapped(getattr(step, "regressor_", step.regressor))
        case FrozenEstimator() | CalibratedClassifierCV():
            return _wrapped(step.estimator)
    return step if _winner(step) is step else _wrapped(_winner(step))


def _last(pipeline: Any) -> Any:
    """The estimator that gives the scores."""
    return _steps(pipeline, _winner)[-1]


def _steps(pipeline: Any, unwrap: Callable[[Any], Any] = _wrapped) -> list[Any]:
    """Flat, and without the steps that do nothing."""
    pipeline = unwrap(pipeline)
    if not isinstance(pipeline, Pipeline):
        return [pipeline]
    steps = [step for _, step in pipeline.steps if step not in (None, "passthrough")]
    return [inner for step in steps for inner in _steps(step, unwrap)] or [pipeline]


def _fitted_names(pipeline: Any) -> list[str] | None:
    names = list(map(str, getattr(_steps(pipeline)[0], "feature_names_in_", ())))
    made_up = [f"Column_{place}" for place in range(len(names))]  # By LightGBM, for an array.
    return None if names == made_up else names


def _branches(splitter: Any, names: Sequence[str]) -> Iterator[tuple[Any, list[str]]]:
    for _, step, columns in splitter.transformers_:
        if not (isinstance(step, str) and step == "drop"):
            picked = _picked(columns, names)
            yield step, [picked] if isinstance(picked, str) else picked


def _picked(columns: Any, names: Sequence[str]) -> str | list[str]:
    """The names for a ColumnTransformer's way to pick columns. One name alone stays alone."""
    every = pd.Index(names).to_series()
    parts = [columns.start, columns.stop] if isinstance(columns, slice) else columns
    by_name = any(isinstance(part, str) for part in pd.Series(parts, dtype=object))
    key = columns if isinstance(columns, slice) or pd.api.types.is_scalar(columns) else [*columns]
    picked = every.loc[key] if by_name else every.iloc[key]
    return picked if isinstance(picked, str) else picked.tolist()


def _encoded(pipeline: Any, names: Sequence[str]) -> Iterator[tuple[str, Any]]:
    for step in _steps(pipeline):
        if isinstance(step, ColumnTransformer) and step.n_features_in_ == len(names):
            for branch, picked in _branches(step, names):
                yield from _encoded(branch, picked)
        elif len(getattr(step, "categories_", ())) == len(names):
            yield from zip(names, getattr(step, "categories_", ()), strict=True)
        if not isinstance(step, SimpleImputer):
            return
