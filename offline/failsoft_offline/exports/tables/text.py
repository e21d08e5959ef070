"""Text files: finding their header, and whether separators or spaces part their cells."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

import charset_normalizer

from failsoft_offline.exports.tables.aligned import column_slices
from failsoft_offline.exports.tables.separated import SeparatedRows, split_rows
from failsoft_offline.exports.tables.table import (
    HEAD_ROWS,
    TITLE_ROWS,
    Batch,
    Recognizer,
    Table,
    batches_of,
    find_header,
)

_ENCODING_SAMPLE_BYTES = 2**26
_HEAD_CHARACTERS = 100_000
_ALIGNED = ""
_SEPARATORS = ("\t", ";", "|", ",", _ALIGNED, " ")
"""The first wins among those that fit equally well."""
_RULE = re.compile(r"[-= ]+")


class _Layout(NamedTuple):
    separator: str
    top: int
    """How many rows are above `rows`."""
    rows: list[list[str]]
    """The header, and the first rows under it."""
    recognized: int

    def fit(self) -> tuple[bool, int, bool]:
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
        with self._open() as file:
            lines = file.readlines(_HEAD_CHARACTERS)[:HEAD_ROWS]
        if lines and "\0" in lines[0][:2]:
            raise UnicodeError
        layouts = [_layout(lines, each, recognize if has_header else None) for each in _SEPARATORS]
        best, second, *_ = sorted(layouts, key=_Layout.fit, reverse=True)
        if best.separator == _ALIGNED and best.rows:
            with self._open() as file:
                slices = column_slices(lines[best.top], islice(file, best.top + 1, None))
            best = best._replace(rows=[_cut(line, slices) for line in lines[best.top :]])
            if recognize(best.rows[0]) < best.recognized:  # Only the first rows line up.
                best = second
        separator, top, rows, _ = best
        if not rows:
            return Table(self.name, [], [], lambda _: iter(()))
        skipped = top + has_header

        def read(positions: Sequence[int]) -> Iterator[Batch]:
            if separator == _ALIGNED:
                return self._read_aligned([slices[at] for at in positions], skipped)
            return self._read_separated(best, skipped, positions)

        numbers = [str(number + 1) for number in range(len(rows[0]))]
        headers = rows[0] if has_header else numbers
        return Table(self.name, headers, rows[has_header:], read, self.encoding)

    def _open(self) -> TextIO:
        return self.path.open(encoding="utf_8_sig" if self.encoding == "utf_8" else self.encoding)

    def _read_aligned(self, slices: list[slice], skipped: int) -> Iterator[Batch]:
        with self._open() as file:
            last_row = sum(1 for _ in file)
        with self._open() as file:
            rows = (_cut(line, slices) for line in islice(file, skipped, None))
            yield from batches_of(rows, skipped + 1, last_row)

    def _read_separated(
        self, layout: _Layout, skipped: int, positions: Sequence[int]
    ) -> Iterator[Batch]:
        with self._open() as file:
            rows = SeparatedRows(self.name, layout.separator, layout.rows)
            yield from rows.read(file, skipped, positions)


def encoding_of(path: Path, code_page: str) -> str:
    with path.open("rb") as file:
        sample = file.read(_ENCODING_SAMPLE_BYTES)
    if len(sample) == _ENCODING_SAMPLE_BYTES:
        sample = sample[: (sample.rfind(b"\n") + 1) // 2 * 2]  # Not in the middle of a character.
    encodings = ["utf_8", "utf_16", code_page]
    matches = charset_normalizer.from_bytes(
        sample, cp_isolation=encodings, threshold=math.inf, preemptive_behaviour=False
    )
    # Matches are ranked by how much they look like prose, which a table does not.
    return min((match.encoding for match in matches), key=encodings.index, default="utf_8")


def _layout(lines: list[str], separator: str, recognize: Recognizer | None) -> _Layout:
    if separator == _ALIGNED:  # Each line, as it would be cut if it were the header.
        rows = [
            _cut(line, column_slices(line, lines[top + 1 : top + TITLE_ROWS]))
            for top, line in enumerate(lines[:TITLE_ROWS])
        ]
    else:
        rows = list(split_rows(iter(lines), separator))
    if not recognize or not rows:
        return _Layout(separator, 0, rows, 0)
    top = find_header(rows, recognize)
    return _Layout(separator, top, rows[top:], recognize(rows[top]))


def _cut(line: str, slices: list[slice]) -> list[str]:
    return ["" if _RULE.fullmatch(line.strip()) else line[part].strip() for part in slices]
