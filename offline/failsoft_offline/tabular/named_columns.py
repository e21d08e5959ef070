"""Reads named columns from a user's file into a DataFrame."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from failsoft_offline.tabular.cells import trimmed
from failsoft_offline.tabular.errors import TableError
from failsoft_offline.tabular.tables import Table, TableReader

HeaderChoices = Mapping[str, Sequence[str]]
"""For each column's name, the headers that may stand for it, best first."""


@dataclass(frozen=True)
class Cells:
    name: str
    """Of the file or sheet."""
    columns: pd.DataFrame
    """Indexed by row number. Cells are text, unless the file is Parquet."""

    def place(self, column: str, text: object) -> str:
        """Describe the first cell with this text, for an error message."""
        row = self.columns.index[self.columns[column] == text][0]
        return f"{self.name}, row {row}, {column}: {str(text)[:60]!r}"


def read_cells(path: Path, wanted: HeaderChoices, encoding: str | None = None) -> Cells:
    """Read those wanted columns that the file has, from the sheet that has most of them.

    Raises TableError if the file is unreadable, or if two sheets or headers fit equally well.
    """
    if _is_parquet(path):
        return _parquet_cells(path, wanted)
    with TemporaryDirectory(prefix="failsoft-") as scratch:
        reader = TableReader(Path(scratch), lambda names: len(_find(names, wanted)), encoding)
        parts = [_text_cells(table, wanted) for table in reader.tables(path)]
    widest = max((part.columns.shape[1] for part in parts), default=0)
    parts = [part for part in parts if part.columns.shape[1] == widest]
    if len(parts) > 1 and widest:
        raise TableError(
            f"{parts[0].name} and {parts[1].name} both have the model's columns. "
            "Save the rows that you mean as a file of their own."
        )
    return parts[0] if parts else Cells(path.name, pd.DataFrame())


def _is_parquet(path: Path) -> bool:
    try:
        pq.read_metadata(path)
    except OSError, pa.ArrowException:
        return False
    return True


def _parquet_cells(path: Path, wanted: HeaderChoices) -> Cells:
    """Keep the stored types. As text, bytes would be lost, and "" would be a null."""
    headers = pq.read_schema(path).names
    found = _find_once(path.name, headers, wanted)
    table = pq.read_table(path, columns=[headers[at] for at in found.values()])
    frame = table.to_pandas(integer_object_nulls=True, ignore_metadata=True)
    frame = frame.set_axis(list(found), axis=1).set_axis(pd.RangeIndex(1, len(frame) + 1))
    categories = frame.select_dtypes("category").columns
    return Cells(path.name, frame.astype(dict.fromkeys(categories, object)))


def _text_cells(table: Table, wanted: HeaderChoices) -> Cells:
    found = _find_once(table.name, table.headers, wanted)
    batches = [
        pa.table(list(map(trimmed, batch.columns)), names=list(found))
        .to_pandas()
        .set_axis(pd.RangeIndex(len(batch.columns[0])) + batch.first_row)
        for batch in (table.read(list(found.values())) if found else ())
    ]
    frame = pd.concat(batches) if batches else pd.DataFrame(columns=list(found))
    return Cells(table.name, frame.dropna(how="all"))


def _find(headers: Sequence[str], wanted: HeaderChoices) -> dict[str, list[int]]:
    """The positions of each column. Case and punctuation count only if a header is exact."""
    exact = {alias for aliases in wanted.values() for alias in aliases}
    loose = [None if header in exact else _letters_and_digits(header) for header in headers]
    found = {}
    for name, aliases in wanted.items():
        choices = [_where(headers, each) for each in aliases]
        choices += [_where(loose, _letters_and_digits(each)) for each in aliases]
        if positions := next(filter(None, choices), None):
            found[name] = positions
    return found


def _find_once(file: str, headers: Sequence[str], wanted: HeaderChoices) -> dict[str, int]:
    found = _find(headers, wanted)
    for name, positions in found.items():
        if len(positions) > 1:
            raise TableError(f"{file} has {len(positions)} columns for {name}. Keep one.")
    return {name: positions[0] for name, positions in found.items()}


def _where(headers: Iterable[str | None], alias: str) -> list[int]:
    return [at for at, header in enumerate(headers) if header == alias]


def _letters_and_digits(header: str) -> str:
    return re.sub(r"[\W_]+", "", header.casefold()) or header
