"""A simulated shop: seeded, with long-tailed spending, returns, churn and new customers."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd

END = datetime(2026, 1, 1, tzinfo=UTC)
FIRST_ID = 12346
REGULAR = 12349
"""A customer who is there from the start and keeps buying, whatever the seed."""

_PRODUCTS = 2000
_COUNTRIES = {"United Kingdom": 0.7, "Germany": 0.12, "France": 0.1, "Ireland": 0.08}


def simulate(
    customers: int = 4000,
    *,
    seed: int = 0,
    days: int = 731,
    end: datetime = END,
    basket: float = 6.0,
    first_id: int = FIRST_ID,
) -> pd.DataFrame:
    """Generate the lines of the `days` before `end`, in time order, under the order store's names.

    Ids are consecutive from `first_id`, and each customer has an order. A customer has about five
    orders, with about `basket` lines each.
    """
    random = np.random.default_rng([seed, first_id])
    ids = np.arange(first_id, first_id + customers)
    buyer, day = _orders(random, ids == REGULAR, days)
    spending = random.lognormal(0, 0.6, customers)[buyer]
    order = np.repeat(np.arange(len(buyer)), 1 + random.poisson((basket - 1) * spending / 1.2))
    product = (_PRODUCTS * random.random(len(order)) ** 3).astype(int)
    quantity = np.ceil(random.lognormal(0.5, 0.9, len(order)) * spending[order])
    catalogue = np.random.default_rng(seed).lognormal(1.5, 0.9, _PRODUCTS).round(2)
    purchases = pd.DataFrame(
        {"buyer": buyer[order], "day": day[order], "number": 2 * order, "product": product}
    ).assign(quantity=quantity, price=catalogue[product])

    return_rate = random.beta(0.4, 10, customers)[buyer[order]]
    sent_back = random.random(len(order)) < return_rate
    returns = purchases.assign(
        day=(day + random.uniform(2, 20, len(day)))[order], number=2 * order + 1, quantity=-quantity
    )[sent_back]
    lines = pd.concat([purchases, returns[returns["day"] < days]], ignore_index=True)
    lines = lines.sort_values("day", kind="stable", ignore_index=True)

    country = random.choice(list(_COUNTRIES), customers, p=list(_COUNTRIES.values()))
    minutes = pd.to_timedelta((lines["day"] * 24 * 60).astype(int), unit="min")
    return pd.DataFrame(
        {
            "customer": ids.astype(str).astype(object)[lines["buyer"]],
            "time": minutes + (end - timedelta(days=days)),
            "order": (lines["number"] + 100_000).astype(str),
            "product": np.array([f"P{n:04}" for n in range(_PRODUCTS)], object)[lines["product"]],
            "quantity": lines["quantity"],
            "price": lines["price"],
            "country": country.astype(object)[lines["buyer"]],
        }
    )


def _orders(
    random: np.random.Generator, regular: np.ndarray, days: int
) -> tuple[np.ndarray, np.ndarray]:
    """Draw each order's customer and day. Customers buy at their own rate until they churn."""
    count = len(regular)
    joined = np.where(random.random(count) < 0.3, days / 12, days) * random.random(count)
    pace = random.lognormal(np.log(1 / 110), 1.0, count)
    stay = random.exponential(450, count) * (pace * 110) ** 0.3
    joined[regular], pace[regular], stay[regular] = days / 50, 1 / 60, days
    stay = np.minimum(stay, days - joined)
    again = np.repeat(np.arange(count), random.poisson(pace * stay) + 2 * regular)
    later = joined[again] + stay[again] * random.random(len(again))
    return np.concatenate([np.arange(count), again]), np.concatenate([joined, later])
