"""The clean lines: those of the view `priced`, and a return for each order that was refunded."""

import duckdb

from failsoft_offline.shop.exports.amounts import ORDER_KEY
from failsoft_offline.shop.exports.options import Amounts
from failsoft_offline.shop.exports.staging import Staged

_OWN_LINES = """
    SELECT line, part, customer, day, "order", product, country,
        CASE WHEN worth < 0 AND treatment <> 'left out' THEN greatest(time, refunded) ELSE time END
            AS time,
        CASE WHEN isfinite(quantity) THEN quantity END AS quantity,
        CASE WHEN isfinite(price) THEN price END AS price,
        CASE WHEN treatment = 'left out' THEN 0 ELSE worth END AS amount,
        coalesce(least(quantity, amount, worth) < 0, false) AS is_return,
        treatment = 'left out' AS cancelled
    FROM priced WHERE priced.time IS NOT NULL
"""


def clean_lines(staged: Staged, amounts: Amounts | None) -> duckdb.DuckDBPyRelation:
    refunds = ""
    if staged.has("refund", "status", "payment", "returned"):
        refunds = f"UNION ALL BY NAME ({_refunds(amounts)})"
    return staged.db.sql(f"""
        SELECT part, customer, time, day, "order", product, quantity, price, amount, country,
            is_return, cancelled
        FROM ({_OWN_LINES} {refunds}) ORDER BY line, is_return
    """)


def _refunds(amounts: Amounts | None) -> str:
    """Build the query for one return line per refunded order.

    The purchase stays beside its return, so a refunded order is worth the same whether or not
    an earlier export held it as paid. What negative lines have already repaid is not repaid again.
    The return keeps its order's `day`, by which a later copy of the order finds it.
    """
    is_refunded = """treatment <> 'left out' AND (treatment = 'return' OR refund <> 0)"""
    of_the_order = "min(abs(refund)) = max(abs(refund))"
    if amounts != "order":
        of_the_order += " AND bool_or(abs(refund) <> abs(worth))"
    return f"""
        WITH orders AS (
            SELECT {ORDER_KEY}, max(line) AS line, greatest(max(time), max(refunded)) AS time,
                min(country) AS country, sum(worth) AS net, sum(least(worth, 0)) AS negative,
                CASE WHEN {of_the_order} THEN max(abs(refund)) ELSE sum(abs(refund)) END AS stated,
                sum(greatest(worth, 0) * (treatment = 'return')::INT) AS returned
            FROM priced SEMI JOIN (FROM lines WHERE {is_refunded}) USING (part, "order", customer)
            WHERE treatment <> 'left out'
            GROUP BY {ORDER_KEY}
        ), repayments AS (
            SELECT *, coalesce(sum(least(net, 0)) OVER later_days, 0) AS later,
                round(CASE WHEN stated > 0 THEN stated + negative + later
                    ELSE least(net + later, returned) END, 6) AS repaid
            FROM orders
            WINDOW later_days AS (PARTITION BY part, "order", customer ORDER BY day
                ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING)
        )
        SELECT {ORDER_KEY}, line, time, country,
            -repaid AS amount, true AS is_return, false AS cancelled
        FROM repayments
        WHERE repaid > 0
    """
