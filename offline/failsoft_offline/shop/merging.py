"""Adds an export's lines to the stored ones. DuckDB sorts them, on disk if necessary."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from failsoft.errors import WorkspaceError
from failsoft_offline.jobs.progress import progress
from failsoft_offline.shop.orders import COLUMNS

GROUP_LINES = 500_000
_MEMORY = "2GB"

_COLUMNS = ", ".join(f'"{name}"' for name in COLUMNS.names)
_STORED = f"UNION ALL SELECT {_COLUMNS}, -1, file_row_number FROM {{}}"
# A line without an order number has its time in that place.
_NOT_NUMBERED_SINCE = """(
    SELECT stored.*, stored.file_row_number FROM read_parquet($stored) stored
    ANTI JOIN read_parquet($export) export
    ON stored.customer = export.customer AND stored."order" = export.time::VARCHAR
    AND export."order" <> export.time::VARCHAR
    AND (export.cancelled OR NOT export.is_return OR stored.is_return)
)"""

# Of an order's copies, the last part's purchases count, and the last part's returns.
# A cancellation stands for a copy that has neither.
_MERGE = f"""
WITH last_copy AS (
    SELECT customer, "order", day,
        max(part) FILTER (cancelled OR NOT is_return) AS of_purchases,
        max(part) FILTER (cancelled OR is_return) AS of_returns
    FROM read_parquet($export) WHERE part >= $replacing GROUP BY ALL
), every_copy AS (
    SELECT {_COLUMNS}, part, file_row_number AS position
    FROM read_parquet($export) WHERE NOT cancelled
    {{stored}}
)
SELECT {_COLUMNS} FROM every_copy LEFT JOIN last_copy USING (customer, "order", day)
WHERE part >= coalesce(if(is_return, of_returns, of_purchases), part)
ORDER BY customer, time, "order", is_return, position
"""


def merged(
    stored: Path | None, export: Path, scratch: Path, *, numbering: bool = False
) -> Iterator[pa.Table]:
    """Yield the stored and the new lines without duplicates, sorted by customer and time.

    With `numbering`, an order also replaces its customer's unnumbered lines of the same time.
    """
    kept = _STORED.format(_NOT_NUMBERED_SINCE if numbering else "read_parquet($stored)")
    sources = [path for path in (stored, export) if path]
    # With nothing stored, the first part has no copies to replace.
    parameters = {"export": escape_glob(export), "replacing": 0 if stored else 1}
    if stored:
        parameters["stored"] = escape_glob(stored)
    total = sum(pq.read_metadata(path).num_rows for path in sources)
    with database_in(scratch) as database, progress("Sorting", total) as advance:
        query = database.sql(_MERGE.format(stored=kept if stored else ""), params=parameters)
        for batch in query.to_arrow_reader(GROUP_LINES):
            yield pa.Table.from_batches([batch])
            advance(len(batch))


@contextmanager
def database_in(scratch: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    config: dict[str, Any] = {"memory_limit": _MEMORY, "temp_directory": str(scratch / "sorting")}
    try:
        with duckdb.connect(config=config) as database:
            database.sql("SET enable_progress_bar = false")
            yield database
    except (duckdb.Error, pa.ArrowException) as cause:
        raise WorkspaceError(
            f"The order lines could not be sorted: {cause}. Nothing was changed. Check that "
            f"{scratch.parent} has free space, and that there is 3 GB of memory to use."
        ) from cause


def escape_glob(path: Path) -> str:
    """Escape a path, which DuckDB would read as a glob pattern."""
    return "".join(f"[{char}]" if char in "*?[" else char for char in str(path.absolute()))
