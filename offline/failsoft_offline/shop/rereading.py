"""Refuses an export that is read so differently that stored orders would count twice."""

from pathlib import Path

import msgspec

from failsoft_offline.shop.exports import ExportOptions
from failsoft_offline.shop.exports.headers import spelled
from failsoft_offline.shop.merging import database_in, escape_glob
from failsoft_offline.shop.orders import Reading
from failsoft_offline.tabular.errors import TableError
from failsoft_offline.tabular.tables.encoding import WINDOWS

_NEW_LINES = """
    WITH export AS (FROM read_parquet($export)), stored AS (FROM read_parquet($stored)),
        added AS (FROM export ANTI JOIN stored USING (customer, "order", day) WHERE NOT cancelled),
        kept AS (FROM stored ANTI JOIN export USING (customer, "order", day))
    SELECT count(*) FROM added
"""
_SAME_CUSTOMER = "added.customer = kept.customer"
_SAME_ORDER = 'added."order" = kept."order"'
_SAME_TIME = "added.time = kept.time"
_SAME_AMOUNT = "added.amount = kept.amount"
# No two time zones are more than 26 hours apart.
_NEAR_IN_TIME = "abs(epoch(added.time - kept.time)) <= 26 * 3600"
# Two tills without order numbers may each sell the same thing on one day.
_NUMBERED = 'added."order" <> added.time::VARCHAR'
_STILL_SHARED = {
    "--timezone": ([_SAME_CUSTOMER], [_NEAR_IN_TIME]),
    "--date-order": ([_SAME_CUSTOMER], [_SAME_ORDER]),
    "time column": ([_SAME_CUSTOMER], [_SAME_ORDER]),
    "order column": ([_SAME_CUSTOMER, _SAME_TIME], []),
    "customer column": ([], [_SAME_ORDER, _SAME_TIME, _NUMBERED]),
    "--column customer": ([], [_SAME_ORDER, _SAME_TIME]),
}
"""After each change, what two copies of a line still have in common, and what else they must
share, with their amount, where the export is another file and so has new orders too."""
_IN_STORED_PERIOD = (
    "added.{0} BETWEEN (SELECT min({0}) FROM stored) AND (SELECT max({0}) FROM stored)"
)
_DATE_PARTS = "list_sort([year(day) % 100, month(day), day(day)])"
_SWAPPED_DATE = f"{_DATE_PARTS} IN (SELECT {_DATE_PARTS} FROM kept)"
_OVERLAPS = {
    "--date-order": f"{_IN_STORED_PERIOD.format('day')} OR {_SWAPPED_DATE}",
    "time column": _IN_STORED_PERIOD.format("day"),
    "customer column": _IN_STORED_PERIOD.format("time"),
}
"""Without order numbers, nothing links two copies of a line after these changes. So any new line
from the stored period may be a copy, as may one whose date is a stored date in another order."""
_WITHOUT_NUMBERS = f"""
    EXISTS (FROM kept) AND (NOT ({_NUMBERED}) OR EXISTS (FROM kept WHERE "order" = time::VARCHAR))
"""
_KEPT_IS_NUMBERED = 'kept."order" <> kept.time::VARCHAR'
_ACCENTED_IDS = (
    "SELECT DISTINCT customer FROM read_parquet(?) WHERE strlen(customer) > length(customer)"
)
_ACCENTED = """
    SELECT DISTINCT text
    FROM (SELECT unnest([customer, product, country]) AS text FROM read_parquet(?))
    WHERE strlen(text) > length(text)
"""
_ANY_UNNUMBERED = 'FROM read_parquet(?) WHERE "order" = time::VARCHAR LIMIT 1'
_NUMBERED_SINCE = [_SAME_CUSTOMER, _SAME_TIME, _SAME_AMOUNT, 'kept."order" = kept.time::VARCHAR']


def remembered_options(stored: Path, earlier: Reading, scratch: Path) -> ExportOptions:
    """Return the stored options, and infer the encoding that version 1 did not record."""
    options = msgspec.convert(earlier.options, ExportOptions)
    encoding = options.encoding
    if not encoding and earlier.version == 1:
        with database_in(scratch) as database:
            texts = database.execute(_ACCENTED, [escape_glob(stored)]).fetchall()
        letters = "".join(text for (text,) in texts)
        if letters and letters.encode(WINDOWS, "replace").decode(WINDOWS) == letters:
            encoding = WINDOWS
    return msgspec.structs.replace(options, encoding=encoding, last_order=earlier.order_header)


def is_numbering(earlier: Reading, reading: Reading) -> bool:
    """Whether the export may number orders that version 1 stored without their numbers."""
    same_layout = _changes(earlier, reading).keys().isdisjoint({"time column", "customer column"})
    return earlier.version == 1 and bool(reading.order_header) and same_layout


def check_same_spelling(stored: Path, export: Path, before: str | None, now: str | None) -> None:
    """Refuse an encoding that spells stored customers differently from the one that read them."""
    if not now or now == (before := before or WINDOWS):
        return
    with database_in(export.parent) as database:
        old, new = (
            {id for (id,) in database.execute(_ACCENTED_IDS, [escape_glob(path)]).fetchall()}
            for path in (stored, export)
        )
    misread = {id.encode(now, "replace").decode(before, "replace") for id in new - old}
    if split := len({id.casefold() for id in misread} & {id.casefold() for id in old}):
        raise TableError(
            f"With another --encoding than before, {split:,} of the stored customers would count "
            "twice, so nothing was changed. To correct them, ingest a full export with --replace."
        )


def check_counted_once(stored: Path, earlier: Reading, export: Path, reading: Reading) -> None:
    """Refuse clean lines that repeat stored orders under another customer, number or day."""
    files = {"stored": escape_glob(stored), "export": escape_glob(export)}
    changes, is_same_file = _changes(earlier, reading), reading.checksum == earlier.checksum
    suspects = {
        change: shared if is_same_file else [*shared, *also, _SAME_AMOUNT]
        for change, (shared, also) in _STILL_SHARED.items()
        if change in changes
    }
    with database_in(export.parent) as database:
        # The numbers may have come with an earlier file, which held none of the stored orders.
        if reading.order_header and database.execute(_ANY_UNNUMBERED, [files["stored"]]).fetchone():
            suspects.setdefault("order column", _NUMBERED_SINCE)
        if is_numbering(earlier, reading) and "order column" in suspects:
            suspects["order column"] = [*suspects["order column"], _KEPT_IS_NUMBERED]
        for change, shared in suspects.items():
            doubled = f"{_NEW_LINES} SEMI JOIN kept ON {' AND '.join(shared) or 'true'}"
            [(count,)] = database.execute(doubled, files).fetchall()
            if count:
                raise TableError(
                    f"With another {change} than before, {count:,} of the stored lines would "
                    "count twice, so nothing was changed. To correct them, ingest a full export "
                    "with --replace."
                )
        for change, overlaps in _OVERLAPS.items():
            # A file whose dates can be read in only one way has no date order.
            if change in changes and all(changes[change]):
                query = f"{_NEW_LINES} WHERE {_WITHOUT_NUMBERS} AND ({overlaps})"
                [(count,)] = database.execute(query, files).fetchall()
                if count:
                    raise TableError(
                        f"With another {change} than before and no order numbers, {count:,} of "
                        "the file's lines may repeat stored orders, so nothing was changed. "
                        "Ingest a full export with --replace. If these are other orders, as from "
                        "a second till, give the file the earlier headers and date order."
                    )


def _changes(earlier: Reading, reading: Reading) -> dict[str, tuple[str | None, str | None]]:
    """Return the old and the new value of each changed option that identifies a line."""
    before, now = _identifying(earlier), _identifying(reading)
    return {name: (before[name], now[name]) for name in now if before[name] != now[name]}


def _identifying(reading: Reading) -> dict[str, str | None]:
    options = msgspec.convert(reading.options, ExportOptions)
    return {
        "--timezone": options.zone.key,
        "--date-order": options.date_order,
        "time column": spelled(options.last_used.get("time", "")),
        "order column": spelled(reading.order_header),
        "customer column": spelled(options.last_used.get("customer", "")),
        "--column customer": options.columns.get("customer"),
    }
