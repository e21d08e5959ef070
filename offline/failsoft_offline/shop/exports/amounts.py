"""Whether an amount is its line's own or its order's total, and what each line is then worth.

This turns the view `lines` into the view `priced`.
"""

from failsoft_offline.shop.exports.options import Amounts, ExportOptions
from failsoft_offline.shop.exports.staging import Staged
from failsoft_offline.tabular.errors import TableError

ORDER_KEY = 'part, "order", customer, day'

_MULTI_LINE_ORDERS = f"""
    SELECT min(line) AS line, CASE
        WHEN min(amount) <> max(amount) THEN 'differs'
        WHEN count(amount) < count(*) THEN 'given once'
        -- Tax or a discount leaves a line's amount nearer to its price than to the order's sum.
        WHEN max(listed) - min(listed) < 0.011
            AND max(amount) < (max(listed) + sum(listed)) / 2 THEN 'is the price'
        WHEN count(price) > 0 THEN 'is not the price'
        ELSE 'repeats' END AS finding
    FROM (SELECT *, price * coalesce(quantity, 1) AS listed FROM lines)
    WHERE treatment <> 'left out' AND coalesce(amount, 0) >= 0 AND coalesce(quantity, 0) >= 0
    GROUP BY {ORDER_KEY} HAVING count(*) > 1 AND max(amount) > 0
"""
_MAX_DIFFERING = 0.05
"""The share of orders with differing amounts up to which the rest may still be totals."""


def infer_amounts(staged: Staged, options: ExportOptions) -> Amounts | None:
    """Infer whether amounts are per line or per order. None if it makes no difference."""
    if not staged.has("amount"):
        return None
    by_header = {part.columns.amounts for part in staged.parts}
    if options.amounts:
        return options.amounts
    if by_header == {"line"} or not staged.has("order", "product"):
        return None
    found = staged.rows(
        f"SELECT finding, count(*), min(line) FROM ({_MULTI_LINE_ORDERS}) GROUP BY finding"
    )
    orders = {finding: count for finding, count, _ in found}
    if not orders:
        return "order" if by_header == {"order"} else None
    if orders.get("differs", 0) > _MAX_DIFFERING * sum(orders.values()):
        return "line"
    if by_header == {"order"}:
        return "order"
    if options.earlier.amounts:
        return options.earlier.amounts
    as_total = orders.get("given once", 0) + orders.get("is not the price", 0)
    if as_total != orders.get("is the price", 0):
        return "order" if as_total > orders.get("is the price", 0) else "line"
    if not staged.has("order"):
        return "line"
    line = min(line for _, _, line in found)
    header = staged.part_of(line).columns.headers["amount"]
    if "total" in header.casefold() and "differs" not in orders:
        return "order"
    raise TableError(
        f"{staged.place(line)}: {header!r} is the same on each line of the order, and may be "
        "the order's total or each line's own. Settle it with --amounts order or --amounts line."
    )


def price_lines(staged: Staged, amounts: Amounts | None) -> None:
    """Create the view `priced`. Its `worth` is null where a line that counts has no amount."""
    without_quantity = [
        number for number, part in enumerate(staged.parts) if "quantity" not in part.columns.headers
    ]
    own = f"""coalesce(amount,
        price * coalesce(quantity, CASE WHEN list_contains({without_quantity}, part) THEN 1 END))"""
    line_worth = f"""CASE
        WHEN coalesce({own}, 0) = 0 AND refund <> 0 THEN -abs(refund)
        WHEN quantity < 0 THEN -abs({own}) ELSE {own} END"""
    if amounts != "order":
        staged.db.execute(f"CREATE VIEW priced AS SELECT *, {line_worth} AS worth FROM lines")
        return
    # A refund may share its order's number, so each distinct total counts once, by its sign.
    staged.db.execute(f"""
        CREATE TABLE totals AS
        SELECT {ORDER_KEY},
            min(line) FILTER (total >= 0) AS paid_line, sum(total) FILTER (total >= 0) AS paid,
            min(line) FILTER (total < 0) AS repaid_line, sum(total) FILTER (total < 0) AS repaid
        FROM (
            SELECT {ORDER_KEY}, min(line) AS line,
                CASE WHEN max(quantity) < 0 THEN -abs(amount) ELSE amount END AS total
            FROM lines WHERE amount IS NOT NULL AND treatment <> 'left out'
            GROUP BY {ORDER_KEY}, amount
        )
        GROUP BY {ORDER_KEY};

        CREATE VIEW priced AS
        SELECT lines.* REPLACE (coalesce(amount, CASE WHEN paid IS NULL THEN repaid END) AS amount),
            CASE WHEN line = paid_line THEN paid WHEN line = repaid_line THEN repaid
                WHEN coalesce(paid, repaid) IS NOT NULL THEN 0 ELSE {line_worth} END AS worth
        FROM lines LEFT JOIN totals USING ({ORDER_KEY})
    """)
