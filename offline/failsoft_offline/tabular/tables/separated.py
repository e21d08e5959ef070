"""Streaming the rows of a CSV file, or of one with another separator."""

import csv
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from operator import itemgetter
from statistics import multimode
from typing import Any, TextIO

import pyarrow as pa

from failsoft_offline.tabular.errors import TableError
from failsoft_offline.tabular.tables.table import BATCH_ROWS, Batch

_STEP_ROWS = 250
"""Few enough that the rows stay in the cache, and are freed before the garbage collector runs."""
_CELL_CHARACTERS = 2**22
_DIGITS = re.compile(r"\d+")

_TOO_MANY_CELLS = (
    "there are more cells than headers. Put quotation marks around a cell that holds the "
    "separator, or give each column a header."
)
_OPEN_QUOTE = "a quotation mark is never closed. Close it, or export the file again."


def split_rows(lines: Iterable[str], separator: str) -> Any:
    csv.field_size_limit(_CELL_CHARACTERS)
    if separator == " ":
        lines = map(str.strip, lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


class SeparatedRows:
    """Reads rows, and refuses those whose cells a stray separator or quotation mark has shifted.

    The readers of pandas, Arrow and DuckDB accept some such rows without an error.
    """

    def __init__(self, name: str, separator: str, head: list[list[str]]) -> None:
        """`head` is the header and the first rows."""
        self._name, self._separator = name, separator
        header, *rows = head
        # Two widths: up to the last header, and that of most rows.
        self._named = max((at + 1 for at, cell in enumerate(header) if cell.strip()), default=0)
        rows = [row for row in rows if sum(map(bool, row)) > 1]  # Not a note under the table.
        self._usual = min(multimode(map(len, rows)), default=len(header))
        ends = [row[self._named :] for row in rows if len(row) == len(header)]
        if self._usual == len(header) and not all(map(any, ends)):
            self._named = len(header)  # Rows end as the header does, so a filled end is a note.
        self._width = max(self._named, self._usual)

    def read(self, file: TextIO, skipped: int, positions: Sequence[int]) -> Iterator[Batch]:
        size = os.fstat(file.fileno()).st_size
        steps = self._steps(file, skipped)
        first_row = skipped + 1
        while True:
            columns: list[list[str]] = [[] for _ in positions]
            for rows in islice(steps, BATCH_ROWS // _STEP_ROWS):
                for column, at in zip(columns, positions, strict=True):
                    column.extend(map(itemgetter(at), rows))
            if not any(columns):
                return
            arrays = [pa.array(column, pa.string()) for column in columns]
            yield Batch(first_row, arrays, file.buffer.tell() / size)
            first_row += len(columns[0])

    def _steps(self, file: TextIO, skipped: int) -> Iterator[list[list[str]]]:
        """Yield rows in small groups. Only a group with irregular rows is checked row by row."""
        reader = split_rows(file, self._separator)
        done = len(list(islice(reader, skipped)))
        spare = itemgetter(slice(self._named, None))
        while True:
            line = reader.line_num
            rows: list[list[str]] = []
            try:
                rows.extend(islice(reader, _STEP_ROWS))
            except csv.Error as cause:  # The cell is longer than any real one.
                raise self._error(done + len(rows) + 1, _OPEN_QUOTE) from cause
            if not rows:
                return
            if (
                reader.line_num - line > len(rows)
                or set(map(len, rows)) != {self._width}
                or (self._width > self._named and any(map(any, map(spare, rows))))
            ):
                for number, row in enumerate(rows, done + 1):
                    self._check_and_pad(row, number)
            yield rows
            done += len(rows)

    def _check_and_pad(self, row: list[str], number: int) -> None:
        if "\n" in "".join(row) and any(self._has_joined_rows(row, at) for at in range(len(row))):
            raise self._error(number, _OPEN_QUOTE)
        # An unquoted separator pushes the last cell out, and that one may well be empty.
        unexpected = row if len(row) > self._width else row[self._named :]
        if any(map(str.strip, unexpected)):
            raise self._error(number, _TOO_MANY_CELLS)
        row.extend([""] * (self._width - len(row)))

    def _has_joined_rows(self, row: list[str], at: int) -> bool:
        """Whether a cell's lines are rows that a stray quotation mark has joined, and not a note.

        Split again, such lines are as wide as rows and their dates or numbers look alike.
        """
        if "\n" not in row[at]:
            return False
        first, *others = (line.split(self._separator) for line in row[at].split("\n"))
        if others == [[""]] and at == len(row) - 1:  # It ran to the end of the file.
            return len(row) < self._usual
        first, others[-1] = row[:at] + first, others[-1] + row[at + 1 :]
        width = min(self._named, self._usual)
        are_rows = (
            len(other) >= width and any(map(_alike, first, other, strict=False)) for other in others
        )
        return len(first) >= width and (len(row) < width or any(are_rows))

    def _error(self, row: int, complaint: str) -> TableError:
        return TableError(f"{self._name}, row {row}: {complaint}")


def _alike(cell: str, other: str) -> bool:
    shape, numbers = _DIGITS.subn("0", cell)
    return numbers > 0 and shape == _DIGITS.sub("0", other)
