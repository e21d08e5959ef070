"""Checks that stop a run at a bad line, and name its row."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise

from failsoft.core.ids import MAX_ID_BYTES
from failsoft_offline.shop.exports.currencies import codes
from failsoft_offline.shop.exports.staging import NUMBER_ROLES, UTC_MARK, Staged
from failsoft_offline.shop.exports.values import WRITTEN_TIME
from failsoft_offline.tabular.errors import TableError
from failsoft_offline.tabular.options import DateOrder

MAX_NUMBER = 1e15

_COUNTS = "treatment <> 'left out'"
_ROUNDED = r"contains({0}, '+') AND regexp_full_match({0}, '\d[.,]\d+[eE]\+\d+')"
_ROUNDED_ID = (
    "is an id that a spreadsheet has rounded. Use the original export, or keep the column as text"
)
_NO_DATE = "is not a date like the others. Correct it, or see --date-order."
_AHEAD = "is more than a day ahead. Correct it, or check --timezone and --date-order."
_CELL_CHECKS = [
    ("time", f"time IS NULL AND {_COUNTS}", _NO_DATE),
    ("time", f"time > $latest AND {_COUNTS}", _AHEAD),
    ("refunded", f"refunded = 'infinity' AND {_COUNTS}", _NO_DATE),
    ("refunded", f"refunded > $latest AND {_COUNTS}", _AHEAD),
    *[
        (
            role,
            f"abs({role}) >= {MAX_NUMBER} AND {_COUNTS}",  # DuckDB's NaN is the largest number.
            "is not a number like the others. Correct it, see --decimal, "
            f"or name another column with --column {role}=NAME.",
        )
        for role in NUMBER_ROLES
    ],
    ("customer", _ROUNDED.format("customer"), f"{_ROUNDED_ID}, or see --column customer=NAME."),
    (
        "order",
        _ROUNDED.format('"order"'),
        f"{_ROUNDED_ID}. With --column order= (and nothing after it), "
        "a customer's lines at one time are one order.",
    ),
    (
        "customer",
        r"starts_with(customer, '#') AND regexp_full_match(customer, '#[A-Za-z/0]+[!?]')",
        "is a spreadsheet's error, not a customer. Correct it.",
    ),
    (
        "customer",
        f"strlen(customer) > {MAX_ID_BYTES}",
        f"is longer than an id's {MAX_ID_BYTES} bytes. See --column customer=NAME.",
    ),
]


def check_cells(staged: Staged) -> None:
    firsts = ", ".join(f"min(line) FILTER ({condition})" for _, condition, _ in _CELL_CHECKS)
    latest = datetime.now(UTC).replace(tzinfo=None) + timedelta(days=1)
    [lines] = staged.rows(f"SELECT {firsts} FROM lines", {"latest": latest})
    found = [(line, at) for at, line in enumerate(lines) if line is not None]
    if found:
        line, at = min(found)
        role, _, complaint = _CELL_CHECKS[at]
        raise _cell_error(staged, line, role, complaint)


def check_years(staged: Staged, date_order: DateOrder) -> None:
    """Refuse dates in which a spreadsheet swapped day and year, as 11/12/20 to 2011-12-20.

    Such dates lie years before the others, and their day of the month is the others' year.
    """
    lines = dict(staged.rows("SELECT day, min(line) FROM lines WHERE day IS NOT NULL GROUP BY day"))
    days = sorted(lines)
    for count, (before, after) in enumerate(pairwise(days), 1):
        # One date alone fits by chance too often, unless it is very old.
        if (after - before).days <= 366 * (1 if count > 1 else 5):
            continue
        if all(after.year <= 2000 + day.day <= days[-1].year for day in days[:count]):
            complaint = (
                "lies years before most dates, and a spreadsheet may have taken its year for its "
                f"day. Use the original export, or give --date-order {date_order} if it is right."
            )
            raise _cell_error(staged, min(lines[day] for day in days[:count]), "time", complaint)


def check_currency(staged: Staged, earlier: str | None) -> str | None:
    """Refuse mixed currencies, here or against `earlier`. Returns the most exact name found."""
    found = staged.rows(f"""
        SELECT currency, min(line) FROM lines WHERE currency IS NOT NULL AND {_COUNTS}
        GROUP BY currency ORDER BY 2
    """)
    currency = earlier
    for name, line in found:
        if currency and codes(name).isdisjoint(codes(currency)):
            whose = ", the currency of the orders already ingested" if currency == earlier else ""
            raise TableError(
                f"{staged.place(line)}: {name!r} cannot be added to {currency!r}{whose}. "
                "Keep a workspace for each currency. If the amounts are already in one, say so "
                "with --column currency= (and nothing after it)."
            )
        if not currency or codes(name) < codes(currency):
            currency = name
    return currency


def check_customers(staged: Staged) -> None:
    if staged.rows("FROM cells LIMIT 1") and not staged.rows("FROM lines LIMIT 1"):
        name, columns, _ = staged.parts[0]
        raise TableError(
            f"{name} has no customer in its column {columns.headers['customer']!r}. "
            "Name another with --column customer=NAME."
        )


def check_amounts(staged: Staged) -> None:
    if not staged.rows("FROM clean WHERE amount IS NULL LIMIT 1"):
        return
    [(line, price)] = staged.rows(
        f"SELECT line, price FROM priced WHERE worth IS NULL AND {_COUNTS} ORDER BY line LIMIT 1"
    )
    has_amounts = "amount" in staged.part_of(line).columns.headers
    role = "amount" if has_amounts else "price" if price is None else "quantity"
    raise _cell_error(staged, line, role, "is not a number. Correct it, or remove the row.")


def _cell_error(staged: Staged, line: int, role: str, complaint: str) -> TableError:
    column = WRITTEN_TIME if role == "time" else f"""rtrim("{role}", '{UTC_MARK}')"""
    [(text,)] = staged.rows(f"SELECT {column} FROM filled WHERE line = ?", [line])
    place = f"{staged.place(line)}, column {staged.part_of(line).columns.headers[role]!r}"
    if text is None:
        return TableError(f"{place}: the {role} is missing. Fill it in, or remove the row.")
    return TableError(f"{place}: {text[:60]!r} {complaint}")
