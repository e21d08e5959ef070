"""What a header means in one shop system's export, where the other headers show the system."""

from failsoft_offline.shop.exports.headers import role_and_rank, spelled
from failsoft_offline.shop.exports.options import Amounts
from failsoft_offline.tabular.errors import TableError
from failsoft_offline.tabular.tables import Table

UNCONVERTED_ROLES = ("unconverted amount", "unconverted refund", "unconverted currency")
"""For a row that Stripe has not converted."""

_PAYPAL = {"gross", "fee", "net", "fromemailaddress"}
_INVOICE_RANK = 3
"""From this rank on, a header names an order's document, which some orders do not have."""


def with_own_order(
    table: Table, ranked: dict[int, float], chosen: dict[str, int], last_order: str
) -> dict[int, float]:
    """The ranks, or only Shopify's `Name` or a bare `id` where that numbers the orders better."""
    own = _positions(table).get("name" if _is_shopify(table) else "id")
    if own is None or own in chosen.values():
        return ranked
    filled = {at: rank for at, rank in ranked.items() if table.first_cells(at)}
    best = [at for at in filled if filled[at] == min(filled.values())]
    if best and filled[best[0]] < _INVOICE_RANK:
        return ranked
    if _is_shopify(table):
        return {own: 0}
    # Another column than last time would give the stored orders new numbers.
    for at in (own, *ranked):
        if spelled(table.headers[at]) == spelled(last_order):
            return {at: 0}
    roles = {known[0] for known in map(role_and_rank, table.headers) if known}
    if not {*roles, *chosen}.isdisjoint({"product", "quantity"}):  # An id may number the lines.
        return ranked
    is_whole = len(best) == 1 and len(table.first_cells(best[0])) >= len(table.first_cells(own))
    return ranked if is_whole else {own: 0}


def in_same_currency(
    table: Table, ranked: dict[int, float], chosen: dict[str, int]
) -> dict[int, float]:
    """Stripe gives each sum as charged and as converted, and a refund must match its amount."""
    converted = {at for at, name in enumerate(table.headers) if "converted" in spelled(name)}
    if "amount" not in chosen:
        return ranked
    is_converted = chosen["amount"] in converted
    return {at: rank for at, rank in ranked.items() if (at in converted) == is_converted} or ranked


def without_buyers_total(table: Table, ranked: dict[int, float]) -> dict[int, float]:
    """Magento gives a total in the shop's currency and in the buyer's."""
    names = {at: spelled(table.headers[at]) for at in ranked}
    if "grandtotalbase" not in names.values():
        return ranked
    return {at: rank for at, rank in ranked.items() if names[at] != "grandtotalpurchased"}


def in_context(table: Table, chosen: dict[str, int]) -> dict[str, int]:
    """Headers that mean something only beside certain others."""
    positions = _positions(table)
    headers = {role: spelled(table.headers[at]) for role, at in chosen.items()}
    names = {}
    if "quantity" in chosen:
        names["product"] = "description"
    if {"grandtotalbase", "totalrefunded"} <= {*headers.values()}:
        names["charged"] = "grandtotalpurchased"
    # Only with both currencies can a row in another one be refused.
    if headers.get("currency") == "convertedcurrency" and "currency" in positions:
        for role in ("amount", "refund", "currency"):
            names[f"unconverted {role}"] = headers.get(role, "").removeprefix("converted")
    return {role: positions[name] for role, name in names.items() if name and name in positions}


def refuse_paypal(table: Table) -> None:
    if _PAYPAL.issubset(map(spelled, table.headers)):
        raise TableError(
            f"{table.name} is PayPal's activity download, where refunds, withdrawals and the "
            "shop's own spending stand among the sales. Export the orders from the shop system, "
            "or keep only the payments received and rename 'From Email Address' to 'Email'."
        )


def amounts(table: Table, chosen: dict[str, int]) -> Amounts | None:
    """What the amount's header says that it holds."""
    if "amount" not in chosen:
        return None
    name = spelled(table.headers[chosen["amount"]])
    if name.startswith(("line", "item")):
        return "line"
    if name.startswith(("ordertotal", "grandtotal")) or (name == "total" and _is_shopify(table)):
        return "order"
    return None


def is_amazon(table: Table) -> bool:
    headers = set(map(str.strip, table.headers))
    return "item-price" in headers and not headers.isdisjoint({"amazon-order-id", "order-item-id"})


def _is_shopify(table: Table) -> bool:
    return any(spelled(name).startswith(("lineitem", "financialstatus")) for name in table.headers)


def _positions(table: Table) -> dict[str, int]:
    return {spelled(header): at for at, header in enumerate(table.headers)}
