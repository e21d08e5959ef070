"""Opens a user's model, each format with its own library. The content tells the format."""

import codecs
import json
import re
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import yaml

from failsoft.errors import ModelError
from failsoft.model.unpickling import load_joblib, load_with
from failsoft_offline.adopt.errors import AdoptionError

_FORMATS = (
    "a joblib, pickle or skops file, an MLflow model's folder, or what `save_model` writes in "
    "XGBoost (.json, .ubj), LightGBM (.txt) or CatBoost (.cbm)"
)
_MLFLOW_FLAVORS = ("sklearn", "xgboost", "lightgbm", "catboost")


def read_model(path: Path) -> Any:
    """Load a file or an MLflow model's folder, as the object that its library gives."""
    if _is_mlflow(path):
        return _read_mlflow(path)
    if not path.is_file():
        raise AdoptionError(f"{path} is not a file or an MLflow model. Give --model {_FORMATS}.")
    content = path.read_bytes()
    kind, load = _format_of(content)
    return load_with(load, content, path, kind)


def signature_columns(path: Path) -> list[str] | None:
    """The names of the input columns in an MLflow model's signature, if it has any."""
    signature = (_is_mlflow(path) and _description(path).get("signature")) or {}
    try:
        inputs = json.loads(signature.get("inputs") or "[]")
        names = [each.get("name") for each in inputs if each.get("type") != "tensor"]
    except (AttributeError, TypeError, ValueError) as cause:
        raise _damaged(path) from cause
    return names if names and all(isinstance(name, str) for name in names) else None


def _format_of(content: bytes) -> tuple[str, Callable[[bytes], Any]]:
    """What the file should be, for a message, and the function that loads it."""
    start = _without_margins(content[:200])
    if start.startswith(b"CBM1"):
        return "a whole CatBoost model", _load_catboost
    if start.startswith(b"PK\x03\x04"):
        return "a whole skops file", _load_skops
    if start.startswith(b"{") and b"learner" in start:
        return "a whole XGBoost model", _load_xgboost
    if re.match(rb"tree\s+version=", start):
        return "a whole LightGBM model", _load_lightgbm
    return _FORMATS, load_joblib


def _without_margins(content: bytes) -> bytes:
    return content.removeprefix(codecs.BOM_UTF8).strip()


def _load_catboost(content: bytes) -> Any:
    return import_module("catboost").CatBoost().load_model(blob=content)


def _load_skops(content: bytes) -> Any:
    """Every type in the file is trusted, as it is in a pickle."""
    skops = import_module("skops.io")
    return skops.loads(content, trusted=skops.get_untrusted_types(data=content))


def _load_xgboost(content: bytes) -> Any:
    if not (content := _without_margins(content)).endswith(b"}"):
        raise EOFError("its end is missing")
    return import_module("xgboost").Booster(model_file=bytearray(content))


def _load_lightgbm(content: bytes) -> Any:
    text = b"\n".join(map(bytes.rstrip, _without_margins(content).splitlines())).decode()
    if "\nend of parameters" not in text:
        raise EOFError("its end is missing")
    # With this index of byte offsets, LightGBM ends the process if any line's length has changed.
    text = re.sub(r"(?m)^tree_sizes=.*\n", "", text, count=1)
    return import_module("lightgbm").Booster(model_str=text + "\n")


def _is_mlflow(path: Path) -> bool:
    return (path / "MLmodel").is_file()


def _description(folder: Path) -> dict[str, Any]:
    try:
        description = yaml.safe_load((folder / "MLmodel").read_bytes())
    except yaml.YAMLError:
        description = None
    if not isinstance(description, dict) or not isinstance(description.get("flavors"), dict):
        raise _damaged(folder)
    return description


def _damaged(folder: Path) -> AdoptionError:
    return AdoptionError(f"{folder / 'MLmodel'} is damaged. Save or download the model again.")


def _read_mlflow(folder: Path) -> Any:
    """Load the file that `MLmodel` names. That needs no MLflow, and so no network."""
    flavors = _description(folder)["flavors"]
    known = [flavors[name] for name in _MLFLOW_FLAVORS if name in flavors]
    if not known:
        raise AdoptionError(
            f"The MLflow model {folder} has only the flavors {', '.join(flavors)}. Save the model "
            f"itself with one of {', '.join(f'mlflow.{name}' for name in _MLFLOW_FLAVORS)}."
        )
    if not isinstance(flavor := known[0], dict):
        raise _damaged(folder)
    file = folder / str(flavor.get("pickled_model") or flavor.get("data"))
    if not file.is_file():
        raise AdoptionError(f"{file} is missing. Save or download the whole MLflow model again.")
    try:
        return read_model(file)
    except ModelError as error:
        if flavor.get("code") and isinstance(error.__cause__, ImportError):
            raise ModelError(f"{error} Its own modules are in {folder / flavor['code']}.") from None
        raise
