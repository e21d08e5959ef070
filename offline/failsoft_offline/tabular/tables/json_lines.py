"""JSON Lines: one object on each line. A nested field is named like `customer.email`."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import islice

from failsoft_offline.tabular.errors import TableError
from failsoft_offline.tabular.tables.table import HEAD_ROWS, Batch, Table, batches_of, with_exponent
from failsoft_offline.tabular.tables.text import TextFile

_START = re.compile(r'\s*(\[\s*)?\{\s*"')


def is_json(text: TextFile) -> bool:
    with text.open() as file:
        return bool(_START.match(file.read(1000)))


def json_table(text: TextFile) -> Table:
    names: dict[str, None] = {}
    last_row = 0
    for record in _records(text):  # A field may first appear on any line.
        names |= dict.fromkeys(record)
        last_row += 1
    headers = list(names)

    def rows(wanted: list[str]) -> Iterator[list[str]]:
        return ([record.get(name, "") for name in wanted] for record in _records(text))

    def read(positions: Sequence[int]) -> Iterator[Batch]:
        return batches_of(rows([headers[at] for at in positions]), 1, last_row)

    return Table(text.name, headers, list(islice(rows(headers), HEAD_ROWS)), read, text.encoding)


def _records(text: TextFile) -> Iterator[dict[str, str]]:
    decoder = json.JSONDecoder(parse_int=str, parse_float=with_exponent)
    with text.open() as file:
        for number, line in enumerate(file, 1):
            try:
                record = decoder.decode(line.strip() or "{}")
            except ValueError, RecursionError:
                record = None
            if not isinstance(record, dict):
                raise TableError(
                    f"{text.name}, row {number} is not one whole JSON object. Save the file as "
                    "JSON Lines, with one object on each line, or as CSV."
                )
            yield dict(_cells(record))


def _cells(record: dict[str, object], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _cells(value, f"{prefix}{name}.")
        elif value is not None and not isinstance(value, list):
            yield prefix + name, str(value)
