"""The options that say how to read an order export, and the printing of how it was read."""

from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option, echo

from failsoft.errors import SettingsError

if TYPE_CHECKING:
    from failsoft_offline.exports import ExportOptions, ExportReport

_PANEL = "Reading the export (remembered for the next one)"

Columns = Annotated[
    list[str] | None,
    Option(
        "--column",
        metavar="ROLE=NAME",
        help="The header of a column that is not recognized. Roles: customer, time, order, "
        "product, quantity, price, amount, status, refund, refunded (its date), currency. "
        "ROLE= alone leaves a role unused.",
        rich_help_panel=_PANEL,
    ),
]
Timezone = Annotated[
    str | None,
    Option(
        "--timezone",
        metavar="ZONE",
        help="The shop's time zone, for times without an offset.",
        show_default="UTC",
        rich_help_panel=_PANEL,
    ),
]
DateOrder = Annotated[
    Literal["dmy", "mdy", "ymd"] | None,
    Option("--date-order", help="How to read 01/02/03.", rich_help_panel=_PANEL),
]
Decimal = Annotated[
    Literal["point", "comma"] | None,
    Option("--decimal", help="The decimal mark, for 1.234 or 1,234.", rich_help_panel=_PANEL),
]
Amounts = Annotated[
    Literal["line", "order"] | None,
    Option(
        "--amounts",
        help="Whether an amount is its line's own, or its order's total.",
        rich_help_panel=_PANEL,
    ),
]
Encoding = Annotated[
    str | None,
    Option(
        "--encoding",
        metavar="NAME",
        help="For text that is not UTF-8, UTF-16 or Windows-1252.",
        rich_help_panel=_PANEL,
    ),
]

_SPELLINGS = {
    "dmy": "day before month",
    "mdy": "month before day",
    "ymd": "year first",
    "comma": "decimal comma",
    "point": "decimal point",
    "line": "each amount is its line's own",
    "order": "an order's total counts once",
}
_TREATMENTS = {
    "purchase": "counted as purchases",
    "return": "counted as purchases that were returned",
    "left out": "left out",
}


def export_options(
    columns: Columns = None,
    timezone: Timezone = None,
    date_order: DateOrder = None,
    decimal: Decimal = None,
    amounts: Amounts = None,
    encoding: Encoding = None,
) -> "ExportOptions":
    from failsoft_offline.exports import ExportOptions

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
    )


def print_report(report: "ExportReport") -> None:
    settled = report.settled
    spellings = [settled.date_order, settled.decimal, settled.amounts]
    read_as = [_SPELLINGS[spelling] for spelling in spellings if spelling]
    if settled.encoding and not settled.encoding.startswith("utf"):
        read_as.append(f"{settled.encoding} text")
    if report.email_ids:
        read_as.append("e-mail ids in any case")
    left_out = {"without a customer": report.without_customer, "by status": report.cancelled}
    facts = {
        "Parts": report.parts if len(report.parts) > 1 or report.skipped_parts else [],
        "Skipped": [f"{part}: no order columns" for part in report.skipped_parts],
        "Columns": [f"{role} = {name}" for role, name in report.columns.items()],
        "Read as": read_as,
        "Dates": [f"{report.first:%Y-%m-%d} to {report.last:%Y-%m-%d} ({settled.timezone})"]
        if report.first and report.last
        else [],
        "Statuses": [
            f"{each.status}: {counted(each.lines, 'line')}, {_TREATMENTS[each.treatment]}"
            for each in report.statuses
        ],
        "Left out": [f"{counted(lines, 'line')} {why}" for why, lines in left_out.items() if lines],
    }
    echo(
        f"Read {counted(report.lines, 'line')} of {counted(report.customers, 'customer')}, "
        f"with {counted(report.returns, 'return')}."
    )
    for label, entries in facts.items():
        for index, entry in enumerate(entries):
            # Headers and statuses are the file's text, which must not drive the terminal.
            shown = "".join(char if char.isprintable() else " " for char in entry)
            echo(f"  {'' if index else label:<10}{shown}")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
