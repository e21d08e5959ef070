"""Computes the six features and the label at any cutoff, from order lines."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

KEY = "customer_id"
FEATURES = ("recency_days", "frequency", "money", "return_share", "tenure_days", "products")
CUTOFF = "cutoff"
LABEL = "label"
LABEL_WINDOW = timedelta(days=30)

LINE_COLUMNS = ("customer", "time", "order", "product", "amount", "is_return")
"""The columns of an order line that the features need."""

_DAY = np.timedelta64(1, "D")
# Whole millionths add up exactly, so money does not depend on the order of the lines.
_MILLIONTHS = 1e6


def features_at(
    lines: pd.DataFrame, cutoffs: Sequence[datetime], *, labelled: bool = False
) -> pd.DataFrame:
    """Return a row for each cutoff and each customer with a line strictly before it.

    The columns are `CUTOFF`, `KEY` and `FEATURES`. `labelled` adds `LABEL`: whether the customer
    bought within `LABEL_WINDOW` from the cutoff.
    """
    histories = _Histories(lines)
    months = []
    for cutoff in cutoffs:
        moment = pd.Timestamp(cutoff).tz_convert("UTC").as_unit("us")
        rows = histories.features(moment.to_datetime64())
        if labelled:
            rows[LABEL] = histories.buyers(moment.to_datetime64())[rows.index]
        rows.insert(0, CUTOFF, moment)
        months.append(rows)
    return pd.concat(months, ignore_index=True)


class _Histories:
    """Order lines sorted by customer and time, in arrays of shape (n_lines,)."""

    def __init__(self, lines: pd.DataFrame) -> None:
        owners, self._customers = pd.factorize(lines["customer"], sort=True)
        times = lines["time"].to_numpy("datetime64[us]")
        in_order = np.lexsort((times, owners))
        self._owners, self._times = owners[in_order], times[in_order]
        self._starts = self._owners.searchsorted(np.arange(len(self._customers)))
        self._returns = lines["is_return"].to_numpy(bool)[in_order]
        self._amounts = np.round(lines["amount"].to_numpy(float)[in_order] * _MILLIONTHS)
        self._new_orders = self._first_purchases(pd.factorize(lines["order"])[0][in_order])
        self._new_products = self._first_purchases(pd.factorize(lines["product"])[0][in_order])

    def features(self, cutoff: np.datetime64) -> pd.DataFrame:
        """Compute the features at a cutoff, indexed by each customer's position."""
        before = self._times < cutoff
        counts = self._sum(before)
        known = np.flatnonzero(counts)
        first = self._starts[known]
        last = first + counts[known].astype(np.intp) - 1
        columns = {
            KEY: self._customers[known],
            "recency_days": (cutoff - self._times[last]) / _DAY,
            "frequency": self._sum(before & self._new_orders)[known],
            "money": self._sum(np.where(before, self._amounts, 0))[known] / _MILLIONTHS,
            "return_share": self._sum(before & self._returns)[known] / counts[known],
            "tenure_days": (cutoff - self._times[first]) / _DAY,
            "products": self._sum(before & self._new_products)[known],
        }
        return pd.DataFrame(columns, index=known)

    def buyers(self, cutoff: np.datetime64) -> NDArray[np.bool_]:
        within = (self._times >= cutoff) & (self._times < cutoff + np.timedelta64(LABEL_WINDOW))
        return self._sum(within & ~self._returns) > 0

    def _sum(self, per_line: NDArray[Any]) -> NDArray[np.float64]:
        totals: NDArray[np.float64] = np.add.reduceat(per_line, self._starts, dtype=np.float64)
        return totals

    def _first_purchases(self, codes: NDArray[np.intp]) -> NDArray[np.bool_]:
        """Mark the lines that are their customer's first purchase with that code. -1 is no code."""
        bought = np.flatnonzero(~self._returns & (codes >= 0))
        pairs = self._owners[bought] * len(codes) + codes[bought]
        firsts = np.zeros(len(codes), dtype=bool)
        firsts[bought] = ~pd.Index(pairs).duplicated()
        return firsts
