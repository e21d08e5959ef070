"""Loading a joblib file, or saying why it does not load here."""

import io
import re
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import joblib
import sklearn
from joblib.compressor import _COMPRESSORS
from sklearn.exceptions import InconsistentVersionWarning

from failsoft.errors import ModelError
from failsoft.files.user_code import allow_user_code

_PICKLED_VERSION = re.compile(rb"_sklearn_version.{1,12}?(\d\.\d+\.\d+)", re.DOTALL)


def unpickle(content: bytes, path: Path) -> Any:
    """Load a joblib file's content, refusing what another scikit-learn version saved."""
    allow_user_code()
    try:
        with warnings.catch_warnings(action="error", category=InconsistentVersionWarning):
            return joblib.load(io.BytesIO(content))
    except Exception as cause:  # Unpickling runs the file's own code, which may raise anything.
        raise ModelError(f"{path} {_why_not(content, cause)}") from cause


def _why_not(content: bytes, cause: Exception) -> str:
    saved = getattr(cause, "original_sklearn_version", None) or _saved_by(content)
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


def _saved_by(content: bytes) -> str | None:
    """A class that has moved ends the loading before any estimator can tell its version."""
    for compressor in _COMPRESSORS.values():
        if content.startswith(compressor.prefix):
            with suppress(Exception):  # Each has its own error for a damaged file.
                content = compressor.decompressor_file(io.BytesIO(content)).read()
    found = _PICKLED_VERSION.search(content)
    return found[1].decode() if found else None
