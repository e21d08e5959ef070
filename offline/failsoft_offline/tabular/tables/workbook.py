"""Spreadsheets: one table for each visible sheet."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from failsoft_offline.tabular.tables.table import (
    HEAD_ROWS,
    Batch,
    Recognizer,
    Table,
    batches_of,
    find_header,
    with_exponent,
)

_EXACT_DIGITS = 1e15


def workbook_tables(path: Path, name: str, recognize: Recognizer) -> Iterator[Table]:
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
        for sheet in workbook.sheets_metadata:
            if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible:
                cells = workbook.get_sheet_by_name(sheet.name, load_merged_cells=False)
                yield _table(cells, f"{name}, sheet {sheet.name!r}", recognize)


def _table(sheet: CalamineSheet, name: str, recognize: Recognizer) -> Table:
    if sheet.end is None:
        return Table(name, [], [], lambda _: iter(()))
    last_row = sheet.end[0] + 1
    head = [[_text(cell) for cell in row] for row in islice(sheet.iter_rows(), HEAD_ROWS)]
    top = find_header(head, recognize)

    def read(positions: Sequence[int]) -> Iterator[Batch]:
        rows = islice(sheet.iter_rows(), top + 1, None)
        return batches_of(([_text(row[at]) for at in positions] for row in rows), top + 2, last_row)

    return Table(name, head[top], head[top + 1 :], read)


def _text(cell: object) -> str:
    if not isinstance(cell, float):
        return str(cell)
    if cell.is_integer():
        return str(int(cell)) if abs(cell) < _EXACT_DIGITS else f"{cell:.15e}"
    return with_exponent(repr(cell))
