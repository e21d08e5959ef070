"""A report as data: a finding, then sections of text, tables, plots and code.

All text is shown as text, whatever it holds. In `Text`, backticks mark code.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd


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
        numbers = len(self.header) - self.text_columns
        sides = ["left"] * self.text_columns + ["right"] * numbers
        frame = pd.DataFrame(self.rows, columns=list(self.header))
        return frame.to_markdown(index=False, colalign=sides, disable_numparse=True)


Block = Text | Code | Figures | Plot | Table


@dataclass(frozen=True)
class Page:
    """Its blocks are read once, so they may come from generators."""

    command: str
    """Such as `failsoft replay`."""
    finding: str
    """The headline. Backticks mark code."""
    summary: Iterable[Block]
    sections: Mapping[str, Iterable[Block]]
    """By heading. One without a block is left out."""
