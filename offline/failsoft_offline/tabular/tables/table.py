"""A table of named columns of text, whatever kind of file it came from."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import pyarrow as pa

BATCH_ROWS = 250_000
HEAD_ROWS = 300
TITLE_ROWS = 40
"""How far down a header is looked for."""

Recognizer = Callable[[Sequence[str]], int]
"""How many of the columns that the caller needs are among these names."""


class Batch(NamedTuple):
    first_row: int
    """The row number that a spreadsheet would show. Empty rows are kept and counted."""
    columns: list[pa.Array]
    done: float
    """The share of the table that has been read."""


@dataclass(frozen=True)
class Table:
    """Cells are text. A fraction that the file stores as a number has an exponent (`1.234e0`),
    which no decimal mark can change, and a stored time is in ISO 8601.
    """

    name: str
    headers: list[str]
    head: list[list[str]]
    """The first rows."""
    read: Callable[[Sequence[int]], Iterator[Batch]]
    """Streams the columns at these positions."""
    encoding: str | None = None
    binary: frozenset[int] = frozenset()
    """The positions of columns of bytes, which `read` may be unable to turn into text."""

    def first_cells(self, at: int) -> list[str]:
        """The cells of one column in `head`, without the blank ones."""
        return [row[at] for row in self.head if at < len(row) and row[at].strip()]


def find_header(rows: Sequence[Sequence[str]], recognize: Recognizer) -> int:
    """The position of the header among titles and notes, which have fewer cells."""
    ranks = [(recognize(row), sum(bool(cell.strip()) for cell in row)) for row in rows[:TITLE_ROWS]]
    return ranks.index(max(ranks)) if ranks else 0


def with_exponent(fraction: str) -> str:
    return fraction if "e" in fraction.lower() else f"{fraction}e0"


def batches_of(rows: Iterator[Sequence[str]], first_row: int, last_row: int) -> Iterator[Batch]:
    while chunk := list(islice(rows, BATCH_ROWS // 10)):
        columns = [pa.array(column, pa.string()) for column in zip(*chunk, strict=True)]
        yield Batch(first_row, columns, (first_row + len(chunk) - 1) / last_row)
        first_row += len(chunk)
