"""Copying the columns that matter out of an export, as normalized text that DuckDB can query.

This leaves the view `cells`: `line`, which holds the part and the row, and a column for each
role. A time is split into its `hour` and the `minutes` past it.
"""

from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from failsoft_offline.jobs.progress import progress
from failsoft_offline.shop.exports.columns import EXTRA_ROLES, ColumnChooser, Columns
from failsoft_offline.shop.exports.currencies import in_header
from failsoft_offline.shop.exports.headers import ROLES
from failsoft_offline.shop.exports.platforms import UNCONVERTED_ROLES
from failsoft_offline.tabular.cells import hours_and_minutes, normalized, trimmed, with_clock
from failsoft_offline.tabular.errors import TableError
from failsoft_offline.tabular.tables import Batch, Table

ROW_BITS = 32
UTC_MARK = "|"
"""Ends each time in a column whose header says that it is in UTC."""
NUMBER_ROLES = ("quantity", "price", "amount", "charged", "refund")
TOTAL_LABEL = r"'(?i)^(grand |sub ?)?(totals?|sum|summe|gesamt)\b'"

_CELLS = f"""
    SELECT * EXCLUDE (time, clock, "product name") REPLACE (
        CASE
            WHEN list_contains($guests, lower(customer)) THEN NULL
            WHEN minutes IS NOT NULL THEN customer
            -- A row of totals, or a note under the table, is nobody's order.
            WHEN regexp_matches(time, {TOTAL_LABEL}) THEN NULL
            WHEN time IS NOT NULL THEN customer
            WHEN regexp_matches(customer, {TOTAL_LABEL}) THEN NULL
            WHEN regexp_matches("order", {TOTAL_LABEL}) THEN NULL
            WHEN coalesce("order", product, quantity, price, amount) IS NOT NULL THEN customer
        END AS customer,
        hour || $mark AS hour,
        CASE WHEN regexp_matches(refunded, '[1-9]') THEN refunded || $refund_mark END AS refunded,
        coalesce(currency, $currency) AS currency,
        coalesce(product, "product name") AS product)
    FROM batch
    WHERE coalesce(time, customer, "order", product, quantity, price, amount) IS NOT NULL
        AND time IS DISTINCT FROM $header  -- Files that were joined end to end.
"""
_ZERO_IS_A_CUSTOMER = """
    bool_or(customer = '1')
    AND max(lines) FILTER (customer = '0') <= 2 * max(lines) FILTER (customer <> '0')
"""


class Part(NamedTuple):
    name: str
    columns: Columns
    encoding: str | None


@dataclass
class Staged:
    """An export that is being read: the database that has its views, and what is known so far."""

    db: duckdb.DuckDBPyConnection
    scratch: Path
    parts: list[Part] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    assumed_sales: list[str] = field(default_factory=list)

    def rows(self, query: str, parameters: object = None) -> list[tuple[Any, ...]]:
        return self.db.execute(query, parameters).fetchall()

    def has(self, *roles: str) -> bool:
        return any(role in part.columns.headers for part in self.parts for role in roles)

    def part_of(self, line: int) -> Part:
        return self.parts[line >> ROW_BITS]

    def place(self, line: int) -> str:
        return f"{self.part_of(line).name}, row {line % 2**ROW_BITS}"


def stage(
    staged: Staged, tables: Iterable[Table], chooser: ColumnChooser, guests: list[str]
) -> None:
    """Create the view `cells`. `guests` are the placeholder ids, in lower case."""
    others: list[Table] = []
    for table in tables:
        if chooser.holds_orders(table):
            columns = chooser.choose(table)
            if staged.parts and not columns.are_like(staged.parts[0].columns):
                raise TableError(
                    f"{table.name} has other columns than {staged.parts[0].name}, and may be a "
                    "summary of it. Save each part that holds orders as a file of its own."
                )
            _copy(staged, table, columns, guests)
            staged.parts.append(Part(table.name, columns, table.encoding))
        elif any(table.headers):
            others.append(table)
    if not staged.parts:
        if others:
            chooser.choose(max(others, key=lambda table: chooser.recognize(table.headers)))
        raise TableError("The file is empty. Export the orders again, as CSV, xlsx or Parquet.")
    staged.skipped = [table.name for table in others]
    cells = staged.db.read_parquet(sorted(map(str, staged.scratch.glob("cells-*.parquet"))))
    _without_guest_zero(cells).create_view("cells")
    for part in staged.parts:
        part.columns.later_rows.check_orders(staged.db, staged.scratch)


def _without_guest_zero(cells: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    """Shop systems give all guests the id 0, and anonymized files count customers from it."""
    if not cells.filter("customer = '0'").limit(1).fetchall():
        return cells
    by_customer = cells.aggregate("customer, count(*) AS lines", "customer")
    if by_customer.aggregate(_ZERO_IS_A_CUSTOMER).fetchall() == [(True,)]:
        return cells
    return cells.project("* REPLACE (nullif(customer, '0') AS customer)")


def _copy(staged: Staged, table: Table, columns: Columns, guests: list[str]) -> None:
    positions = sorted({*columns.positions.values(), *columns.later_rows.positions})
    values = {
        "guests": ["guest", *guests],
        "header": columns.headers["time"],
        "mark": UTC_MARK if columns.is_utc("time") else "",
        "refund_mark": UTC_MARK if columns.is_utc("refunded") else "",
        "currency": in_header(columns.headers.get("amount") or columns.headers["price"]),
    }

    def write(batch: Batch) -> None:
        first = (len(staged.parts) << ROW_BITS) + batch.first_row
        by_position = dict(zip(positions, batch.columns, strict=True))
        columns.later_rows.check_batch(by_position, first, staged.scratch)
        cells = {role: by_position[at] for role, at in columns.positions.items()}
        staged.db.register("batch", _normalized_table(cells, first))
        target = str(staged.scratch / f"cells-{first:016}.parquet")
        staged.db.execute(f"COPY ({_CELLS}) TO $target", {**values, "target": target})

    # One batch is normalized and written while the next is read. An empty one gives the schema.
    with progress(f"Reading {table.name}", 1) as advance, ThreadPoolExecutor(1) as writer:
        empty = Batch(0, [pa.array([], pa.string())] * len(positions), 0)
        writing: Future[None] = writer.submit(write, empty)
        done = 0.0
        for batch in table.read(positions):
            writing.result()
            writing = writer.submit(write, batch)
            advance(batch.done - done)
            done = batch.done
        writing.result()


def _normalized_table(cells: dict[str, pa.Array], first_line: int) -> pa.Table:
    rows = len(cells["time"])
    table = dict.fromkeys([*ROLES, *EXTRA_ROLES], pa.nulls(rows, pa.string()))
    for role, column in cells.items():
        is_number = role.removeprefix("unconverted ") in NUMBER_ROLES
        table[role] = trimmed(column) if is_number else normalized(column)
    is_unconverted = pc.is_null(table["amount"])
    for unconverted in UNCONVERTED_ROLES:
        role, column = unconverted.removeprefix("unconverted "), table.pop(unconverted)
        if unconverted in cells:
            table[role] = pc.if_else(is_unconverted, column, table[role])
    if "clock" in cells:
        table["time"] = with_clock(table["time"], table["clock"])
    table["hour"], table["minutes"] = hours_and_minutes(table["time"])
    return pa.table({"line": np.arange(first_line, first_line + rows), **table})
