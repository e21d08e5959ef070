"""Loads a joblib file, or says why it does not load here."""

import bz2
import gzip
import io
import lzma
import re
import warnings
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import joblib
import sklearn
from sklearn.exceptions import InconsistentVersionWarning

from failsoft.errors import ModelError
from failsoft.files.user_code import allow_user_code

_PICKLED_VERSION = re.compile(rb"_sklearn_version.{1,12}?(\d\.\d+\.\d+)", re.DOTALL)


def unpickle(content: bytes, path: Path) -> Any:
    """Load a joblib file's content, and raise ModelError if that fails.

    A file that another version of scikit-learn saved is refused. `path` is only for the message.
    """
    allow_user_code()
    try:
        with warnings.catch_warnings(action="error", category=InconsistentVersionWarning):
            return joblib.load(io.BytesIO(content))
    except Exception as cause:  # Unpickling runs the file's own code, which may raise anything.
        raise ModelError(f"{path} {_explain_failure(content, cause)}") from cause


def _explain_failure(content: bytes, cause: Exception) -> str:
    saved = getattr(cause, "original_sklearn_version", None) or _saved_version(content)
    if saved and saved != sklearn.__version__:
        return (
            f"was saved by scikit-learn {saved}, and this is {sklearn.__version__}. "
            f"Run `pip install scikit-learn=={saved}`, or fit the model again."
        )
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
    return f"is not a joblib file that loads: {cause!r}."


def _saved_version(content: bytes) -> str | None:
    """Find scikit-learn's version in the bytes, as loading may fail before it gets that far."""
    for compression in (zlib, gzip, bz2, lzma):  # Those that joblib offers without a plug-in.
        with suppress(Exception):  # Each has its own error for another format.
            content = compression.decompress(content)
    found = _PICKLED_VERSION.search(content)
    return found[1].decode() if found else None
