"""Loads a model's file, or says why it does not load here."""

import bz2
import gzip
import io
import lzma
import re
import sys
import warnings
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import joblib
import sklearn
from sklearn.exceptions import InconsistentVersionWarning

from failsoft.errors import ModelError, in_brief
from failsoft.files.user_code import allow_user_code

_PICKLED_VERSION = re.compile(rb"_sklearn_version.{1,200}?(\d\.\d+\.\d+)", re.DOTALL)
_OPTIONAL_LIBRARIES = ("xgboost", "lightgbm", "catboost", "skops")
_OLDEST_SKLEARN, _NEWEST_SKLEARN = (1, 5), (1, 10)
"""The range in pyproject.toml."""
_FIRST_WHEEL = (1, 7, 2)
"""Of scikit-learn for Python 3.14."""


def unpickle(content: bytes, path: Path) -> Any:
    """Load a joblib file's content, as `load_with` does."""
    return load_with(load_joblib, content, path, "a joblib file that loads")


def load_joblib(content: bytes) -> Any:
    return joblib.load(io.BytesIO(content))


def load_with(load: Callable[[bytes], Any], content: bytes, path: Path, kind: str) -> Any:
    """Load a file's content, and raise ModelError if that fails.

    A file that another version of scikit-learn saved is refused. `path` and `kind`, which says
    what the file should be, are only for the message.
    """
    allow_user_code()
    try:
        with warnings.catch_warnings(action="error", category=InconsistentVersionWarning):
            return load(content)
    except Exception as cause:  # Unpickling runs the file's own code, which may raise anything.
        raise ModelError(f"{path} {_explain_failure(content, cause, kind)}") from cause


def _explain_failure(content: bytes, cause: Exception, kind: str) -> str:
    saved = getattr(cause, "original_sklearn_version", None) or _saved_version(content)
    if saved and saved != sklearn.__version__:
        return (
            f"was saved by scikit-learn {saved}, and this is {sklearn.__version__}. "
            + _remedy_for_version(saved)
        )
    library = (cause.name or "").partition(".")[0] if isinstance(cause, ImportError) else ""
    if library in _OPTIONAL_LIBRARIES and not sys.modules.get(library):
        return f"needs {library}, which is not installed. Run `pip install {library}`."
    if isinstance(cause, AttributeError) and "'__main__'" in str(cause):
        return (
            f"needs code of the script or notebook that saved it: {str(cause).split(' on <')[0]}. "
            "Move that into a module on PYTHONPATH, import it from there, and save the model again."
        )
    if isinstance(cause, ImportError | AttributeError):
        return (
            f"needs code that cannot be imported: {cause}. "
            "Install it, or put its module on PYTHONPATH."
        )
    return f"is not {kind}. Loading it gave {in_brief(cause).splitlines()[0]}"


def _remedy_for_version(saved: str) -> str:
    release = tuple(map(int, re.findall(r"\d+", saved)[:3]))
    if not _OLDEST_SKLEARN <= release[:2] <= _NEWEST_SKLEARN:
        return "failsoft does not run on that version, so fit the model again with this one."
    building = " (pip builds it from source, with a C++ compiler)" if release < _FIRST_WHEEL else ""
    return f"Run `pip install scikit-learn=={saved}`{building}, or fit the model again."


def _saved_version(content: bytes) -> str | None:
    """Find scikit-learn's version in the bytes, as loading may fail before it gets that far."""
    for compression in (zlib, gzip, bz2, lzma):  # Those that joblib offers without a plug-in.
        with suppress(Exception):  # Each has its own error for another format.
            content = compression.decompress(content)
    found = _PICKLED_VERSION.search(content)
    return found[1].decode() if found else None
