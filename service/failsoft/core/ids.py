"""One spelling for each id, so that `12349`, `12349.0` and `"12349"` are one customer."""

import re
from collections.abc import Sequence
from typing import Any

from failsoft.core.schema import Id, Ids, Key
from failsoft.errors import RequestError

MAX_ID_BYTES = 256

_LIMITS = {"int32": 2**31, "int64": 2**63}
_EXACT_FLOATS = 2**53
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]*")


def canonical_id(key: Key, given: str | int | float) -> Id:
    """The id as the store has it: text for a string key, else a number."""
    if type(given) is int and -(limit := _LIMITS.get(key.type, 0)) <= given < limit:
        return given
    if isinstance(given, float):
        if not given.is_integer() or abs(given) >= _EXACT_FLOATS:
            raise RequestError(
                f"{key.name} must be a string or an exact whole number, and {given!r} is neither."
            )
        given = int(given)
    text = str(given)
    if not text or len(text.encode()) > MAX_ID_BYTES:
        raise RequestError(f"{key.name} must be 1 to {MAX_ID_BYTES} bytes long.")
    if key.type == "string":
        return text.casefold() if key.case_folded else text
    limit = _LIMITS[key.type]
    if not _WHOLE_NUMBER.fullmatch(text) or not -limit <= int(text) < limit:
        raise RequestError(f"{key.name} is an {key.type} in Feast, and {given!r} is not one.")
    return int(text)


def canonical_ids(key: Key, given: Sequence[str | int | float]) -> list[Id]:
    if len(given) == 1:
        return [canonical_id(key, given[0])]
    if key.type == "string" and not key.case_folded and float not in set(map(type, given)):
        # The usual case, checked all at once. A character is at most four bytes.
        texts: list[Any] = list(map(str, given))
        if all(texts) and max(map(len, texts), default=0) <= MAX_ID_BYTES // 4:
            return texts
    return [canonical_id(key, each) for each in given]


def row_labels(ids: Ids, count: int) -> Sequence[bytes]:
    """Bytes that tell rows apart by their canonical ids, for hashing."""
    if len(ids) == 1:
        return [str(each).encode() for each in ids[0]]
    rows = zip(*ids, strict=True) if ids else [()] * count
    return [b"\xff".join([str(each).encode() for each in row]) for row in rows]  # Not in UTF-8.
