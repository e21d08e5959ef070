"""Which column of a table plays which role."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from failsoft.errors import SettingsError
from failsoft_offline.shop.exports import platforms
from failsoft_offline.shop.exports.headers import LOWEST_RANK, ROLES, folded, role_and_rank, spelled
from failsoft_offline.shop.exports.later_rows import LaterRows
from failsoft_offline.shop.exports.options import Amounts, ExportOptions
from failsoft_offline.shop.exports.statuses import FLAG_ROLES, STATUS_ROLES, flag_role, says_no
from failsoft_offline.shop.exports.unknown_columns import (
    refuse_unknown_order,
    refuse_unknown_quantity,
    refuse_unknown_status,
)
from failsoft_offline.tabular.cells import BLANKS
from failsoft_offline.tabular.errors import TableError
from failsoft_offline.tabular.tables import Table

EXTRA_ROLES = ("clock", "product name", "buyer", *platforms.UNCONVERTED_ROLES)
"""`clock` stands beside a date, and `buyer` is a second way to tell customers apart."""

_NEEDED = ({"customer"}, {"time"}, {"amount", "price"})
_CLOCK = re.compile(r"\s*\d{1,2}:\d\d")
_NAME_HEADERS = ("billingname", "billtoname", "fullname", "username")
_LISTED_HEADERS = 30


@dataclass(frozen=True)
class Columns:
    """A table's columns by role, with the `EXTRA_ROLES`, which no flag can name."""

    headers: dict[str, str]
    positions: dict[str, int]
    amounts: Amounts | None
    """What the amount's header says that it holds."""
    later_rows: LaterRows

    def is_utc(self, role: str) -> bool:
        return bool(re.search(r"(?<![a-z])(utc|gmt)\W*$", folded(self.headers.get(role, ""))))

    def are_like(self, other: Columns) -> bool:
        same_ids = spelled(self.headers["customer"]) == spelled(other.headers["customer"])
        return same_ids and ("order" in self.headers) == ("order" in other.headers)


class ColumnChooser:
    def __init__(self, options: ExportOptions) -> None:
        if unknown := sorted(options.columns.keys() - ROLES):
            raise SettingsError(f"--column has no role {unknown[0]!r}. Use {', '.join(ROLES)}.")
        self._given = options.columns
        self._earlier = options.earlier
        self._named = options.earlier.columns | options.columns
        remembered = [*options.earlier.last_used.items(), *options.earlier.columns.items()]
        self._names = [
            *options.columns.items(),
            *[(role, name) for role, name in remembered if role not in options.columns],
        ]

    @property
    def by_number(self) -> bool:
        """Whether the file has no header, and the user has numbered its columns."""
        return all(self._named.get(role, "").isdigit() for role in ("customer", "time"))

    def recognize(self, headers: Sequence[str]) -> int:
        spellings = {spelled(header) for header in headers if header}
        roles = {known[0] for known in map(role_and_rank, headers) if known}
        roles |= {role for role, name in self._names if name and spelled(name) in spellings}
        return sum(not roles.isdisjoint(needed) for needed in _NEEDED)

    def holds_orders(self, table: Table) -> bool:
        return self.recognize(table.headers) == len(_NEEDED)

    def choose(self, table: Table) -> Columns:
        platforms.refuse_paypal(table)
        chosen = self._named_in(table)
        unused = {role for role, name in self._named.items() if not name}
        if "price" in chosen and "amount" not in chosen:
            unused.add("amount")
        chosen |= _flags(table, chosen, unused)
        for role in ROLES:
            ranked = _ranked(table, role, taken=chosen)
            if role == "order":
                ranked = platforms.with_own_order(table, ranked, chosen, self._earlier.last_order)
            if ranked and role not in chosen and role not in unused:
                chosen |= _best(table, role, platforms.in_same_currency(table, ranked, chosen))
        clocks = [at for at in _ranked(table, "time", taken=chosen) if _is_clock(table, at)]
        extras = platforms.in_context(table, chosen) | ({"clock": clocks[0]} if clocks else {})
        for role, at in (extras | _buyer(table, chosen)).items():
            if role not in chosen and role not in unused and at not in chosen.values():
                chosen[role] = at
        if "price" in chosen and "amount" not in {*chosen, *unused} and platforms.is_amazon(table):
            chosen["amount"] = chosen.pop("price")  # Its item-price is for the whole quantity.
        for needed in _NEEDED:
            if needed.isdisjoint(chosen):
                raise TableError(
                    f"{table.name} has no column that is known as the {min(needed)}. "
                    f"Name it with --column {min(needed)}=NAME, or if there is no header, give "
                    f"each role its column's number. {_listing(table)}"
                )
        later_rows = self._refuse_unknown(table, chosen, {*chosen, *unused})
        in_order = sorted(chosen, key=lambda role: (*ROLES, role).index(role))
        return Columns(
            {role: table.headers[chosen[role]].strip() for role in in_order},
            chosen,
            platforms.amounts(table, chosen),
            later_rows,
        )

    def _refuse_unknown(self, table: Table, chosen: dict[str, int], settled: set[str]) -> LaterRows:
        """Check the first rows, and return what is left to check in the others."""
        is_first_file = not self._earlier.last_used
        orders, status_role = [], None
        if "order" not in settled:
            orders = refuse_unknown_order(table, chosen, is_first_file=is_first_file)
        if "amount" not in chosen and "quantity" not in settled:
            refuse_unknown_quantity(table, chosen)
        # If one status column had to be named, the other may have an unknown header too.
        newly_named = {role for role in self._given if role in chosen} - {*self._earlier.columns}
        free = [role for role in STATUS_ROLES if role not in settled]
        has_none = settled.isdisjoint({*STATUS_ROLES, "cancelled"})
        if free and (has_none or not newly_named.isdisjoint(STATUS_ROLES)):
            status_role = free[0]
            refuse_unknown_status(table, chosen, status_role, table.head)
        return LaterRows(table, chosen, status_role, orders, is_first_file)

    def _named_in(self, table: Table) -> dict[str, int]:
        """Columns named now must be there. Remembered ones are used where they are."""
        chosen: dict[str, int] = {}
        for role, name in self._names:
            if not name or role in chosen:
                continue
            found = [at for at, header in enumerate(table.headers) if header.strip() == name] or [
                at for at, header in enumerate(table.headers) if spelled(header) == spelled(name)
            ]
            if not found and role in self._given:
                raise TableError(
                    f"{table.name} has no column {name!r}. Correct --column. {_listing(table)}"
                )
            if found and (role in self._given or found[0] not in chosen.values()):
                chosen[role] = _only(table, role, found)
        return chosen


def _ranked(table: Table, role: str, taken: dict[str, int]) -> dict[int, float]:
    """The rank of each column that could play the role, best first."""
    known = {at: role_and_rank(header) for at, header in enumerate(table.headers)}
    ranks = {at: each[1] for at, each in known.items() if each and each[0] == role}
    return {
        at: ranks[at] for at in sorted(ranks, key=ranks.__getitem__) if at not in taken.values()
    }


def _best(table: Table, role: str, ranked: dict[int, float]) -> dict[str, int]:
    if role == "product":
        return _product(table, ranked)
    # An empty column keeps a role only if no other can take it, as later rows may fill it.
    ranked = {at: rank for at, rank in ranked.items() if table.first_cells(at)} or ranked
    if role == "time":
        ranked = {at: rank for at, rank in ranked.items() if not _is_clock(table, at)} or ranked
    if role == "amount":
        ranked = platforms.without_buyers_total(table, ranked)
    positions = _top(ranked)
    if role == "order" and ranked[positions[0]] == LOWEST_RANK and len(positions) > 1:
        return {}  # Their values decide whether the user is asked.
    best = _only(table, role, positions)
    if role == "customer":
        # A guest has an e-mail address, and a blank or 0 for an id.
        emails = [at for at in ranked if "email" in spelled(table.headers[at])]
        best = max(
            [best, *emails[:1]], key=lambda at: sum(cell != "0" for cell in table.first_cells(at))
        )
    return {role: best}


def _top(ranked: dict[int, float]) -> list[int]:
    return [at for at in ranked if ranked[at] == min(ranked.values())]


def _product(table: Table, ranked: dict[int, float]) -> dict[str, int]:
    """The best column, and another for the lines where that one is blank."""
    positions = [at for at in _top(ranked) if table.first_cells(at)] or _top(ranked)[:1]
    best = (
        positions[0] if ranked[positions[0]] == LOWEST_RANK else _only(table, "product", positions)
    )
    names = [at for at in ranked if spelled(table.headers[at]).endswith(("name", "title"))]
    if best in names and table.first_cells(best):
        return {"product": best}
    others = [at for at in (*names, *ranked) if at != best]
    others.sort(key=lambda at: not table.first_cells(at))
    return {"product": best} | ({"product name": others[0]} if others else {})


def _only(table: Table, role: str, positions: list[int]) -> int:
    if len(positions) == 1:
        return positions[0]
    first, second = (table.headers[at].strip() for at in positions[:2])
    if first == second:
        raise TableError(f"{table.name} has two columns named {first!r}. Rename one of them.")
    raise TableError(
        f"{table.name}: the {role} could be {first!r} or {second!r}. "
        f"Choose with --column {role}=NAME."
    )


def _flags(table: Table, chosen: dict[str, int], unused: set[str]) -> dict[str, int]:
    """Columns that are named after a status and say yes or no, such as `Chargeback`."""

    def says_yes(at: int) -> bool:
        return not all(map(says_no, table.first_cells(at)))

    flags = {}
    for role in [role for role in FLAG_ROLES if role not in {*chosen, *unused}]:
        listed = _ranked(table, role, chosen)
        found = [
            at
            for at, header in enumerate(table.headers)
            if flag_role(header) == role and at not in chosen.values() and _is_flag(table, at)
        ]
        in_use = [at for at in dict.fromkeys([*listed, *found]) if says_yes(at)]
        if in_use and not {*in_use} <= {*listed}:
            flags[role] = _only(table, role, in_use)
        elif found and not listed:
            flags[role] = found[0]
    return flags


def _is_flag(table: Table, at: int) -> bool:
    cells = [cell.strip() for cell in table.first_cells(at) if cell.strip().lower() not in BLANKS]
    # `Refunded` may hold amounts, even if the first rows have only zeros.
    if role_and_rank(table.headers[at]) and {*cells} <= {"0"}:
        return False
    return all(cell in ("0", "1") or not any(map(str.isdigit, cell)) for cell in cells)


def _buyer(table: Table, chosen: dict[str, int]) -> dict[str, int]:
    names = [at for at, header in enumerate(table.headers) if spelled(header) in _NAME_HEADERS]
    others = [*_ranked(table, "customer", taken=chosen), *names]
    filled = [at for at in others if table.first_cells(at) and at not in chosen.values()]
    return {"buyer": filled[0]} if filled else {}


def _is_clock(table: Table, at: int) -> bool:
    return any(map(_CLOCK.match, table.first_cells(at)))


def _listing(table: Table) -> str:
    headers = [repr(header.strip()[:40]) for header in table.headers if header.strip()]
    more = " and more" if len(headers) > _LISTED_HEADERS else ""
    return f"Its columns are {', '.join(headers[:_LISTED_HEADERS])}{more}."
