"""How an export was read, for the user to check."""

from datetime import UTC, datetime

import msgspec

from failsoft_offline.shop.exports.options import ExportOptions
from failsoft_offline.shop.exports.staging import Staged
from failsoft_offline.shop.exports.statuses import Treatment
from failsoft_offline.tabular.tables.encoding import WINDOWS


class StatusCount(msgspec.Struct, frozen=True):
    status: str
    lines: int
    treatment: Treatment


class ExportReport(msgspec.Struct, frozen=True, kw_only=True):
    parts: list[str]
    """The sheets or zip members that were read. A line's `part` is an index into this."""
    skipped_parts: list[str]
    """Those that hold no orders."""
    columns: dict[str, str]
    """The header that was used for each role."""
    lines: int
    """Lines written, cancelled ones apart. 0 for a file without orders."""
    returns: int
    customers: int
    first: datetime | None
    """The time of the earliest of `lines`, in the shop's time zone."""
    last: datetime | None
    statuses: list[StatusCount]
    assumed_sales: list[str]
    """Unknown statuses that count from now on, because every line of a first file had them."""
    without_customer: int
    cancelled: int
    email_ids: bool
    """Whether ids are e-mail addresses. If so, all of them are case-folded."""
    settled: ExportOptions
    """The time zone, and each format that made a difference to this file."""
    to_remember: ExportOptions
    """What to pass to `ExportOptions.remembering` for the shop's next file."""


def summarize(staged: Staged, settled: ExportOptions) -> ExportReport:
    """Build the report from the views `cells`, `lines` and `clean`."""
    [(lines, returns, customers, first, last)] = staged.rows("""
        SELECT count(*), count(*) FILTER (is_return), count(DISTINCT customer), min(time), max(time)
        FROM clean WHERE NOT cancelled
    """)
    [(without_customer,)] = staged.rows(
        "SELECT (SELECT count(*) FROM cells) - (SELECT count(*) FROM lines)"
    )
    statuses = [
        StatusCount(*row)
        for row in staged.rows("""
            SELECT min(status), count(*), treatment FROM lines WHERE status IS NOT NULL
            GROUP BY lower(status), treatment ORDER BY 2 DESC, 1
        """)
    ]
    columns = {role: name for part in staged.parts for role, name in part.columns.headers.items()}
    columns.pop("buyer", None)  # It is only used for a check.
    return ExportReport(
        parts=[part.name for part in staged.parts],
        skipped_parts=staged.skipped,
        columns=columns,
        lines=lines,
        returns=returns,
        customers=customers,
        first=first and first.replace(tzinfo=UTC).astimezone(settled.zone),
        last=last and last.replace(tzinfo=UTC).astimezone(settled.zone),
        statuses=statuses,
        assumed_sales=staged.assumed_sales,
        without_customer=without_customer,
        cancelled=sum(each.lines for each in statuses if each.treatment == "left out"),
        email_ids=bool(settled.email_ids),
        settled=msgspec.structs.replace(
            settled, encoding=staged.parts[0].encoding, remembered=None
        ),
        to_remember=_to_remember(settled, staged),
    )


def _to_remember(settled: ExportOptions, staged: Staged) -> ExportOptions:
    earlier = settled.earlier
    headers = staged.parts[0].columns.headers
    is_windows = any(part.encoding == WINDOWS for part in staged.parts)
    return msgspec.structs.replace(
        settled,
        columns=earlier.columns | settled.columns,
        last_used={role: headers[role] for role in ("customer", "time")},
        date_order=settled.date_order or earlier.date_order,
        decimal=settled.decimal or earlier.decimal,
        amounts=settled.amounts or earlier.amounts,
        currency=settled.currency or earlier.currency,
        encoding=settled.encoding or earlier.encoding or (WINDOWS if is_windows else None),
        encoding_was_named=bool(settled.encoding) or earlier.encoding_was_named,
        customers=settled.customer_choices,
        last_order=headers.get("order", ""),
        remembered=None,
    )
