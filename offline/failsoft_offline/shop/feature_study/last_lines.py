"""The raw columns: what a model would get from each customer's last line, with no features."""

import numpy as np
import pandas as pd

from failsoft_offline.shop.feature_study.candidates import COUNTRY
from failsoft_offline.shop.features import CUTOFF, KEY
from failsoft_offline.shop.orders import Orders, as_frame

_OF_THE_LINE = ("quantity", "price", "amount", COUNTRY, "is_return")
RAW_COLUMNS = (*_OF_THE_LINE, "hours_since")


def with_last_lines(rows: pd.DataFrame, orders: Orders) -> pd.DataFrame:
    """Add to each row the `RAW_COLUMNS` of the last order line strictly before its cutoff."""
    asked = pd.DataFrame({"customer": rows[KEY], "time": rows[CUTOFF].dt.tz_convert(None)})
    asked = asked.astype({"customer": "string[pyarrow]", "time": "datetime64[us]"})
    found = []
    for group in orders.groups("Finding last lines", ["customer", "time", *_OF_THE_LINE]):
        lines = as_frame(group).sort_values("time", kind="stable")
        own = asked[asked["customer"].isin(lines["customer"].unique())]
        last = pd.merge_asof(own, lines, on="time", by="customer", allow_exact_matches=False)
        found.append(last.set_axis(own.index))
    raw = pd.concat([each for each in found if len(each)])[list(_OF_THE_LINE)]
    raw = raw.astype({"is_return": float})
    raw[COUNTRY] = raw[COUNTRY].to_numpy(object, na_value=np.nan)
    return rows.join(raw).assign(hours_since=rows["recency_days"] * 24)
