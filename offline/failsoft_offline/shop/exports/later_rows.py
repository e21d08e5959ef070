"""Applying the checks of `unknown_columns` to all the rows of a table, as it is read."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from failsoft_offline.shop.exports.statuses import REVERSAL_STEM, is_reversal
from failsoft_offline.shop.exports.unknown_columns import (
    IDENTIFIER,
    refuse_unknown_status,
    unknown_order_error,
)
from failsoft_offline.tabular.tables import Table

_MOST_STATUS_CODES = 20
# Order numbers may start again, so only the lines before the first reused one are judged.
_ACTS_LIKE_ORDER = """
    WITH numbered AS (
        SELECT line, number, hour IS NULL AS is_undated,
            if(customer IS NULL OR hour IS NULL, NULL, hash(customer, hour, minutes)) AS moment
        FROM cells JOIN possible_orders USING (line)
    ), firsts AS (
        SELECT number, arg_min(moment, line) AS first FROM numbered GROUP BY number
    ), reused AS (
        SELECT min(line) AS line FROM numbered JOIN firsts USING (number) WHERE moment <> first
    ), orders AS (
        SELECT any_value(moment) AS moment, bool_or(is_undated) AS continues, count(*) AS lines
        FROM numbered WHERE coalesce(line < (FROM reused), true) GROUP BY number
    )
    SELECT bool_or(continues)
        OR (count(DISTINCT moment) < count(*) AND (max(lines) > 1 OR $is_first_file))
    FROM orders WHERE moment IS NOT NULL
"""


@dataclass(frozen=True)
class LaterRows:
    """The unrecognized columns of one table that may still turn out to be a status or an order."""

    table: Table
    chosen: dict[str, int]
    status_role: str | None
    """The role to ask about, or None if the statuses are settled."""
    order_positions: list[int]
    is_first_file: bool

    @property
    def positions(self) -> set[int]:
        """The columns that `check_batch` needs beside the chosen ones."""
        return {*self._status_positions(), *self.order_positions} - self.table.binary

    def check_batch(self, columns: Mapping[int, pa.Array], first_line: int, scratch: Path) -> None:
        """Stop at a status in these columns, by position, and save what `check_orders` needs."""
        for at in sorted(columns.keys() & self._status_positions()):
            self._check_status(columns, at)
        for at in columns.keys() & self.order_positions:
            numbers = pc.utf8_trim_whitespace(columns[at])
            lines = np.arange(first_line, first_line + len(numbers))
            pattern = IDENTIFIER.pattern.replace(r"\w", r"\pL\pN_")  # Arrow's \w is only ASCII.
            saved = pa.table({"line": lines, "number": numbers}).filter(
                pc.match_substring_regex(numbers, f"^{pattern}$")
            )
            pq.write_table(saved, scratch / f"{self._prefix(at)}-{first_line}.parquet")

    def check_orders(self, db: duckdb.DuckDBPyConnection, scratch: Path) -> None:
        """Stop if a column acts like order numbers. Needs the view `cells` and every batch."""
        for at in self.order_positions:
            if files := sorted(map(str, scratch.glob(f"{self._prefix(at)}-*.parquet"))):
                db.read_parquet(files).create_view("possible_orders")
                found = db.execute(_ACTS_LIKE_ORDER, {"is_first_file": self.is_first_file})
                if found.fetchall() == [(True,)]:
                    raise unknown_order_error(self.table, at)

    def _prefix(self, at: int) -> str:
        return f"numbers-{id(self)}-{at}"

    def _status_positions(self) -> list[int]:
        """Leave out columns of dates, ids and amounts, which would slow the reading most."""
        if not self.status_role:
            return []
        last = max(at for at, header in enumerate(self.table.headers) if header.strip())
        return [
            at
            for at in range(last + 1)
            if at not in self.chosen.values()
            and sum(any(map(str.isdigit, cell)) for cell in {*self.table.first_cells(at)})
            <= _MOST_STATUS_CODES
        ]

    def _check_status(self, columns: Mapping[int, pa.Array], at: int) -> None:
        values = columns[at].unique()
        likely = values.filter(pc.match_substring_regex(values, REVERSAL_STEM, ignore_case=True))
        reversals = [value for value in likely.to_pylist() if is_reversal(value)]
        if not reversals or not self.status_role:
            return
        found = pc.is_in(columns[at], pa.array(reversals))
        blank = [""] * pc.sum(found).as_py()
        needed = {at, *self.chosen.values()}
        cells = [
            columns[each].filter(found).fill_null("").to_pylist() if each in needed else blank
            for each in range(max(needed) + 1)
        ]
        refuse_unknown_status(self.table, self.chosen, self.status_role, zip(*cells, strict=True))
