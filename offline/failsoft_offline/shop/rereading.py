"""Refusing an export that is read so differently that stored orders would count twice."""

from pathlib import Path

import msgspec

from failsoft_offline.exports import ExportError, ExportOptions
from failsoft_offline.exports.headers import spelled
from failsoft_offline.shop.merging import database_in, literally
from failsoft_offline.shop.orders import Reading

_NEW_LINES = """
    WITH export AS (FROM read_parquet($export)), stored AS (FROM read_parquet($stored)),
        added AS (FROM export ANTI JOIN stored USING (customer, "order", day) WHERE NOT cancelled),
        kept AS (FROM stored ANTI JOIN export USING (customer, "order", day))
    SELECT count(*) FROM added
"""
_SAME_CUSTOMER = "added.customer = kept.customer"
_SAME_ORDER = 'added."order" = kept."order"'
_SAME_TIME = "added.time = kept.time"
_STILL_SHARED = {
    # No two time zones are more than 26 hours apart.
    "--timezone": f"{_SAME_CUSTOMER} AND abs(epoch(added.time - kept.time)) <= 26 * 3600",
    "--date-order": f"{_SAME_CUSTOMER} AND {_SAME_ORDER}",
    "time column": f"{_SAME_CUSTOMER} AND {_SAME_ORDER}",
    "order column": f"{_SAME_CUSTOMER} AND {_SAME_TIME}",
    "--column customer": f"{_SAME_ORDER} AND {_SAME_TIME}",
}
"""After each change, what two copies of a line still have in common besides their amount."""


def check_counted_once(stored: Path, earlier: Reading, export: Path, reading: Reading) -> None:
    """`export` holds the clean lines. An order is known by its customer, number and day."""
    before, now = _identifying(earlier), _identifying(reading)
    files = {"stored": literally(stored), "export": literally(export)}
    for change in (name for name in now if now[name] != before[name]):
        doubled = _NEW_LINES
        if reading.checksum != earlier.checksum:  # Another file has new orders too.
            doubled += f"SEMI JOIN kept ON added.amount = kept.amount AND {_STILL_SHARED[change]}"
        with database_in(export.parent) as database:
            [(count,)] = database.execute(doubled, files).fetchall()
        if count:
            raise ExportError(
                f"With another {change} than before, {count:,} of the stored lines would count "
                "twice, so nothing was changed. To correct them, ingest a full export with "
                "--replace."
            )


def _identifying(reading: Reading) -> dict[str, str | None]:
    options = msgspec.convert(reading.options, ExportOptions)
    return {
        "--timezone": options.zone.key,
        "--date-order": options.date_order,
        "time column": spelled(options.last_used.get("time", "")),
        "order column": spelled(reading.order_header),
        # Not by header: two tills without order numbers may each sell the same thing on one day.
        "--column customer": options.columns.get("customer"),
    }
