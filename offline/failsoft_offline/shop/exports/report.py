"""How an export was read, for the user to check."""

from datetime import datetime
from typing import Literal

import msgspec

from failsoft_offline.shop.exports.options import ExportOptions

Treatment = Literal["purchase", "return", "left out"]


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
    """Lines written, cancelled ones apart. 0 for a night without orders."""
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
    """The time zone, and each spelling that made a difference to this file."""
    to_remember: ExportOptions
    """What to pass to `ExportOptions.remembering` for the shop's next file."""
