"""Prints the reports on exports, ingests and training that several commands share."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from typer import echo

if TYPE_CHECKING:
    from failsoft.model.manifest import Manifest
    from failsoft_offline.shop.exports import ExportReport
    from failsoft_offline.shop.ingestion import Ingested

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


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def print_facts(facts: Mapping[str, Iterable[str]]) -> None:
    """Print each label beside its entries. A label without entries is left out."""
    width = max(map(len, facts)) + 2
    for label, entries in facts.items():
        for index, entry in enumerate(filter(None, entries)):
            # Names and statuses come from a file, and may hold terminal escape codes.
            shown = "".join(char if char.isprintable() else " " for char in entry)
            echo(f"  {'' if index else label:<{width}}{shown}")


def print_report(report: ExportReport) -> None:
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
        "Assumed": [
            f"{status!r} is the only status, and is remembered as a sale; see --status"
            for status in report.assumed_sales
        ],
        "Left out": [f"{counted(lines, 'line')} {why}" for why, lines in left_out.items() if lines],
    }
    echo(
        f"Read {counted(report.lines, 'line')} of {counted(report.customers, 'customer')}, "
        f"with {counted(report.returns, 'return')}."
    )
    print_facts(facts)


def print_ingested(ingested: Ingested) -> None:
    as_of = f"{ingested.as_of:%Y-%m-%d %H:%M} UTC".removesuffix(" 00:00 UTC")
    echo(
        f"The shop has {counted(ingested.lines, 'order line')}, and features for "
        f"{counted(ingested.customers, 'customer')} as of {as_of}."
    )
    if ingested.departed:
        echo(f"{counted(ingested.departed, 'customer')} without orders will leave the store.")


def print_trained(manifest: Manifest) -> None:
    figures, training = manifest.held_out, manifest.training
    test = training["months"]["test"]
    held_out = f"Held out: {test[0]} to {test[-1]}" if test[1:] else f"Held out: {test[0]}"
    echo(f"{held_out:<30}{'AP':>8}{'ROC-AUC':>9}")
    for name, prefix in ((training["model"], ""), ("most recent first", "baseline_")):
        echo(f"  {name:<28}{figures[prefix + 'ap']:>8.4f}{figures[prefix + 'roc_auc']:>9.4f}")
    months = sum(map(len, training["months"].values()))
    share = training["share_of_customers"]
    sample = f", from a sample of {share:.1%} of the customers" if share < 1 else ""
    echo(
        f"Published model {manifest.id}, fitted on all {months} months "
        f"({training['rows']:,} rows{sample})."
    )
