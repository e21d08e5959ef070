"""Describes a Pydantic validation error in one line."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

_MOST_SHOWN = 5


class _ValidationError(Protocol):
    def errors(self) -> Sequence[Mapping[str, Any]]: ...


def describe(error: _ValidationError) -> str:
    """Leaves out the values, which may be secret."""
    lines = []
    for each in error.errors()[:_MOST_SHOWN]:
        unknown = each["type"] == "extra_forbidden"
        message = "unknown key" if unknown else each["msg"].removeprefix("Value error, ")
        place = ".".join(map(str, each["loc"]))[:200]
        lines.append(f"{place}: {message}" if place else message)
    return "; ".join(lines)
