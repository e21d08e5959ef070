"""Which column of a table plays which role."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from failsoft.errors import SettingsError
from failsoft_offline.exports.errors import ExportError
from failsoft_offline.exports.headers import ROLES, folded, role_and_rank, spelled
from failsoft_offline.exports.options import Amounts, ExportOptions
from failsoft_offline.exports.statuses import undoes_an_order
from failsoft_offline.exports.tables import Table

_NEEDED = ({"customer"}, {"time"}, {"amount", "price"})
_CLOCK = re.compile(r"\s*\d{1,2}:\d\d")
_COUNT = re.compile(r"\s*-?\d{1,4}([.,]0+)?\s*")
_PER_UNIT = re.compile("unit|each|einzel|qty|quantit", re.IGNORECASE)
_NEGATIVE = re.compile(r"[-\N{MINUS SIGN}(]")
_PAYPAL = {"gross", "fee", "net", "fromemailaddress"}
_LISTED_HEADERS = 30


@dataclass(frozen=True)
class Columns:
    """A table's columns by role, with two more: `clock`, beside a date, and `product name`."""

    headers: dict[str, str]
    positions: dict[str, int]
    amounts: Amounts | None
    """What the amount's header says that it holds."""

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
        _refuse_paypal(table)
        chosen = self._named_in(table)
        unused = {role for role, name in self._named.items() if not name}
        if "price" in chosen and "amount" not in chosen:
            unused.add("amount")
        for role in ROLES:
            ranked = _ranked(table, role, taken=chosen)
            if ranked and role not in chosen and role not in unused:
                chosen |= _best(table, role, _in_same_currency(table, ranked, chosen))
        for role, at in _in_context(table, chosen).items():
            if role not in chosen and role not in unused and at not in chosen.values():
                chosen[role] = at
        if "price" in chosen and "amount" not in {*chosen, *unused} and _is_amazon(table):
            chosen["amount"] = chosen.pop("price")  # Its item-price is for the whole quantity.
        for needed in _NEEDED:
            if needed.isdisjoint(chosen):
                raise ExportError(
                    f"{table.name} has no column that is known as the {min(needed)}. "
                    f"Name it with --column {min(needed)}=NAME, or if there is no header, give "
                    f"each role its column's number. {_listing(table)}"
                )
        if chosen.keys().isdisjoint({"amount", "quantity"}) and "quantity" not in unused:
            _refuse_unknown_quantity(table, chosen)
        if {*chosen, *unused}.isdisjoint({"status", "payment", "cancelled"}):
            _refuse_unknown_status(table, chosen)
        in_order = sorted(chosen, key=lambda role: (*ROLES, role).index(role))
        return Columns(
            {role: table.headers[chosen[role]].strip() for role in in_order},
            chosen,
            _amounts(table, chosen),
        )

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
                raise ExportError(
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


def _in_same_currency(
    table: Table, ranked: dict[int, float], chosen: dict[str, int]
) -> dict[int, float]:
    """Stripe gives each sum as charged and as converted, and a refund must match its amount."""
    converted = {at for at, name in enumerate(table.headers) if "converted" in spelled(name)}
    if "amount" not in chosen or chosen["amount"] in converted:
        return ranked
    return {at: rank for at, rank in ranked.items() if at not in converted} or ranked


def _best(table: Table, role: str, ranked: dict[int, float]) -> dict[str, int]:
    also = {}
    if role == "time":
        ranked = {at: rank for at, rank in ranked.items() if not _is_clock(table, at)} or ranked
    if role == "amount":
        ranked = _without_buyers_total(table, ranked)
    best = _only(table, role, [at for at in ranked if ranked[at] == min(ranked.values())])
    if role == "customer":
        # A guest has an e-mail address, and a blank or 0 for an id.
        emails = [at for at in ranked if "email" in spelled(table.headers[at])]
        best = max(
            [best, *emails[:1]], key=lambda at: sum(cell != "0" for cell in _cells(table, at))
        )
    if role == "product":
        names = [at for at in ranked if spelled(table.headers[at]).endswith(("name", "title"))]
        if names and best not in names:
            also["product name"] = names[0]
    return {role: best, **also}


def _without_buyers_total(table: Table, ranked: dict[int, float]) -> dict[int, float]:
    """Magento gives a total in the shop's currency and in the buyer's."""
    names = {at: spelled(table.headers[at]) for at in ranked}
    if "grandtotalbase" not in names.values():
        return ranked
    return {at: rank for at, rank in ranked.items() if names[at] != "grandtotalpurchased"}


def _only(table: Table, role: str, positions: list[int]) -> int:
    if len(positions) == 1:
        return positions[0]
    first, second = (table.headers[at].strip() for at in positions[:2])
    if first == second:
        raise ExportError(f"{table.name} has two columns named {first!r}. Rename one of them.")
    raise ExportError(
        f"{table.name}: the {role} could be {first!r} or {second!r}. "
        f"Choose with --column {role}=NAME."
    )


def _in_context(table: Table, chosen: dict[str, int]) -> dict[str, int]:
    """Headers that mean something only beside certain others."""
    positions = {spelled(header): at for at, header in enumerate(table.headers)}
    names = {}
    if "quantity" in chosen:
        names["product"] = "description"
    if _is_shopify(table):
        names["order"] = "name"
    elif chosen.keys().isdisjoint({"product", "quantity"}):  # Else it may number the lines.
        names["order"] = "id"
    if {positions.get("grandtotalbase"), positions.get("totalrefunded")} <= {*chosen.values()}:
        names["charged"] = "grandtotalpurchased"
    found = {role: positions[name] for role, name in names.items() if name in positions}
    clocks = [at for at in _ranked(table, "time", taken=chosen) if _is_clock(table, at)]
    return found | {"clock": clocks[0]} if clocks else found


def _refuse_unknown_quantity(table: Table, chosen: dict[str, int]) -> None:
    """A price alone counts once, which is wrong if a column that is not known says how many."""
    price = table.headers[chosen["price"]]
    for at, header in enumerate(table.headers):
        if at in chosen.values() or not header.strip() or not _PER_UNIT.search(price + header):
            continue
        if (cells := _cells(table, at)) and all(map(_COUNT.fullmatch, cells)):
            raise ExportError(
                f"{table.name}: {header.strip()!r} may be the quantity for {price.strip()!r}. Name "
                "it with --column quantity=NAME, or give --column quantity= if there is none."
            )


def _refuse_unknown_status(table: Table, chosen: dict[str, int]) -> None:
    """Without a status every order counts, even one that another column calls cancelled."""
    for row in table.head:
        if _takes_money_back({role: row[at] for role, at in chosen.items() if at < len(row)}):
            continue
        for at, (header, cell) in enumerate(zip(table.headers, row, strict=False)):
            if at not in chosen.values() and undoes_an_order(cell):
                raise ExportError(
                    f"{table.name}: {header.strip()!r} holds {cell.strip()!r}, and may be the "
                    "order's status. Name it with --column status=NAME, or give --column status= "
                    "if every order counts."
                )


def _takes_money_back(cells: dict[str, str]) -> bool:
    signed = "".join(cells.get(role, "") for role in ("amount", "quantity", "price"))
    return bool(_NEGATIVE.search(signed) or re.search("[1-9]", cells.get("refund", "")))


def _refuse_paypal(table: Table) -> None:
    if _PAYPAL.issubset(map(spelled, table.headers)):
        raise ExportError(
            f"{table.name} is PayPal's activity download, where refunds, withdrawals and the "
            "shop's own spending stand among the sales. Export the orders from the shop system, "
            "or keep only the payments received and rename 'From Email Address' to 'Email'."
        )


def _amounts(table: Table, chosen: dict[str, int]) -> Amounts | None:
    if "amount" not in chosen:
        return None
    name = spelled(table.headers[chosen["amount"]])
    if name.startswith(("line", "item")):
        return "line"
    if name.startswith(("ordertotal", "grandtotal")) or (name == "total" and _is_shopify(table)):
        return "order"
    return None


def _is_shopify(table: Table) -> bool:
    return any(spelled(name).startswith(("lineitem", "financialstatus")) for name in table.headers)


def _is_amazon(table: Table) -> bool:
    headers = set(map(str.strip, table.headers))
    return "item-price" in headers and not headers.isdisjoint({"amazon-order-id", "order-item-id"})


def _is_clock(table: Table, at: int) -> bool:
    return any(map(_CLOCK.match, _cells(table, at)))


def _cells(table: Table, at: int) -> list[str]:
    return [row[at] for row in table.head if at < len(row) and row[at].strip()]


def _listing(table: Table) -> str:
    headers = [repr(header.strip()[:40]) for header in table.headers if header.strip()]
    more = " and more" if len(headers) > _LISTED_HEADERS else ""
    return f"Its columns are {', '.join(headers[:_LISTED_HEADERS])}{more}."
