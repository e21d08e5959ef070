"""Opens a user's file as tables of text, whatever its format."""

import csv
import gzip
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from tempfile import NamedTemporaryFile
from typing import IO

import pyarrow as pa
from python_calamine import CalamineError

from failsoft_offline.tabular.errors import TableError
from failsoft_offline.tabular.tables.encoding import encoding_of
from failsoft_offline.tabular.tables.json_lines import is_json, json_table
from failsoft_offline.tabular.tables.parquet import parquet_table
from failsoft_offline.tabular.tables.table import Batch, Recognizer, Table
from failsoft_offline.tabular.tables.text import TextFile
from failsoft_offline.tabular.tables.workbook import workbook_tables

__all__ = ["Batch", "Table", "TableReader"]

MAX_EXPANSION = 500
"""How many times larger than its archive a member may be. Real tables reach about 30."""

_SMALL_BYTES = 2**24
_WORKBOOK_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_TEXT_SUFFIXES = {".csv", ".tsv", ".tab", ".txt", ".dat", ".jsonl", ".ndjson", ""}
_BINARY_SUFFIXES = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".parquet", ".gz"}
_DAMAGED_FILE_ERRORS = (
    *(CalamineError, pa.ArrowException, csv.Error),
    *(zipfile.BadZipFile, OSError, zlib.error, EOFError, NotImplementedError),
)


@dataclass(frozen=True)
class TableReader:
    scratch: Path
    """Where an archive's members are unpacked, one at a time."""
    recognize: Recognizer
    encoding: str | None = None
    code_page: str | None = None
    """Without an `encoding`, that of text which is not Unicode."""
    code_page_was_named: bool = False
    has_header: bool = True

    def tables(self, path: Path) -> Iterator[Table]:
        """Yield each sheet or archive member in order. Read one before asking for the next.

        Raises TableError, now or while a table is read, if the file is missing or damaged.
        """
        if not path.is_file():
            raise TableError(f"{path} is not a file. Give the path of a saved export.")
        return map(_with_table_errors, self._tables(path, path.name, depth=0))

    def _tables(self, path: Path, name: str, depth: int) -> Iterator[Table]:
        with path.open("rb") as file:
            magic = file.read(4)
        with _table_errors(name):
            if magic == b"PAR1":
                yield parquet_table(path, name)
            elif magic == b"\xd0\xcf\x11\xe0" or (magic == b"PK\x03\x04" and _is_workbook(path)):
                yield from workbook_tables(path, name, self.recognize)
            elif magic == b"PK\x03\x04" or magic.startswith(b"\x1f\x8b"):
                if depth > 1:
                    raise TableError(f"{name} is an archive within archives. Unpack it first.")
                for member_name, member in _members(path, name):
                    with NamedTemporaryFile(dir=self.scratch) as copy:
                        _unpack(member, copy, name, path.stat().st_size)
                        yield from self._tables(Path(copy.name), member_name, depth + 1)
            else:
                encoding = self.encoding or encoding_of(
                    path, name, self.code_page, was_named=self.code_page_was_named
                )
                text = TextFile(path, name, encoding)
                if is_json(text):
                    yield json_table(text)
                else:
                    yield text.table(self.recognize, self.has_header)


def _is_workbook(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        return not _WORKBOOK_MEMBERS.isdisjoint(archive.namelist())


def _members(path: Path, name: str) -> Iterator[tuple[str, IO[bytes] | gzip.GzipFile]]:
    if not zipfile.is_zipfile(path):
        with gzip.open(path) as unzipped:
            yield name, unzipped
        return
    with zipfile.ZipFile(path) as archive:
        for entry in archive.infolist():
            inner = PurePosixPath(entry.filename)
            hidden = entry.is_dir() or inner.name.startswith((".", "~$"))
            if hidden or inner.suffix.lower() not in _TEXT_SUFFIXES | _BINARY_SUFFIXES:
                continue
            if entry.flag_bits & 1:
                raise TableError(f"{name} has a password. Unpack it first.")
            with archive.open(entry) as member:
                yield entry.filename, member


def _unpack(member: IO[bytes] | gzip.GzipFile, copy: IO[bytes], name: str, packed: int) -> None:
    while block := member.read(_SMALL_BYTES):
        copy.write(block)
        if copy.tell() > max(_SMALL_BYTES, packed * MAX_EXPANSION):
            raise TableError(
                f"{name} unpacks to over {MAX_EXPANSION} times its size. "
                "If it is an export, unpack it first."
            )
    copy.flush()


def _with_table_errors(table: Table) -> Table:
    def read(positions: Sequence[int]) -> Iterator[Batch]:
        with _table_errors(table.name):
            yield from table.read(positions)

    return replace(table, read=read)


@contextmanager
def _table_errors(name: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError as cause:
        raise TableError(
            f"{name} is not text in the expected encoding. Save it as UTF-8 CSV, xlsx or "
            "Parquet, or name its encoding, as in --encoding cp1251 or --encoding utf_16_le."
        ) from cause
    except _DAMAGED_FILE_ERRORS as cause:
        if isinstance(cause, OSError) and cause.errno:
            raise  # A system error. Arrow and gzip give no errno for a damaged file.
        raise TableError(
            f"{name} cannot be read ({' '.join(str(cause).split())}). Export it again."
        ) from cause
