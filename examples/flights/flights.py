"""Features and a model for New York's departures of 2013.

Half an hour before a flight is due to leave, will it leave over 15 minutes late?
"""

from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier

ZONE = "America/New_York"
TIME, LABEL = "event_timestamp", "late"
KEYS = {"airport": ["origin"], "airline": ["carrier"], "route": ["carrier", "origin", "dest"]}
PUSHED = ["airport", "airline"]
REQUEST_INPUTS = ["hour", "distance"]
INPUTS = [
    *(f"{view}_{name}" for view in PUSHED for name in ("delay", "late_share", "waiting")),
    *("route_delay", "route_late_share", *REQUEST_INPUTS),
]

type History = Mapping[str, pd.DataFrame]
"""By view, every row that was written to it, in time order."""


def load(file: Path) -> pd.DataFrame:
    """The flights that left, in the order of `TIME`, which is when each is scored."""
    table = pd.read_parquet(file) if file.suffix == ".parquet" else pd.read_csv(file)
    table = table.dropna(subset="dep_delay")
    due = pd.to_datetime(table["time_hour"], utc=True) + pd.to_timedelta(table["minute"], "min")
    flights = table[[*KEYS["route"], *REQUEST_INPUTS, "dep_delay"]].assign(
        due=due,
        left=due + pd.to_timedelta(table["dep_delay"], "min"),
        late=(table["dep_delay"] > 15).astype(int),
        event_timestamp=due - timedelta(minutes=30),
    )
    return flights.sort_values(TIME, kind="stable", ignore_index=True)


def history_of(flights: pd.DataFrame) -> History:
    """Compute each view's rows for the whole year, from what was known at each time."""

    def every(period: str) -> pd.DatetimeIndex:
        return pd.date_range("2013-01-01", "2014-01-01", freq=period, tz=ZONE).tz_convert("UTC")

    return {
        "airport": _view_rows(flights, "airport", every("5min"), timedelta(hours=1)),
        "airline": _view_rows(flights, "airline", every("5min"), timedelta(hours=3)),
        "route": _view_rows(flights, "route", every("D"), timedelta(days=30)),
    }


def with_features(flights: pd.DataFrame, history: History) -> pd.DataFrame:
    """Join each flight to the rows that were current at its `TIME`.

    Feast's `get_historical_features` gives the same, but its file store first joins every flight
    to every row of its airport, which is billions of pairs.
    """
    rows = flights[[TIME, *KEYS["route"], *REQUEST_INPUTS, LABEL]]
    rows = rows.astype({TIME: history["route"][TIME].dtype})
    for view, keys in KEYS.items():
        rows = pd.merge_asof(rows, history[view], on=TIME, by=keys)
    return rows


def split(rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """February to July for training, and October to December for testing."""
    month = (rows[TIME] + timedelta(minutes=30)).dt.tz_convert(ZONE).dt.month
    return rows[month.between(2, 7)], rows[month >= 10]


def fit(rows: pd.DataFrame) -> Any:
    return HistGradientBoostingClassifier(random_state=0).fit(rows[INPUTS], rows[LABEL])


def _view_rows(
    flights: pd.DataFrame, view: str, times: pd.DatetimeIndex, window: timedelta
) -> pd.DataFrame:
    """A row for each time and key, about the departures within `window` before that time."""
    groups = flights.groupby(KEYS[view])
    keys, group = groups.size().index.to_frame(index=False), groups.ngroup().to_numpy()

    def total_until(moments: pd.Series[Any], weights: Any = None) -> NDArray[Any]:
        """The sum over the flights whose moment has come. Shape (n_times * n_keys,)."""
        cells = times.searchsorted(moments) * len(keys) + group
        sums = np.bincount(cells, weights, minlength=(len(times) + 1) * len(keys))
        return sums.reshape(-1, len(keys))[:-1].cumsum(axis=0).ravel()

    def recent(weights: Any = None) -> pd.Series[Any]:
        left = flights["left"]
        return pd.Series(total_until(left, weights) - total_until(left + window, weights))

    rows = pd.DataFrame({TIME: times}).merge(keys, how="cross")
    rows[f"{view}_delay"] = recent(flights["dep_delay"]) / recent()
    rows[f"{view}_late_share"] = recent(flights[LABEL]) / recent()
    if view in PUSHED:
        gone = flights["left"].where(flights["dep_delay"] > 0, flights["due"])
        rows[f"{view}_waiting"] = total_until(flights["due"]) - total_until(gone)
    return rows
