"""The clean lines: those of the view `priced`, and a return for each order that was refunded."""

import duckdb

from failsoft_offline.exports.amounts import ORDER_KEY
from failsoft_offline.exports.options import Amounts
from failsoft_offline.exports.staging import Staged

_OWN_LINES = """
    SELECT line, part, customer, time, day, "order", product, country,
        CASE WHEN isfinite(quantity) THEN quantity END AS quantity,
        CASE WHEN isfinite(price) THEN price END AS price,
        CASE WHEN treatment = 'left out' THEN 0 ELSE worth END AS amount,
        coalesce(least(quantity, amount, worth) < 0, false) AS is_return,
        treatment = 'left out' AS cancelled
    FROM priced WHERE time IS NOT NULL
"""


def clean_lines(
    db: duckdb.DuckDBPyConnection, staged: Staged, amounts: Amounts | None
) -> duckdb.DuckDBPyRelation:
    refunds = ""
    if staged.has("refund", "status", "payment"):
        refunds = f"UNION ALL BY NAME {_refunds(amounts)}"
    return db.sql(f"""
        SELECT part, customer, time, day, "order", product, quantity, price, amount, country,
            is_return, cancelled
        FROM ({_OWN_LINES} {refunds}) ORDER BY line, is_return
    """)


def _refunds(amounts: Amounts | None) -> str:
    """The purchase stays beside its return, so a refunded order is worth the same whether or not
    an earlier export held it as paid. What negative lines have already repaid is not repaid again.
    """
    refunded = """treatment <> 'left out' AND (treatment = 'return' OR refund <> 0)"""
    of_the_order = "min(abs(refund)) = max(abs(refund))"
    if amounts != "order":
        of_the_order += " AND bool_or(abs(refund) <> abs(worth))"
    return f"""
        SELECT * EXCLUDE (repaid), -repaid AS amount, true AS is_return, false AS cancelled
        FROM (
            SELECT {ORDER_KEY}, max(line) AS line, max(time) AS time, min(country) AS country,
                round(CASE WHEN max(abs(refund)) > 0 THEN
                    CASE WHEN {of_the_order} THEN max(abs(refund)) ELSE sum(abs(refund)) END
                        + sum(least(worth, 0))
                    ELSE least(sum(worth), sum(greatest(worth, 0) * (treatment = 'return')::INT))
                END, 6) AS repaid
            FROM priced SEMI JOIN (FROM lines WHERE {refunded}) refunded USING ({ORDER_KEY})
            WHERE treatment <> 'left out'
            GROUP BY {ORDER_KEY}
        )
        WHERE repaid > 0
    """
