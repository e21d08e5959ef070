"""A report as data: a finding, then sections of text, tables, plots and code.

All text is shown as text, whatever it holds. In `Text`, backticks mark code.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from failsoft_offline.evaluation.bootstrap import Interval

NOTHING = "\N{EN DASH}"


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Code:
    text: str
    caption: str = ""


@dataclass(frozen=True)
class Figures:
    """A few large numbers, each with a line that says what it is."""

    figures: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Plot:
    """`plots.plot` makes one."""

    svg: str
    caption: str


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    text_columns: int = 1
    """The columns after these hold numbers."""
    marked: Collection[int] = ()
    """The rows that stand out."""
    folded: bool = False
    """Whether the page shows only the caption until it is clicked."""

    def as_markdown(self) -> str:
        """Aligned, so that it reads as well in a terminal as it pastes into a document."""
        lines = [self.header, *self.rows]
        widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
        is_text = [place < self.text_columns for place in range(len(widths))]
        columns = list(zip(widths, is_text, strict=True))
        rule = ["-" * width if text else "-" * (width - 1) + ":" for width, text in columns]

        def aligned(cells: Sequence[str]) -> str:
            pairs = zip(cells, columns, strict=True)
            padded = (f"{cell:{'<' if text else '>'}{width}}" for cell, (width, text) in pairs)
            return f"| {' | '.join(padded)} |"

        return "\n".join(map(aligned, [self.header, rule, *self.rows]))


Block = Text | Code | Figures | Plot | Table


@dataclass(frozen=True)
class Section:
    heading: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Page:
    command: str
    """Such as `failsoft replay`."""
    finding: str
    """The headline. Backticks mark code."""
    lead: Sequence[Block]
    sections: Sequence[Section]


def number(value: float | None, digits: int = 4) -> str:
    return NOTHING if value is None or value != value else f"{value:z,.{digits}f}"


def span(interval: Interval | None, digits: int = 4) -> str:
    if interval is None:
        return "undefined"
    return f"{number(interval.low, digits)} to {number(interval.high, digits)}"


def percent(share: float) -> str:
    return f"{share * 100:.3g}%"
