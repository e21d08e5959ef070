"""Text files: finding their header, and what separates their cells."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

from failsoft_offline.tabular.tables.aligned import column_slices
from failsoft_offline.tabular.tables.separated import SeparatedRows, split_rows
from failsoft_offline.tabular.tables.table import (
    HEAD_ROWS,
    TITLE_ROWS,
    Batch,
    Recognizer,
    Table,
    batches_of,
    find_header,
)

_HEAD_CHARACTERS = 100_000
_ALIGNED = ""
_SEPARATORS = ("\t", ";", "|", ",", _ALIGNED, " ")
"""The first wins among those that fit equally well."""
_DASHES = re.compile(r"[-= ]+")


class _Layout(NamedTuple):
    separator: str
    top: int
    """How many rows are above `rows`."""
    rows: list[list[str]]
    """The header, and the first rows under it."""
    recognized: int

    def rank(self) -> tuple[bool, int, bool]:
        widths = [len(row) for row in self.rows if any(row)] or [0]
        regular = widths.count(widths[0]) > 0.6 * len(widths)
        # Spaces can find a known word in any long header, so a real separator comes first.
        separated = self.separator not in (_ALIGNED, " ") and self.recognized > 0 and widths[0] > 2
        return separated, self.recognized, widths[0] > 1 and (regular or self.recognized > 0)


@dataclass(frozen=True)
class TextFile:
    path: Path
    name: str
    encoding: str

    def table(self, recognize: Recognizer, has_header: bool) -> Table:
        """Without a header, the columns are named 1, 2, 3 and so on."""
        with self.open() as file:
            lines = file.readlines(_HEAD_CHARACTERS)[:HEAD_ROWS]
        if lines and "\0" in lines[0][:2]:
            raise UnicodeError
        layouts = [_layout(lines, each, recognize if has_header else None) for each in _SEPARATORS]
        best, second, *_ = sorted(layouts, key=_Layout.rank, reverse=True)
        if best.separator == _ALIGNED and best.rows:
            with self.open() as file:
                slices = column_slices(lines[best.top], islice(file, best.top + 1, None))
            best = best._replace(rows=[_cut(line, slices) for line in lines[best.top :]])
            if recognize(best.rows[0]) < best.recognized:  # Only the first rows line up.
                best = second
        separator, top, rows, _ = best
        if not rows:
            return Table(self.name, [], [], lambda _: iter(()))
        skipped = top + has_header

        def read(positions: Sequence[int]) -> Iterator[Batch]:
            with self.open() as file:
                if separator == _ALIGNED:
                    yield from _read_aligned(file, [slices[at] for at in positions], skipped)
                else:
                    yield from SeparatedRows(self.name, separator, head).read(
                        file, skipped, positions
                    )

        numbers = [str(number + 1) for number in range(len(rows[0]))]
        head = rows if has_header else [numbers, *rows]
        return Table(self.name, head[0], head[1:], read, self.encoding)

    def open(self) -> TextIO:
        return self.path.open(encoding="utf-8-sig" if self.encoding == "utf-8" else self.encoding)


def _read_aligned(file: TextIO, slices: list[slice], skipped: int) -> Iterator[Batch]:
    last_row = sum(1 for _ in file)
    file.seek(0)
    rows = (_cut(line, slices) for line in islice(file, skipped, None))
    return batches_of(rows, skipped + 1, last_row)


def _layout(lines: list[str], separator: str, recognize: Recognizer | None) -> _Layout:
    if separator == _ALIGNED:  # Each line, as it would be cut if it were the header.
        rows = [
            _cut(line, column_slices(line, lines[top + 1 : top + TITLE_ROWS]))
            for top, line in enumerate(lines[:TITLE_ROWS])
        ]
    else:
        rows = list(split_rows(lines, separator))
    if not recognize or not rows:
        return _Layout(separator, 0, rows, 0)
    top = find_header(rows, recognize)
    return _Layout(separator, top, rows[top:], recognize(rows[top]))


def _cut(line: str, slices: list[slice]) -> list[str]:
    return ["" if _DASHES.fullmatch(line.strip()) else line[part].strip() for part in slices]
