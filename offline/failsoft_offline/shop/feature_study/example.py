"""One customer's order lines, and the six features computed from them.

Reports are shared and `forget` does not erase them, so they hold no customer id, order number,
product code or date.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

import pandas as pd

from failsoft_offline.shop.features import FEATURES, KEY, LABEL, LINE_COLUMNS, features_at
from failsoft_offline.shop.orders import Orders, as_frame

_IDEAL_LINES = 8


@dataclass(frozen=True)
class Line:
    days_before: float
    order: int | None
    product: int | None
    """Orders and products are numbered from 1, as they first appear."""
    amount: float
    is_return: bool


@dataclass(frozen=True)
class Example:
    lines: list[Line]
    features: dict[str, float]
    bought: bool


def example_at(orders: Orders, cutoff: datetime) -> Example:
    """Pick a customer with few lines, preferably with several orders and a return."""
    moment = pd.Timestamp(cutoff).tz_convert(None)
    groups = map(as_frame, orders.groups("Choosing an example", LINE_COLUMNS))
    lines = next(group for group in groups if (group["time"] < moment).any())
    earlier = lines[lines["time"] < moment]
    rows = features_at(lines, [cutoff], labelled=True).set_index(KEY)
    penalty = (
        (earlier["customer"].value_counts() - _IDEAL_LINES).abs()
        + 3 * (rows["frequency"] < 2)
        + 3 * (rows["return_share"] == 0)
    )
    customer = penalty.sort_index().idxmin()
    own, row = earlier[earlier["customer"] == customer], rows.loc[[customer]].iloc[0]
    shown = map(
        Line,
        ((moment - pd.DatetimeIndex(own["time"])) / timedelta(days=1)).tolist(),
        _numbered(own["order"]),
        _numbered(own["product"]),
        own["amount"].tolist(),
        own["is_return"].tolist(),
        strict=False,
    )
    return Example(list(shown), {name: float(row[name]) for name in FEATURES}, bool(row[LABEL]))


def _numbered(names: pd.Series) -> list[int | None]:
    return [code + 1 or None for code in pd.factorize(names)[0].tolist()]
