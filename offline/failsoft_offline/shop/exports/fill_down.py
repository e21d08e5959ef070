"""Copies to every line of an order the fields that only its first line has.

This turns the view `cells` into the view `filled`.
"""

from failsoft_offline.shop.exports.staging import ROW_BITS, TOTAL_LABEL, Staged

_OF_THE_ORDER = ("customer", "status", "payment", "cancelled", "returned", "country")
_LINE_BITS = 56

_CONTINUES = f"""coalesce("order", customer, hour) IS NULL
    AND coalesce(price, amount, quantity) IS NOT NULL
    AND coalesce(NOT regexp_matches(product, {TOTAL_LABEL}), false)"""
_CONTINUED = f"""
    FROM cells WHERE NOT ({_CONTINUES})
    UNION ALL
    SELECT own.* REPLACE (above."order" AS "order", above.customer AS customer,
        above.hour AS hour, above.minutes AS minutes, coalesce(own.status, above.status) AS status)
    FROM (FROM cells WHERE {_CONTINUES}) own
    ASOF LEFT JOIN (FROM cells WHERE hour IS NOT NULL) above ON own.line > above.line
"""
_UNNUMBERED = '"order" IS NULL AND customer IS NOT NULL'
_NUMBERED = f"""
    SELECT continued.* REPLACE (coalesce("order", number) AS "order")
    FROM continued LEFT JOIN (
        SELECT customer, hour, minutes, min("order") AS number FROM continued
        WHERE customer IN (SELECT customer FROM continued WHERE {_UNNUMBERED})
        GROUP BY ALL HAVING min("order") = max("order")
    ) sole ON continued.customer = sole.customer AND continued.hour = sole.hour
        AND continued.minutes IS NOT DISTINCT FROM sole.minutes
"""


def fill_down(staged: Staged) -> None:
    def any_line(condition: str) -> bool:
        return bool(staged.rows(f"FROM cells WHERE {condition} LIMIT 1"))

    # Merged cells leave even the order's number blank, and the line continues the one above.
    continued = _CONTINUED if any_line(_CONTINUES) else "FROM cells"
    # A line that lacks only the number is part of its customer's one order at that time.
    numbered = _NUMBERED if staged.has("order") and any_line(_UNNUMBERED) else "FROM continued"
    staged.db.execute(f"CREATE VIEW continued AS {continued}; CREATE VIEW numbered AS {numbered}")

    roles = [role for role in _OF_THE_ORDER if staged.has(role)]
    blanks = _blanks("hour", *roles)
    inherited = ", ".join(f"coalesce(own.{role}, first.{role}) AS {role}" for role in roles)
    # In a file that someone has sorted, the first line is still the one that has these.
    missing = _blanks("customer", "hour", "amount")
    staged.db.execute(f"""
        CREATE TABLE first_lines AS
        SELECT line, "order", hour, minutes, {", ".join(roles)} FROM numbered
        WHERE line IN (
            SELECT min((({missing}) << {_LINE_BITS}) + line) % (1::BIGINT << {_LINE_BITS})
            FROM numbered
            WHERE "order" IN (SELECT "order" FROM numbered WHERE {blanks} > 0)
            GROUP BY line >> {ROW_BITS}, "order"
            HAVING min({blanks}) < max({blanks})
        );
        CREATE VIEW filled AS
        SELECT own.* REPLACE ({inherited}, coalesce(own.hour, first.hour) AS hour,
            CASE WHEN own.hour IS NULL THEN first.minutes ELSE own.minutes END AS minutes)
        FROM numbered own LEFT JOIN first_lines first
            ON own."order" = first."order" AND own.line >> {ROW_BITS} = first.line >> {ROW_BITS}
            -- Some tills use their numbers again.
            AND coalesce(own.hour = first.hour, true)
            AND coalesce(lower(own.customer) = lower(first.customer), true)
    """)


def _blanks(*columns: str) -> str:
    return " + ".join(f"({column} IS NULL)::BIGINT" for column in columns)
