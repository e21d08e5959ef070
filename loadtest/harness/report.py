"""Checks against targets, and Markdown tables that paste into the docs."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Check:
    what: str
    figure: str
    target: str
    met: bool


def at_least(what: str, figure: float, target: float, form: str) -> Check:
    return Check(what, form.format(figure), f"at least {form.format(target)}", figure >= target)


def at_most(what: str, figure: float, target: float, form: str) -> Check:
    return Check(what, form.format(figure), f"at most {form.format(target)}", figure <= target)


def must_be_zero(what: str, count: int) -> Check:
    return Check(what, f"{count:,}", "0", count == 0)


def progress(message: str) -> None:
    """Print to stderr, so that stdout holds only the tables."""
    print(message, file=sys.stderr, flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for cells in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(cells)} |")
    print()


def print_checks(checks: Sequence[Check]) -> None:
    print_table(
        ["check", "measured", "target", "met"],
        ([each.what, each.figure, each.target, "yes" if each.met else "**no**"] for each in checks),
    )
