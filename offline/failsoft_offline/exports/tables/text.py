"""Text files: cells parted by a separator, or lined up with spaces."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

import charset_normalizer
import pandas as pd
import pyarrow as pa

from failsoft_offline.exports.errors import ExportError
from failsoft_offline.exports.tables.aligned import column_slices
from failsoft_offline.exports.tables.table import (
    BATCH_ROWS,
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

    def fit(self) -> tuple[int, bool]:
        widths = [len(row) for row in self.rows if any(row)] or [0]
        regular = widths.count(widths[0]) > 0.6 * len(widths)
        return self.recognized, widths[0] > 1 and (regular or self.recognized > 0)


@dataclass(frozen=True)
class TextFile:
    path: Path
    name: str
    encoding: str

    def table(self, recognize: Recognizer, has_header: bool) -> Table:
        """Without a header, the columns are named 1, 2, 3 and so on."""
        with self._open() as file:
            lines = file.readlines(_HEAD_CHARACTERS)[:HEAD_ROWS]
        layouts = [_layout(lines, each, recognize if has_header else None) for each in _SEPARATORS]
        separator, top, rows, _ = max(layouts, key=_Layout.fit)
        if not rows:
            return Table(self.name, [], [], lambda _: iter(()))
        skipped = top + has_header

        if separator == _ALIGNED:
            with self._open() as file:
                slices = column_slices(lines[top], islice(file, top + 1, None))
            rows = [_cut(line, slices) for line in lines[top:]]

        def read(positions: Sequence[int]) -> Iterator[Batch]:
            if separator == _ALIGNED:
                return self._read_aligned([slices[at] for at in positions], skipped)
            return self._read_separated(separator, skipped, rows, positions)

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
        self, separator: str, skipped: int, head: list[list[str]], positions: Sequence[int]
    ) -> Iterator[Batch]:
        # Every column is read, the unwanted ones a byte wide, and some spare ones after them:
        # with `usecols`, a stray separator would shift a row's cells unnoticed.
        spare = range(len(head[0]), max(map(len, head)) + 2)
        types = defaultdict(lambda: "S1", dict.fromkeys(positions, "object"))
        size = self.path.stat().st_size
        row = skipped + 1
        with self._open() as file:
            for _ in islice(_split(file, separator), skipped):
                pass
            try:
                for chunk in pd.read_csv(
                    file,
                    sep=r"\s+" if separator == " " else separator,
                    names=range(spare.stop),
                    dtype={at: types[at] for at in range(spare.stop)},
                    na_filter=False,
                    skipinitialspace=True,
                    skip_blank_lines=False,
                    chunksize=BATCH_ROWS * 8 // max(8, spare.start),
                ):
                    if not isinstance(chunk.index, pd.RangeIndex):
                        raise self._too_many_cells(row)
                    for at in spare:
                        if len(filled := chunk[at].to_numpy().astype("S1").nonzero()[0]):
                            raise self._too_many_cells(row + filled[0])
                    columns = [pa.array(chunk[at], pa.string()) for at in positions]
                    yield Batch(row, columns, file.buffer.tell() / size)
                    row += len(chunk)
            except pd.errors.ParserError as cause:
                if line := re.search(r"in line (\d+)", str(cause)):
                    raise self._too_many_cells(skipped + int(line[1])) from cause
                if line := re.search(r"starting at row (\d+)", str(cause)):
                    raise ExportError(
                        f"{self.name}, row {skipped + int(line[1]) + 1}: a quotation mark is "
                        "never closed. Close it, or export the file again if it was cut short."
                    ) from cause
                raise

    def _too_many_cells(self, row: int) -> ExportError:
        return ExportError(
            f"{self.name}, row {row}: there are more cells than headers. "
            "Put quotation marks around any cell that holds the separator."
        )


def encoding_of(path: Path, code_page: str) -> str:
    with path.open("rb") as file:
        sample = file.read(_ENCODING_SAMPLE_BYTES)
    if len(sample) == _ENCODING_SAMPLE_BYTES:
        sample = sample[: (sample.rfind(b"\n") + 1) // 2 * 2]  # Not in the middle of a character.
    encodings = ["utf_8", "utf_16", "utf_16_le", code_page]
    match = charset_normalizer.from_bytes(
        sample, cp_isolation=encodings, threshold=10, preemptive_behaviour=False
    ).best()
    return match.encoding if match else "utf_8"


def _layout(lines: list[str], separator: str, recognize: Recognizer | None) -> _Layout:
    if separator == _ALIGNED:  # Each line, as it would be cut if it were the header.
        rows = [
            _cut(line, column_slices(line, lines[top + 1 : top + TITLE_ROWS]))
            for top, line in enumerate(lines[:TITLE_ROWS])
        ]
    else:
        rows = list(_split(iter(lines), separator))
    if not recognize or not rows:
        return _Layout(separator, 0, rows, 0)
    top = find_header(rows, recognize)
    return _Layout(separator, top, rows[top:], recognize(rows[top]))


def _split(lines: Iterator[str], separator: str) -> Iterator[list[str]]:
    if separator == " ":
        lines = map(str.strip, lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _cut(line: str, slices: list[slice]) -> list[str]:
    return ["" if _RULE.fullmatch(line.strip()) else line[part].strip() for part in slices]
