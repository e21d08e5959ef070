"""What a user can say about an export, and what a workspace remembers of the last one."""

from typing import Literal, Self
from zoneinfo import ZoneInfo, available_timezones

import msgspec

from failsoft.errors import SettingsError
from failsoft_offline.tabular.options import DateOrder, DecimalMark

Amounts = Literal["line", "order"]
StatusChoice = Literal["purchase", "ignore", "refund"]
CustomerChoice = Literal["guest", "real"]


class ExportOptions(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A value set here is final. A `remembered` one applies unless the file contradicts it."""

    columns: dict[str, str] = {}
    """A header for each role. An empty one leaves its role unused."""
    timezone: str | None = None
    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    amounts: Amounts | None = None
    """Whether the amount column holds each line's amount or its order's total."""
    encoding: str | None = None
    encoding_was_named: bool = False
    """Whether a remembered encoding came from `--encoding`, and not from a guess."""
    statuses: dict[str, StatusChoice] | None = None
    """What each status means. `*` stands for every unknown one."""
    customers: dict[str, CustomerChoice] = {}
    """Whether an id is a placeholder for guests. `*` can only be real."""
    email_ids: bool | None = None
    currency: str | None = None
    """That of the lines so far, as the export spelled it."""
    last_used: dict[str, str] = {}
    """The customer's and the time's headers, which keep ids of one kind and mark the layout."""
    last_order: str = ""
    """The header of the last file's order numbers."""
    remembered: ExportOptions | None = None
    """The `to_remember` of the last report."""

    def remembering(self, earlier: ExportOptions | None, *, replacing: bool = False) -> Self:
        """Attach the earlier options. `replacing` drops their currency, with the earlier lines."""
        if earlier and replacing:
            earlier = msgspec.structs.replace(earlier, currency=None)
        return msgspec.structs.replace(self, remembered=earlier)

    @property
    def earlier(self) -> ExportOptions:
        return self.remembered or ExportOptions()

    @property
    def customer_choices(self) -> dict[str, CustomerChoice]:
        """Those given now and earlier, by the id in lower case."""
        return self.earlier.customers | {id.lower(): each for id, each in self.customers.items()}

    @property
    def zone(self) -> ZoneInfo:
        name = self.timezone or self.earlier.timezone or "UTC"
        try:
            return ZoneInfo(name)
        except KeyError, ValueError, OSError:
            for known in available_timezones():
                if known.casefold() == name.casefold():
                    return ZoneInfo(known)
        raise SettingsError(
            f"{name!r} is not a time zone. Give --timezone a name such as Europe/London or UTC."
        )
