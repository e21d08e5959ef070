"""Streaming the rows of a CSV file, or of one with another separator."""

import csv
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TextIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from failsoft_offline.exports.errors import ExportError
from failsoft_offline.exports.tables.table import Batch

BATCH_CELLS = 2_000_000

_TOO_MANY_CELLS = (
    "there are more cells than headers. Put quotation marks around a cell that holds the separator."
)
_OPEN_QUOTE = "a quotation mark is never closed. Close it, or export the file again."


def split_rows(lines: Iterator[str], separator: str) -> Iterator[list[str]]:
    if separator == " ":
        lines = map(str.strip, lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


@dataclass(frozen=True)
class SeparatedRows:
    name: str
    separator: str
    head: list[list[str]]
    """The header and the first rows."""

    def read(self, file: TextIO, skipped: int, positions: Sequence[int]) -> Iterator[Batch]:
        # Every column is read, the unwanted ones a byte wide, and some spare ones after them:
        # with `usecols`, a stray separator would shift a row's cells unnoticed.
        spare = range(len(self.head[0]), max(map(len, self.head)) + 2)
        size = os.fstat(file.fileno()).st_size
        list(islice(split_rows(file, self.separator), skipped))
        row = skipped + 1
        try:
            for chunk in pd.read_csv(
                file,
                sep=r"\s+" if self.separator == " " else self.separator,
                names=range(spare.stop),
                dtype={at: "object" if at in positions else "S1" for at in range(spare.stop)},
                na_filter=False,
                skipinitialspace=True,
                skip_blank_lines=False,
                chunksize=max(1, BATCH_CELLS // spare.stop),
            ):
                columns = [pa.array(chunk[at], pa.string()) for at in positions]
                self._check_width(chunk, spare, row)
                self._check_quotes(columns, row)
                yield Batch(row, columns, file.buffer.tell() / size)
                row += len(chunk)
        except pd.errors.ParserError as cause:
            if line := re.search(r"in line (\d+)", str(cause)):
                raise self._error(skipped + int(line[1]), _TOO_MANY_CELLS) from cause
            if line := re.search(r"starting at row (\d+)", str(cause)):
                raise self._error(skipped + int(line[1]) + 1, _OPEN_QUOTE) from cause
            raise

    def _check_width(self, chunk: pd.DataFrame, spare: range, row: int) -> None:
        for at in spare:
            if len(filled := chunk[at].to_numpy().astype("S1").nonzero()[0]):
                raise self._error(row + filled[0], _TOO_MANY_CELLS)

    def _check_quotes(self, columns: list[pa.Array], row: int) -> None:
        """A stray quotation mark swallows rows up to the next one, and leaves them in one cell."""
        for column in columns:
            for at in pc.indices_nonzero(pc.match_substring(column, "\n")).to_pylist():
                if column[at].as_py().count(self.separator) >= len(self.head[0]) - 1:
                    raise self._error(row + at, _OPEN_QUOTE)

    def _error(self, row: int, complaint: str) -> ExportError:
        return ExportError(f"{self.name}, row {row}: {complaint}")
