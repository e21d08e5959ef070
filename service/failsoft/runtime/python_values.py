"""Turns a request given as Python, NumPy or pandas values into the JSON of the HTTP API."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from failsoft.errors import RequestError

_OPTIONS = ("policy", "faults", "explain")
_INFINITIES = frozenset({math.inf, -math.inf})


def to_json(request: Mapping[str, Any]) -> bytes:
    """Raises `RequestError` for a value that JSON cannot hold. NaN, NaT and NA become null."""
    try:
        # The encoder would write an infinity as null, and it would pass for a missing value.
        for name, given in (request.get("features") or {}).items():
            if not _INFINITIES.isdisjoint(given if isinstance(given, list) else [given]):
                raise RequestError(f"features.{name} is infinite. Give a finite number, or None.")
        return _encoder.encode(request)
    except (TypeError, AttributeError, ValueError) as error:
        raise RequestError(f"A request must be a dict like the HTTP body: {error}.") from None


def split_batch(request: Mapping[str, Any], size: int) -> Iterator[bytes]:
    """A batch of any size, as JSON requests of at most `size` rows each."""
    request = _with_lists(request)
    features = request.get("features")
    columns = [*request.items(), *(features.items() if isinstance(features, dict) else ())]
    lengths = {len(value) for name, value in columns if _is_column(name, value)}
    if len(lengths) > 1:
        raise RequestError("Each id field and each of `features` must have one value per id.")
    for start in range(0, max(lengths, default=0) or 1, size):
        yield to_json(_rows(request, start, start + size))


def option_json(value: object) -> bytes:
    """A list of features or a policy, as JSON."""
    try:
        return _encoder.encode(_with_lists(value))
    except (TypeError, ValueError) as error:
        raise RequestError(f"The features or the policy are malformed: {error}.") from None


def python_list(name: str, column: object) -> list[Any]:
    """A column of ids or request data, given as a list, an array or a Series."""
    if not isinstance(values := _with_lists(column), list):
        raise RequestError(f"{name} must be a list, with one value for each row.")
    return [_plain(it) if isinstance(it, np.generic) else it for it in values]


def _with_lists(value: Any) -> Any:
    if isinstance(value, Mapping | pd.DataFrame):
        return {name: _with_lists(each) for name, each in value.items()}
    if isinstance(value, np.ndarray) and value.ndim == 1:
        value = pd.Series(value)  # NumPy would give a time as a number.
    if isinstance(value, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return value.tolist()
    return list(value) if isinstance(value, tuple | range) else value


def _is_column(name: str, value: Any) -> bool:
    return name not in _OPTIONS and isinstance(value, list)


def _rows(request: dict[str, Any], start: int, stop: int) -> dict[str, Any]:
    rows = {name: it[start:stop] if _is_column(name, it) else it for name, it in request.items()}
    if isinstance(features := request.get("features"), dict):
        rows["features"] = {
            name: it[start:stop] if isinstance(it, list) else it for name, it in features.items()
        }
    return rows


def _plain(value: Any) -> Any:
    if value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, np.datetime64 | pd.Timestamp):
        return None if pd.isna(value) else pd.Timestamp(value).to_pydatetime(warn=False)
    if isinstance(value, np.generic):
        return value.item()
    raise TypeError(f"it has a value of type {type(value).__name__}")


_encoder = msgspec.json.Encoder(enc_hook=_plain, decimal_format="number")
