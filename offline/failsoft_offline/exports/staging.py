"""Copying the columns that matter out of an export, as tidy text that DuckDB can query.

This leaves the view `cells`: `line`, which holds the part and the row, and a column for each
role. A time is split into its `hour` and the `minutes` past it, because even a large export has
few distinct hours, and each is then parsed only once.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np
import pyarrow as pa

from failsoft_offline.exports.columns import ColumnChooser, Columns
from failsoft_offline.exports.errors import ExportError
from failsoft_offline.exports.headers import ROLES
from failsoft_offline.exports.tables import Batch, Table

Progress = Callable[[str, float | None], AbstractContextManager[Callable[[float], None]]]

ROW_BITS = 32
UTC_MARK = "|"
"""Ends each `hour` of a column whose header says that it is in UTC."""
BLANKS = ("", "-", "null", "none", "nan", "nat", "n/a", "#n/a", "<na>", "\\n")

_SQL_BLANKS = ", ".join(f"'{blank}'" for blank in BLANKS)
_MACROS = rf"""
    CREATE MACRO unwrapped(cell) AS regexp_replace(regexp_replace(
        regexp_replace(nfc_normalize(cell), '^[\s\pZ\pC]+|[\s\pZ\pC]+$', '', 'g'),
        '^="(.*)"$|^''(\d+)$', '\1\2'), '^(\d+)\.0+$|^(\d+\.\d+)e0$', '\1\2');
    CREATE MACRO unless_blank(cell) AS
        CASE WHEN strlen(cell) > 4 OR lower(cell) NOT IN ({_SQL_BLANKS}) THEN cell END;
    CREATE MACRO tidy(cell) AS unless_blank(
        CASE WHEN regexp_matches(cell, '[^ -~]|^[ ='']| $|[.e]0+$') THEN unwrapped(cell)
        ELSE cell END);
    CREATE MACRO is_total(cell) AS
        regexp_matches(cell, '(?i)^(grand |sub ?)?(totals?|sum|summe|gesamt)\b');
"""

_CELLS = """
    WITH tidied AS (
        SELECT line, tidy(customer) AS customer, tidy("order") AS "order",
            coalesce(tidy(product), tidy("product name")) AS product,
            CASE WHEN tidy(clock) IS NULL THEN tidy(time)
                ELSE replace(tidy(time), ' 00:00:00', '') || ' ' || tidy(clock) END AS time,
            tidy(status) AS status, tidy(payment) AS payment, tidy(cancelled) AS cancelled,
            tidy(country) AS country, upper(tidy(currency)) AS currency,
            nullif(trim(COLUMNS(['quantity', 'price', 'amount', 'refund'])), '')
        FROM batch
    ), split AS (
        SELECT *, strpos(time, ':') AS colon,
            ltrim(substr(time, colon), ':.0123456789') AS suffix,
            substr(time, colon, length(time) - length(suffix) - colon + 1) AS past,
            colon > 3 AND substr(time, colon - 3, 1) NOT IN ('+', '-')
                AND try_cast('00' || past AS TIME) IS NOT NULL AS splits
        FROM tidied
    )
    SELECT * EXCLUDE (time, colon, suffix, past, splits)
        REPLACE (CASE WHEN lower(customer) <> 'guest' THEN customer END AS customer),
        CASE WHEN splits THEN left(time, colon) || '00' || suffix ELSE time END || $mark AS hour,
        CASE WHEN splits THEN past END AS minutes
    FROM split
    WHERE CASE WHEN splits THEN true
        WHEN time IS NOT NULL THEN time <> $header AND NOT is_total(time)
        ELSE coalesce(customer, "order", product, quantity, price, amount) IS NOT NULL
            AND (is_total(customer) OR is_total("order") OR is_total(product)) IS NOT true END
"""


class Part(NamedTuple):
    name: str
    columns: Columns


@dataclass
class Staged:
    parts: list[Part] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)

    def has(self, *roles: str) -> bool:
        return any(role in part.columns.headers for part in self.parts for role in roles)

    def part_of(self, line: int) -> Part:
        return self.parts[line >> ROW_BITS]

    def place(self, line: int) -> str:
        return f"{self.part_of(line).name}, row {line % 2**ROW_BITS}"


def stage(
    db: duckdb.DuckDBPyConnection,
    tables: Iterable[Table],
    chooser: ColumnChooser,
    scratch: Path,
    progress: Progress,
) -> Staged:
    db.execute(_MACROS)
    staged = Staged()
    others: list[Table] = []
    for table in tables:
        if chooser.holds_orders(table):
            columns = chooser.choose(table)
            with progress(f"Reading {table.name}", 1) as advance:
                _copy(db, table, len(staged.parts), columns, scratch, advance)
            staged.parts.append(Part(table.name, columns))
        else:
            others.append(table)
    if not staged.parts:
        if others := [table for table in others if any(table.headers)]:
            chooser.choose(max(others, key=lambda table: chooser.recognize(table.headers)))
        raise ExportError("The file is empty. Export the orders again, as CSV, xlsx or Parquet.")
    staged.skipped = [table.name for table in others if any(table.headers)]
    db.read_parquet(sorted(map(str, scratch.glob("cells-*.parquet")))).create_view("cells")
    return staged


def _copy(
    db: duckdb.DuckDBPyConnection,
    table: Table,
    part: int,
    columns: Columns,
    scratch: Path,
    advance: Callable[[float], None],
) -> None:
    positions = sorted(set(columns.positions.values()))
    absent = {*ROLES, "clock", "product name"} - columns.positions.keys()
    blanks = "".join(f', NULL::VARCHAR AS "{role}"' for role in absent)
    query = _CELLS.replace("FROM batch", f"FROM (SELECT *{blanks} FROM batch)")
    values = {"header": columns.headers["time"], "mark": UTC_MARK * columns.times_are_utc}

    def write(batch: Batch) -> None:
        first = (part << ROW_BITS) + batch.first_row
        cells = {role: batch.columns[positions.index(at)] for role, at in columns.positions.items()}
        lines = np.arange(first, first + len(batch.columns[0]))
        db.register("batch", pa.table({"line": lines, **cells}))
        target = str(scratch / f"cells-{first:016}.parquet")
        db.execute(f"COPY ({query}) TO $target", {**values, "target": target})

    # One batch is tidied and written while the next is read. An empty one gives the schema.
    with ThreadPoolExecutor(1) as writer:
        empty = Batch(0, [pa.array([], pa.string())] * len(positions), 0)
        writing: Future[None] = writer.submit(write, empty)
        done = 0.0
        for batch in table.read(positions):
            writing.result()
            writing = writer.submit(write, batch)
            advance(batch.done - done)
            done = batch.done
        writing.result()
