"""Finds event times that a store holds in the wrong zone.

Feast writes UTC without a zone to SQLite and Postgres, and they read it in the writer's zone. No
store records that zone, so only the offline source can show the error.
"""

import calendar
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
from feast import FeatureView
from feast.repo_config import RepoConfig

from failsoft.core.columns import Floats
from failsoft.core.schema import Ids, Schema
from failsoft.store.config import store_type, with_store_timezone
from failsoft.store.reader import Rows
from failsoft_offline.feast_repo.store_reading import equal_cells, read_store

_KEEP_THE_ZONE = ("redis", "dynamodb")
_ZONE_STEP, _WIDEST_SHIFT = 900, 23 * 3600
_TOLERANCE = 1.0
"""Seconds. Some stores keep no fractions."""
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class TimeShift:
    view: str
    seconds: float
    """How much later the store dates the rows than their source does."""
    zones: Sequence[str]
    """The values of `store_timezone` that put it right, the plainest first. There may be none."""

    @property
    def cause(self) -> str:
        return (
            f"The store dates the rows of {self.view} {abs(self.seconds) / 3600:g} h "
            f"{'later' if self.seconds > 0 else 'earlier'} than their source does, so they expire "
            "at the wrong time. Feast wrote them in another time zone than they are read in."
        )

    @property
    def remedy(self) -> str:
        if self.zones:
            return f'Set store_timezone in failsoft.toml to that zone, such as "{self.zones[0]}".'
        return "Run the store, its readers and `feast materialize` in UTC, and fill it anew."


def find_time_shift(
    config: RepoConfig, definition: FeatureView, schema: Schema, ids: Ids, source: Rows
) -> TimeShift | None:
    """Compare one view's stored rows with its `source` rows. Raises `StoreError`."""
    if store_type(config) in _KEEP_THE_ZONE:
        return None
    stored = read_store(config, schema, ids)
    is_due = ~np.isnan(stored.times[0])
    if end := definition.most_recent_end_time:  # A store that is merely behind has no shift.
        is_due &= source.times[0] <= end.timestamp()
    is_same = is_due & equal_cells(stored.values, source.values).all(axis=0)
    shifts = (stored.times[0] - source.times[0])[is_same]
    steps = np.round(shifts / _ZONE_STEP) * _ZONE_STEP
    is_shifted = (steps != 0) & (abs(shifts - steps) <= _TOLERANCE) & (abs(steps) <= _WIDEST_SHIFT)
    if not is_shifted.any() or is_shifted.sum() < _NEARLY_ALL * is_due.sum():
        return None
    if np.ptp(steps[is_shifted]) > 3600:  # Daylight saving gives a zone two shifts, and no more.
        return None
    rows = np.flatnonzero(is_same)[is_shifted]
    written = read_store(with_store_timezone(config, ZoneInfo("UTC")), schema, ids).times[0, rows]
    is_settable = store_type(config) in ("sqlite", "postgres", "hybrid")
    zones = _zones_that_fit(written, source.times[0, rows]) if is_settable else []
    return TimeShift(schema.views[0].name, float(np.median(steps[is_shifted])), zones)


def _zones_that_fit(written: Floats, true: Floats) -> list[str]:
    """The zones whose clocks, at the `written` instants, show the `true` times."""
    pairs = set(zip(written.tolist(), true.tolist(), strict=True))

    def fits(name: str) -> bool:
        shown = (datetime.fromtimestamp(time, ZoneInfo(name)).timetuple() for time, _ in pairs)
        return all(
            abs(calendar.timegm(clock) - time) <= 2 * _TOLERANCE
            for clock, (_, time) in zip(shown, pairs, strict=True)
        )

    named = sorted(name for name in available_timezones() if "/" in name)
    plain_first = sorted(named, key=lambda name: not name.startswith("Etc/GMT"))
    return list(filter(fits, ["UTC", *plain_first]))
