"""Pydantic's findings as one line for a person."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

_MOST_SHOWN = 5


class Findings(Protocol):
    def errors(self) -> Sequence[Mapping[str, Any]]: ...


def describe(error: Findings) -> str:
    """Leaves out the values, which may be secret."""
    findings = []
    for finding in error.errors()[:_MOST_SHOWN]:
        unknown = finding["type"] == "extra_forbidden"
        message = "unknown key" if unknown else finding["msg"].removeprefix("Value error, ")
        place = ".".join(map(str, finding["loc"]))[:200]
        findings.append(f"{place}: {message}" if place else message)
    return "; ".join(findings)
