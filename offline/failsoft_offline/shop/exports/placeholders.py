"""Stopping at a customer id that many buyers share, such as `Walk-in` or a masked address."""

from shlex import quote

from failsoft_offline.shop.exports.headers import spelled
from failsoft_offline.shop.exports.options import ExportOptions
from failsoft_offline.shop.exports.staging import Staged
from failsoft_offline.tabular.errors import TableError

_MIN_BUYERS = 5
"""One customer's name or address may change, or be spelled in a few ways, but not this often."""
_MIN_CUSTOMERS = 20
_TIMES_THE_NEXT = 10

_SUSPECTS = f"""
    WITH ids AS (
        SELECT lower(customer) AS id, min(line) AS line, min(customer) AS written,
            count(DISTINCT coalesce("order", concat(hour, minutes))) AS orders,
            count(DISTINCT lower(buyer)) AS buyers
        FROM cells WHERE customer IS NOT NULL GROUP BY ALL
    )
    SELECT written, line, orders, buyers FROM ids
    WHERE (buyers >= {_MIN_BUYERS} AND buyers * 2 > orders)
        OR ($addresses AND NOT contains(id, '@') AND if(buyers > 0, buyers, orders) > 1
            AND EXISTS (FROM ids WHERE contains(id, '@')))
        OR ($is_first_file AND buyers <> 1 AND (SELECT count(*) FROM ids) > {_MIN_CUSTOMERS}
            AND orders > {_TIMES_THE_NEXT} * (SELECT max(orders, 2)[2] FROM ids))
    ORDER BY line
"""


def check_placeholders(staged: Staged, options: ExportOptions) -> None:
    headers = staged.parts[0].columns.headers
    parameters = {
        "addresses": "mail" in spelled(headers["customer"]),
        "is_first_file": not options.earlier.last_used,
    }
    settled = options.customer_choices
    for customer, line, orders, buyers in staged.rows(_SUSPECTS, parameters):
        if settled.keys().isdisjoint({customer.lower(), "*"}):
            other = staged.part_of(line).columns.headers.get("buyer")
            beside = f" and {buyers:,} different values of {other!r}" if buyers > 1 else ""
            raise TableError(
                f"{staged.place(line)}, column {headers['customer']!r}: {customer!r} has "
                f"{orders:,} orders{beside}, and may be a placeholder for many buyers. Leave its "
                f"lines out with --customer {quote(f'{customer}=guest')}, keep it with --customer "
                f"{quote(f'{customer}=real')}, or name another column with --column customer=NAME."
            )
