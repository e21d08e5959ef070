"""Inspects a fitted pipeline: its inputs, its categories and its kind."""

import pickle
from collections import Counter, UserList
from collections.abc import Iterator, Sequence, Set
from operator import contains
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline

from failsoft.core.cells import Cell, cell_of
from failsoft.core.schema import Schema
from failsoft.errors import in_brief
from failsoft.model.boosters import (
    BoosterModel,
    LightGBMModel,
    XGBoostModel,
    lightgbm_categories,
    with_sklearn_interface,
)
from failsoft.model.column_names import fitted_names, lightgbm_spelling
from failsoft.model.steps import is_frozen, last_step, steps_of, winner
from failsoft_offline.adopt.errors import AdoptionError
from failsoft_offline.adopt.model_files import read_model


def load_pipeline(path: Path) -> Any:
    """Load a model in any format, with scikit-learn's interface."""
    pipeline = with_sklearn_interface(read_model(path))
    try:
        pickle.dumps(pipeline)  # As the workspace will store it.
    except (pickle.PicklingError, AttributeError, TypeError) as cause:
        raise AdoptionError(
            f"{path} holds code of the script or notebook that saved it ({in_brief(cause)}). Move "
            "that into a module on PYTHONPATH, import it from there, and save the model again."
        ) from cause
    if flaw := _flaw(pipeline):
        raise AdoptionError(f"The {type(last_step(pipeline)).__name__} in {path} {flaw}")
    return pipeline


def classes_of(pipeline: Any) -> list[Any] | None:
    """Return a classifier's classes, or None for a regressor."""
    classes = getattr(pipeline, "classes_", None)
    return None if classes is None else pd.Index(classes).tolist()


def has_names(pipeline: Any) -> bool:
    return fitted_names(pipeline) is not None


def input_names(pipeline: Any, given: Sequence[str] | None, offered: Set[str]) -> list[str]:
    """Return the columns that the pipeline reads, in its order.

    `given` is the value of `--features`, and `offered` has every name that Feast knows.
    """
    fitted, first = fitted_names(pipeline), steps_of(pipeline)[0]
    if fitted is None:
        return _checked(given, getattr(first, "n_features_in_", None))
    used = fitted
    if _has_lightgbms_names(first):
        if given and list(map(lightgbm_spelling, given)) == fitted:
            return list(given)
        used = [_with_spaces(name, offered) for name in fitted]
    if isinstance(first, ColumnTransformer):
        read = {name for _, names in _branches(first, fitted) for name in names}
        used = [name for name in fitted if name in read]
    if given and list(given) not in (fitted, used):
        raise AdoptionError(
            f"The pipeline was fitted on named columns ({', '.join(used)}), and --features says "
            "otherwise. Leave out --features."
        )
    return used


def confirms_order(pipeline: Any, schema: Schema) -> bool:
    """Whether the first step has names, or a later one was fitted on these inputs in this order."""
    short_names = {column.name: column.feast_name for column in schema.model_columns}
    spellings = [{name, short_names.get(name, name)} for name in schema.inputs]
    spellings = [each | set(map(lightgbm_spelling, each)) for each in spellings]
    return has_names(pipeline) or any(
        len(names) == len(spellings) and all(map(contains, spellings, names, strict=True))
        for names in filter(None, map(fitted_names, steps_of(pipeline)))
    )


def was_fitted_on_array(pipeline: Any) -> bool:
    """Whether it was fitted on an array. False if a custom first step did not record that."""
    return not has_names(pipeline) and hasattr(steps_of(pipeline)[0], "n_features_in_")


def known_categories(pipeline: Any, inputs: Sequence[str]) -> dict[str, tuple[Cell, ...]]:
    """Return the categories of each input that reaches an encoder unchanged or imputed."""
    names = _names_of_columns(pipeline, inputs)
    known: dict[str, tuple[Cell, ...]] = {}
    for name, categories in _encoded(pipeline, names):
        values = pd.Index(categories).dropna().tolist()
        if values and all(isinstance(each, str | int | float) for each in values):
            known[name] = tuple(map(cell_of, values))
    return known


def inputs_fitted_with_none(pipeline: Any, inputs: Sequence[str]) -> list[str]:
    """List the inputs whose encoder has the category None, as after fitting on Feast's values."""
    encoded = _encoded(pipeline, _names_of_columns(pipeline, inputs))
    return [name for name, categories in encoded if None in list(categories)]


def category_inputs(pipeline: Any, inputs: Sequence[str]) -> list[str]:
    """List the inputs that a boosted model with no earlier step got in pandas' category dtype."""
    first, places = steps_of(pipeline)[0], []
    if isinstance(first, LightGBMModel) or hasattr(first, "booster_"):
        places = _lightgbm_category_places(getattr(first, "booster_", None) or first.booster)
    elif isinstance(first, BoosterModel):
        places = list(first.categories)
    elif hasattr(first, "get_booster"):  # XGBoost
        places = list(XGBoostModel.of(first.get_booster()).categories)
    elif getattr(first, "is_categorical_", None) is not None:
        places = first.is_categorical_.nonzero()[0].tolist()
    return [inputs[place] for place in places] if has_names(pipeline) else []


def refittable(pipeline: Any) -> Any:
    """Make an unfitted copy that needs only `input_names`. A search gives its best estimator."""
    copy, fitted = _unfrozen_clone(pipeline), steps_of(pipeline)[0]
    for part in (copy, *copy.get_params().values()):
        if isinstance(part, Pipeline):
            part.memory = None  # The cache is the user's folder.
    first, names = steps_of(copy)[0], fitted_names(pipeline)
    if isinstance(first, ColumnTransformer) and names:
        # Positions and selectors would pick other columns once the unused ones are gone.
        picked = {name: _picked(columns, names) for name, _, columns in fitted.transformers_}
        first.transformers = [(name, step, picked[name]) for name, step, _ in first.transformers]
    return copy


def _unfrozen_clone(estimator: Any) -> Any:
    """Clone an estimator and its frozen steps, which a plain clone would keep fitted."""
    if is_frozen(estimator):
        return _unfrozen_clone(estimator.estimator)
    copy = clone(winner(estimator))
    parts = copy.get_params().items()
    return copy.set_params(
        **{name: _unfrozen_clone(part) for name, part in parts if is_frozen(part)}
    )


def _flaw(pipeline: Any) -> str | None:
    last = last_step(pipeline)
    if not hasattr(last, "predict") and not hasattr(last, "predict_proba"):
        return "cannot predict. Save the fitted pipeline itself, with joblib.dump(pipeline, path)."
    kind = _kind(last) if isinstance(last, BaseEstimator) else None
    if kind not in (None, "classifier", "regressor"):
        return "is neither a classifier nor a regressor. Adopt one of those."
    classes = getattr(last, "classes_", None)
    says_it_is_fitted = getattr(last, "__sklearn_is_fitted__", lambda: True)
    if (kind == "classifier" and classes is None) or not says_it_is_fitted():
        return "is not fitted. Fit it, then save it again."
    if _lacks_its_categories(last):
        return (
            "has categorical columns and no record of their categories. Fit it again on pandas "
            "categories with XGBoost 3.1 or newer, which keeps them."
        )
    if classes is not None and not hasattr(last, "predict_proba"):
        return "gives no probabilities. Wrap it in CalibratedClassifierCV, and fit it again."
    if classes is not None and (len(classes) < 2 or not pd.api.types.is_scalar(classes[0])):
        return "must predict one label that has two classes or more. Fit it on such a label."
    return None


def _lacks_its_categories(step: Any) -> bool:
    """XGBoost would then read a category by its position among those of the batch."""
    if hasattr(step, "get_booster") and has_names(step):  # An array holds the codes themselves.
        step = XGBoostModel.of(step.get_booster())
    return isinstance(step, XGBoostModel) and None in step.categories.values()


def _names_of_columns(pipeline: Any, inputs: Sequence[str]) -> list[str]:
    """All that the first step was fitted on, including those that it drops."""
    fitted = fitted_names(pipeline) or []
    return fitted if len(fitted) > len(inputs) else list(inputs)


def _kind(estimator: Any) -> Any:
    """Before 1.6, scikit-learn kept it in an attribute."""
    if hasattr(BaseEstimator, "__sklearn_tags__"):
        return estimator.__sklearn_tags__().estimator_type
    return getattr(estimator, "_estimator_type", None)


def _lightgbm_category_places(booster: Any) -> list[int]:
    places = list(lightgbm_categories(booster))
    if len(places) != len(booster.pandas_categorical or ()):
        raise AdoptionError(
            "The LightGBM model does not record which columns had pandas' category dtype. Fit it "
            "with that dtype, unordered, in exactly its categorical columns, and numbers elsewhere."
        )
    return places


def _has_lightgbms_names(step: Any) -> bool:
    """An ensemble reports the names of its first member."""
    members = [step, *getattr(step, "estimators_", ())[:1]]
    return any(hasattr(each, "booster_") or isinstance(each, LightGBMModel) for each in members)


def _with_spaces(name: str, offered: Set[str]) -> str:
    """Return a column's name as it was before LightGBM replaced its spaces."""
    meant = sorted(each for each in offered if lightgbm_spelling(each) == name)
    if len(meant) > 1:
        raise AdoptionError(
            f"LightGBM writes spaces as underscores, so its column {name} could be "
            f"{' or '.join(map(repr, meant))}. Name all columns in order, with --features A,B,C."
        )
    return meant[0] if meant else name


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


def _branches(splitter: Any, names: Sequence[str]) -> Iterator[tuple[Any, list[str]]]:
    for _, step, columns in splitter.transformers_:
        if not (isinstance(step, str) and step == "drop"):
            picked = _picked(columns, names)
            yield step, [picked] if isinstance(picked, str) else picked


def _picked(columns: Any, names: Sequence[str]) -> str | list[str]:
    """Convert a ColumnTransformer's column selector to names. A scalar gives one string."""
    every = pd.Index(names).to_series()
    if isinstance(columns, UserList):  # scikit-learn 1.5 and 1.6 warn when its items are read.
        columns = columns.data
    parts = [columns.start, columns.stop] if isinstance(columns, slice) else columns
    by_name = any(isinstance(part, str) for part in pd.Series(parts, dtype=object))
    key = columns if isinstance(columns, slice) or pd.api.types.is_scalar(columns) else [*columns]
    picked = every.loc[key] if by_name else every.iloc[key]
    return picked if isinstance(picked, str) else picked.tolist()


def _encoded(pipeline: Any, names: Sequence[str]) -> Iterator[tuple[str, Any]]:
    for step in steps_of(pipeline):
        if isinstance(step, ColumnTransformer) and step.n_features_in_ == len(names):
            for branch, picked in _branches(step, names):
                yield from _encoded(branch, picked)
        elif isinstance(step, BoosterModel) and has_names(step) and step is pipeline:
            yield from ((names[at], known) for at, known in step.categories.items() if known)
        elif len(getattr(step, "categories_", ())) == len(names):
            yield from zip(names, getattr(step, "categories_", ()), strict=True)
        if not isinstance(step, SimpleImputer):
            return
