"""Read a `GridSearchCV` parameter grid from a Python, TOML or JSON file."""

import json
import runpy
import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline

from failsoft.files.user_code import allow_user_code
from failsoft_offline.studies.errors import StudyError, user_code_errors
from failsoft_offline.studies.pipeline.candidates import FEATURES_KEPT, Settings

MOST_CANDIDATES = 1000

_SHAPE = "Give each parameter a list of values, such as model__alpha = [0.3, 3]."


def read_grid(path: Path, pipeline: Pipeline) -> list[Settings]:
    """List the grid's combinations. Raises `StudyError` if it does not suit `pipeline`."""
    with user_code_errors(f"{path} is not a grid", _SHAPE):
        grid = ParameterGrid(_content(path))
    if not any(grid.param_grid):
        raise StudyError(f"{path} names no parameter. {_SHAPE}")
    if len(grid) > MOST_CANDIDATES:
        raise StudyError(
            f"{path} has {len(grid):,} combinations, and a study takes {MOST_CANDIDATES:,}. "
            "List fewer values."
        )
    for part in grid.param_grid:
        _check_names(path, part, [FEATURES_KEPT, *pipeline.get_params()])
    return list(grid)


def _content(path: Path) -> Any:
    suffix = path.suffix.lower()
    if suffix not in (".py", ".toml", ".json") or not path.is_file():
        raise StudyError(f"{path} is not a .py, .toml or .json file. Give --grid one of those.")
    if suffix != ".py":
        return (json if suffix == ".json" else tomllib).loads(path.read_text("utf-8-sig"))
    allow_user_code(path.parent.resolve())
    defined = runpy.run_path(str(path))
    if "GRID" not in defined:
        raise StudyError(f"{path} does not define GRID. Set it to what GridSearchCV would take.")
    return defined["GRID"]


def _check_names(path: Path, part: Settings, known: list[str]) -> None:
    for name in part:
        # A step that the grid itself puts in has parameters of its own.
        if name not in known and not any(name.startswith(f"{other}__") for other in part):
            endings = [each for each in known if each.endswith(f"__{name.split('__')[-1]}")]
            nearest = endings[:3] or get_close_matches(name, known, cutoff=0)
            raise StudyError(
                f"{path} names {name}, which is not a parameter of the pipeline. "
                f"Did you mean {' or '.join(nearest)}?"
            )
