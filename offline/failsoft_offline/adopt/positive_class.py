"""Chooses the class that a binary classifier's score is the probability of."""

import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

import joblib
from sklearn.model_selection import TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline

from failsoft.model import repository
from failsoft_offline.adopt.errors import AdoptionError
from failsoft_offline.adopt.pipelines import classes_of
from failsoft_offline.tabular.parsing import class_named

_POSITIVE_LABELS = ("1", "1.0", "true", "yes")


class PositiveClass(NamedTuple):
    position: Literal[0, 1]
    """Among the pipeline's classes."""
    label: str | None
    """None unless there are two classes."""
    notes: list[str]


def choose_positive_class(pipeline: Any, given: str | None, model_dir: Path) -> PositiveClass:
    """Use `given`, else the workspace's class, else `pos_label`, else 1, true or yes."""
    classes = classes_of(pipeline) or []
    if len(classes) != 2:
        if given is not None:
            raise AdoptionError(
                "--positive-class is for a classifier with two classes, and this model names "
                f"{len(classes) or 'none'}. Leave it out."
            )
        return PositiveClass(1, None, [])
    notes: list[str] = []
    if given is None:
        chosen, notes = _default_class(pipeline, classes, _class_in_use(model_dir))
    elif (chosen := class_named(classes, given)) is None:
        raise AdoptionError(f"The model has no class {given!r}. {_how_to_choose(classes)}")
    return PositiveClass(0 if chosen == classes[0] else 1, str(chosen), notes)


def _default_class(pipeline: Any, classes: list[Any], in_use: str | None) -> tuple[Any, list[str]]:
    """Return the class, and notes for the user."""
    pos_label = _pos_label_inside(pipeline)
    own = None if pos_label is None else class_named(classes, pos_label)
    if in_use is not None and (kept := class_named(classes, in_use)) is not None:
        note = (
            f"The workspace keeps its positive class {kept!r}, although the model's pos_label is "
            f"{own!r}. To change it, adopt again with --positive-class."
        )
        return kept, [] if own in (None, kept) else [note]
    usual = [each for each in classes if str(each).casefold() in _POSITIVE_LABELS]
    if own is None and len(usual) != 1:
        raise AdoptionError(
            f"The model's classes are {classes[0]!r} and {classes[1]!r}, and nothing says which "
            f"one the score is the probability of. {_how_to_choose(classes)}"
        )
    chosen = usual[0] if own is None else own
    note = f"The positive class was {in_use!r}, which this model lacks. It is now {chosen!r}."
    return chosen, [] if in_use is None else [note]


def _how_to_choose(classes: list[Any]) -> str:
    return f"Give --positive-class {classes[0]!r} or --positive-class {classes[1]!r}."


def own_pos_label(estimator: Any) -> Any:
    """The class that the estimator's threshold is for. None stands for its second class."""
    if isinstance(estimator, TunedThresholdClassifierCV):
        # It takes the label from its metric, where it may be a default: that of "f1" is 1.
        return estimator._get_curve_scorer()._get_pos_label()
    return getattr(estimator, "pos_label", None)


def _pos_label_inside(estimator: Any) -> Any:
    """The `pos_label` of an estimator or else of the one inside it, if any has one."""
    if estimator is None:
        return None
    if isinstance(estimator, Pipeline):
        return _pos_label_inside(estimator[-1])
    label = own_pos_label(estimator)
    inner = getattr(estimator, "best_estimator_", getattr(estimator, "estimator", None))
    return _pos_label_inside(inner) if label is None else label


def _class_in_use(model_dir: Path) -> str | None:
    """The positive class of the model that is being replaced, if there is one."""
    if (manifest := repository.last_published(model_dir)) is None:
        return None
    if manifest.positive_class is None:
        # Format 1 has the label only in the pipeline, which an older scikit-learn may have saved.
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            match classes_of(joblib.load(repository.pipeline_file(model_dir, manifest))):
                case [_, second]:
                    return str(second)
    return manifest.positive_class
