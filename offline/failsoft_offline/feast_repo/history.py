"""Reads a stretch of a view's history, and finds the rows that were current at given times."""

from datetime import datetime, timedelta

import pandas as pd

from failsoft.core.schema import View
from failsoft.features.snapshot import EVENT_TIME
from failsoft_offline.feast_repo.offline_rows import OfflineSource

TIME = EVENT_TIME.name

_ENOUGH_ROWS = 500_000
_ENOUGH_ROWS_PER_ENTITY = 8
_FIRST_WINDOW, _LONGEST_WINDOW = timedelta(hours=1), timedelta(days=180)
_HOURS_PER_DAY = 24


def recent_history(source: OfflineSource, latest: pd.DataFrame) -> pd.DataFrame:
    """Read back from the newest of the `latest` rows, until there are enough rows or 180 days."""
    if latest.empty:
        return in_time_order(latest)
    end = pd.to_datetime(latest[TIME], utc=True).max().ceil("us").to_pydatetime()
    enough = max(_ENOUGH_ROWS, _ENOUGH_ROWS_PER_ENTITY * len(latest))
    window, rows = _FIRST_WINDOW, source.between(end - _FIRST_WINDOW, end)
    # The last hour may have been quiet, so expect at least a row a day from each entity.
    count = max(len(rows), len(latest) / _HOURS_PER_DAY)
    while len(rows) < enough / 2 and window < _LONGEST_WINDOW:
        window = timedelta(seconds=window.total_seconds() * enough / count)
        window = min(window, _LONGEST_WINDOW)
        rows = source.between(end - window, end)
        count = max(len(rows), 1)
    older = latest[pd.to_datetime(latest[TIME], utc=True) < end - window]
    return in_time_order(older, rows)


def history_covering(source: OfflineSource, start: datetime, end: datetime) -> pd.DataFrame:
    """Read every row that was current, and not expired, at some time from `start` to `end`."""
    return in_time_order(source.latest(start, past_ttl=0), source.between(start, end))


def rows_as_of(
    view: View, history: pd.DataFrame, requests: pd.DataFrame, lag: float
) -> pd.DataFrame:
    """For each request, the row that was current `lag` seconds before its `TIME`.

    The result has the requests' index. Its `TIME` is the row's, and null where there was no row.
    """
    keys = list(view.keys)
    asked = requests[keys].assign(_asked=requests[TIME] - timedelta(seconds=lag))
    asked = asked.astype(history[keys].dtypes.to_dict()).sort_values("_asked")
    # Joining positions keeps whole numbers exact where some requests have no row.
    positions = history[[*keys, TIME]].assign(_position=range(len(history)))
    found = pd.merge_asof(asked, positions, left_on="_asked", right_on=TIME, by=keys or None)
    places = found["_position"].set_axis(asked.index).reindex(requests.index)
    known = places.dropna().astype(int)
    rows = history.iloc[known].set_axis(known.index)
    whole = dict.fromkeys(rows.select_dtypes(["integer", "bool"]).columns, object)
    return rows.astype(whole).reindex(requests.index)


def in_time_order(*parts: pd.DataFrame) -> pd.DataFrame:
    """Join rows, with `TIME` in UTC. Rows of the same time keep their order."""
    rows = pd.concat([each for each in parts if len(each)] or parts[:1])
    rows[TIME] = utc_times(rows[TIME])
    return rows.dropna(subset=TIME).sort_values(TIME, kind="stable", ignore_index=True)


def utc_times(times: pd.Series[pd.Timestamp]) -> pd.Series[pd.Timestamp]:
    """One dtype for all times, since `merge_asof` joins no others."""
    return pd.to_datetime(times, utc=True).dt.as_unit("us")
