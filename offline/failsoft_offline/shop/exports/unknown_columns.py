"""Stopping at a column that was not recognized, where leaving it out would change the result."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from failsoft_offline.shop.exports.headers import role_and_rank, spelled
from failsoft_offline.shop.exports.statuses import is_reversal
from failsoft_offline.tabular.errors import TableError
from failsoft_offline.tabular.tables import Table

_COUNT = re.compile(r"\s*-?\d{1,4}([.,]0+)?\s*")
_PER_UNIT = re.compile("unit|each|einzel|qty|quantit", re.IGNORECASE)
_NEGATIVE = re.compile(r"[-\N{MINUS SIGN}(]")
IDENTIFIER = re.compile(r"[\w#/-]*\d[\w#/-]*")


def refuse_unknown_quantity(table: Table, chosen: dict[str, int]) -> None:
    """Stop if an unrecognized column of whole numbers may be the quantity for a unit price."""
    price = table.headers[chosen["price"]]
    for at, header in _others(table, chosen):
        cells = table.first_cells(at)
        if _PER_UNIT.search(price + header) and cells and all(map(_COUNT.fullmatch, cells)):
            raise TableError(
                f"{table.name}: {header!r} may be the quantity for {price.strip()!r}. Name "
                "it with --column quantity=NAME, or give --column quantity= if there is none."
            )


def refuse_unknown_status(
    table: Table, chosen: dict[str, int], role: str, rows: Iterable[Sequence[str]]
) -> None:
    """Stop if an unrecognized column says that an order is cancelled or refunded."""
    whose = "payment" if role == "payment" else "order"
    for row in rows:
        if _is_refund({each: row[at] for each, at in chosen.items() if at < len(row)}):
            continue
        for at, (header, cell) in enumerate(zip(table.headers, row, strict=False)):
            if at not in chosen.values() and is_reversal(cell):
                raise TableError(
                    f"{table.name}: {header.strip()!r} holds {cell.strip()!r}, and may be the "
                    f"{whose}'s status. Name it with --column {role}=NAME, or give "
                    f"--column {role}= if it does not decide whether an order counts."
                )


def refuse_unknown_order(table: Table, chosen: dict[str, int], *, is_first_file: bool) -> list[int]:
    """Stop if a column's values act like order numbers, and group lines differently from times.

    Values that never repeat may also number the lines, so only a first file is asked about them.

    Returns:
        The positions of the columns that the first rows neither confirm nor rule out.
    """
    when = [chosen[role] for role in ("customer", "time", "clock") if role in chosen]
    rows = [[*map(str.strip, row), *[""] * len(table.headers)] for row in table.head]
    rows = [row for row in rows if sum(map(bool, row)) > 2]  # Not a total or a note.
    undecided = []
    for at, header in _others(table, chosen):
        known = role_and_rank(header)
        if (known and known[0] != "order") or spelled(header) == "id":
            continue
        if not all(IDENTIFIER.fullmatch(row[at]) for row in rows):
            continue
        moments = defaultdict(set)
        for row in rows:
            if row[chosen["customer"]] and row[chosen["time"]]:
                moments[row[at]].add(tuple(row[each] for each in when))
        if any(len(each) > 1 for each in moments.values()):
            continue
        continues = any(not row[chosen["time"]] and row[at] in moments for row in rows)
        splits = len(set().union(*moments.values())) < len(moments)
        repeats = len({row[at] for row in rows}) < len(rows)
        if continues or (splits and (repeats or is_first_file)):
            raise unknown_order_error(table, at)
        undecided.append(at)
    return undecided


def unknown_order_error(table: Table, at: int) -> TableError:
    return TableError(
        f"{table.name}: {table.headers[at].strip()!r} may be the order's number. Name it with "
        "--column order=NAME, or give --column order= if a customer's lines at one time are "
        "one order."
    )


def _others(table: Table, chosen: dict[str, int]) -> Iterator[tuple[int, str]]:
    for at, header in enumerate(table.headers):
        if at not in chosen.values() and header.strip():
            yield at, header.strip()


def _is_refund(cells: dict[str, str]) -> bool:
    signed = "".join(cells.get(role, "") for role in ("amount", "quantity", "price"))
    return bool(_NEGATIVE.search(signed) or re.search("[1-9]", cells.get("refund", "")))
