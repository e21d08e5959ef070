"""The options that say how to read an order export."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from failsoft.errors import SettingsError

if TYPE_CHECKING:
    from failsoft_offline.shop.exports import ExportOptions
    from failsoft_offline.shop.exports.options import CustomerChoice

_option = partial(Option, rich_help_panel="Reading the export (remembered for the next one)")

Columns = Annotated[
    list[str] | None,
    _option(
        "--column",
        metavar="ROLE=NAME",
        help="The header of a column that is not recognized. Roles: customer, time, order, "
        "product, quantity, price, amount, status, payment, cancelled, returned, refund, "
        "refunded (its date), charged, currency, country. ROLE= alone leaves a role unused.",
    ),
]
Timezone = Annotated[
    str | None,
    _option(
        "--timezone",
        metavar="ZONE",
        help="The shop's time zone, for times without an offset.",
        show_default="UTC",
    ),
]
DateOrder = Annotated[
    Literal["dmy", "mdy", "ymd"] | None, _option("--date-order", help="How to read 01/02/03.")
]
Decimal = Annotated[
    Literal["point", "comma"] | None,
    _option("--decimal", help="The decimal mark, for 1.234 or 1,234."),
]
Amounts = Annotated[
    Literal["line", "order"] | None,
    _option("--amounts", help="Whether an amount is its line's own, or its order's total."),
]
Encoding = Annotated[
    str | None,
    _option(
        "--encoding", metavar="NAME", help="For text that is not UTF-8, UTF-16 or Windows-1252."
    ),
]
Statuses = Annotated[
    list[str] | None,
    _option(
        "--status",
        metavar="VALUE=purchase|ignore|refund",
        help="What an order with this status is. The value * stands for every unknown one.",
    ),
]
Customers = Annotated[
    list[str] | None,
    _option(
        "--customer",
        metavar="ID=guest|real",
        help="Whether an id is a placeholder for guests, whose lines are left out, or a customer.",
    ),
]


def export_options(
    columns: Columns = None,
    timezone: Timezone = None,
    date_order: DateOrder = None,
    decimal: Decimal = None,
    amounts: Amounts = None,
    encoding: Encoding = None,
    statuses: Statuses = None,
    customers: Customers = None,
) -> ExportOptions:
    from failsoft_offline.shop.exports import ExportOptions

    ids: dict[str, CustomerChoice] = _choices("--customer", customers, ("guest", "real"))
    if ids.get("*") == "guest":
        raise SettingsError("--customer needs each placeholder by name, as in Walk-in=guest.")
    names = {}
    for column in columns or []:
        role, equals, name = column.partition("=")
        if not equals:
            raise SettingsError(f"--column takes ROLE=NAME, such as time=Date, and got {column!r}.")
        names[role.strip().lower()] = name.strip()
    return ExportOptions(
        columns=names,
        timezone=timezone,
        date_order=date_order,
        decimal=decimal,
        amounts=amounts,
        encoding=encoding,
        statuses=_choices("--status", statuses, ("purchase", "ignore", "refund")),
        customers=ids,
    )


def _choices[Choice: str](
    flag: str, pairs: list[str] | None, allowed: tuple[Choice, ...]
) -> dict[str, Choice]:
    by_name: dict[str, Choice] = {choice: choice for choice in allowed}
    choices = {}
    for pair in pairs or []:
        value, _, name = (part.strip() for part in pair.rpartition("="))
        if not value or name.lower() not in by_name:
            raise SettingsError(f"{flag} takes VALUE={'|'.join(allowed)}, and got {pair!r}.")
        choices[value] = by_name[name.lower()]
    return choices
