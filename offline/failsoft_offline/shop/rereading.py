"""Refusing an export whose new options would make stored orders look new, and so count twice."""

from pathlib import Path

import msgspec

from failsoft_offline.exports import ExportError, ExportOptions
from failsoft_offline.shop.merging import database_in, literally
from failsoft_offline.shop.orders import Reading

_NEW_LINES = """
    WITH export AS (FROM read_parquet($export)), stored AS (FROM read_parquet($stored)),
        added AS (FROM export ANTI JOIN stored USING (customer, "order", day) WHERE NOT cancelled),
        kept AS (FROM stored ANTI JOIN export USING (customer, "order", day))
    SELECT count(*) FROM added
"""
# No two time zones are more than 26 hours apart.
_SHIFTED_LINES = f"""{_NEW_LINES}
    SEMI JOIN kept ON added.customer = kept.customer AND added.amount = kept.amount
        AND abs(epoch(added.time - kept.time)) <= 26 * 3600
"""


def check_counted_once(stored: Path, earlier: Reading, export: Path, reading: Reading) -> None:
    """`export` holds the clean lines. An order is known by its customer, number and day."""
    before, now = _identifying(earlier), _identifying(reading)
    changed = [flag for flag in now if now[flag] != before[flag]]
    if changed and reading.checksum == earlier.checksum:
        doubled = _NEW_LINES
    elif "--timezone" in changed:
        doubled = _SHIFTED_LINES
    else:
        return
    files = {"stored": literally(stored), "export": literally(export)}
    with database_in(export.parent) as database:
        [(count,)] = database.execute(doubled, files).fetchall()
    if count:
        raise ExportError(
            f"With another {' and '.join(changed)} than before, {count:,} of the stored lines "
            "would count twice, so nothing was changed. To correct them, ingest a full export "
            "with --replace."
        )


def _identifying(reading: Reading) -> dict[str, str | None]:
    options = msgspec.convert(reading.options, ExportOptions)
    columns = {
        f"--column {role}": options.columns.get(role) for role in ("customer", "time", "order")
    }
    return {"--timezone": options.zone.key, "--date-order": options.date_order, **columns}
