"""Sets an adopted model's limits on lag, from the recent history of its views."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn.metrics import pairwise_distances_argmin

from failsoft.core.cells import cells_of, pandas_column
from failsoft.core.schema import Schema, View
from failsoft.errors import SnapshotError
from failsoft.model.manifest import Manifest
from failsoft.model.runner import Runner
from failsoft_offline.evaluation.lag_limits import MOST_REQUESTS, measure_limits
from failsoft_offline.evaluation.sampling import fixed_sample
from failsoft_offline.feast_repo.history import TIME, recent_history, rows_as_of, utc_times
from failsoft_offline.feast_repo.offline_rows import Frames, OfflineSource
from failsoft_offline.jobs.progress import progress, track

UNMEASURED_PUSH_LIMIT = 900.0
_SHORTEST_LAG = 15.0
_MOMENTS = 40_000
"""How many moments of the history the training rows choose their nearest from."""


@dataclass(frozen=True)
class LagLimit:
    seconds: float | None
    """None for no limit."""
    basis: Literal["measured", "whole history", "no history", "unreadable"]
    """With "whole history", the next step was not clearly better at any lag that was tried."""


def lag_limits(
    runner: Runner,
    sources: Mapping[str, OfflineSource],
    latest: Frames,
    training: pd.DataFrame | None,
) -> dict[str, LagLimit]:
    """Return each view's limit. `latest` has each entity's latest row, by view."""
    views = runner.manifest.schema.views
    read = {}
    for view in track(views, "Reading the views' history"):
        with suppress(SnapshotError):  # A custom offline store may give only the latest rows.
            read[view] = recent_history(sources[view.name], latest[view.name])
    histories = {view: rows for view, rows in read.items() if len(_changes(view, rows))}
    pushed = {view.name for view in views if sources[view.name].is_pushed}
    fixed = {
        it.name: UNMEASURED_PUSH_LIMIT for it in views if it not in histories and it.name in pushed
    }
    with progress("Measuring the limits on lag"):
        measured = _measure(runner, histories, training, fixed) if histories else None
    limits = {it: _limit(it, histories.get(it), measured, it.name in pushed) for it in views}
    return {
        view.name: limit if view in read else replace(limit, basis="unreadable")
        for view, limit in limits.items()
    }


def _limit(
    view: View, history: pd.DataFrame | None, measured: Mapping[str, float] | None, is_pushed: bool
) -> LagLimit:
    unmeasured = LagLimit(UNMEASURED_PUSH_LIMIT if is_pushed else None, "no history")
    if history is None or measured is None:
        return unmeasured
    if view.name not in measured:
        tried = max(_span(view, history), UNMEASURED_PUSH_LIMIT)
        return LagLimit(tried if is_pushed else None, "whole history")
    # A nightly backfill says nothing of how fast the pushes between two nights go out of date.
    step = history[TIME].drop_duplicates().diff().median().total_seconds()
    if is_pushed and UNMEASURED_PUSH_LIMIT < measured[view.name] < step:
        return unmeasured
    return LagLimit(measured[view.name], "measured")


def _measure(
    runner: Runner,
    histories: Mapping[View, pd.DataFrame],
    training: pd.DataFrame | None,
    fixed: Mapping[str, float],
) -> dict[str, float] | None:
    """None if the views have no moment and no ids in common."""
    moments = _moments(histories)
    if moments.empty:
        return None
    requests = _requests(runner.manifest, moments, training)
    longest = max(_span(view, rows) for view, rows in histories.items())
    doublings = np.arange(np.log2(max(longest / _SHORTEST_LAG, 1)))
    lags = [*(_SHORTEST_LAG * 2**doublings).tolist(), longest]
    needed = {view: _of_entities(view, rows, requests) for view, rows in histories.items()}

    def older_rows(lag: float) -> dict[str, pd.DataFrame]:
        return {view.name: rows_as_of(view, rows, requests, lag) for view, rows in needed.items()}

    return measure_limits(runner, requests, older_rows, lags, fixed)


def _changes(view: View, history: pd.DataFrame) -> pd.DataFrame:
    """The rows that replaced an earlier row of their entity, with its time in `_before`."""
    versions = history[[*view.keys, TIME]].drop_duplicates()
    times = versions.groupby(list(view.keys))[TIME] if view.keys else versions[TIME]
    return versions.assign(_before=times.shift(), _after=times.shift(-1)).dropna(subset="_before")


def _span(view: View, history: pd.DataFrame) -> float:
    """The seconds that the history covers."""
    changes = _changes(view, history)
    return float((changes[TIME].max() - changes["_before"].min()).total_seconds())


def _moments(histories: Mapping[View, pd.DataFrame]) -> pd.DataFrame:
    """Draw times and ids for which every view has a row, with those rows' features."""
    random, parts = np.random.default_rng(0), []
    for view, history in histories.items():
        # Leave out the earliest changes, so that there is history before each moment.
        changes = _changes(view, history)
        changes = changes[changes[TIME] >= changes[TIME].iloc[len(changes) // 4]]
        drawn = changes.sample(_MOMENTS // len(histories), replace=True, random_state=random)
        lasted = (drawn["_after"] - drawn[TIME]).fillna(drawn[TIME] - drawn["_before"])
        times = utc_times(drawn[TIME] + lasted * random.random(len(drawn)))
        part = drawn[list(view.keys)].assign(**{TIME: times.array})
        for other in sorted(histories, key=lambda it: -len(it.keys)):
            part = _with_keys(part, histories[other][list(other.keys)], random)
        parts.append(part)
    moments: pd.DataFrame = pd.concat(parts, ignore_index=True)
    for view, history in histories.items():
        rows = rows_as_of(view, history, moments, 0).dropna(subset=TIME)
        moments = moments.join(rows[[each.name for each in view.features]], how="inner")
    return moments


def _with_keys(rows: pd.DataFrame, ids: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    """Add the keys that `rows` lack, from a random row of `ids` that agrees in the other keys."""
    if set(ids) <= set(rows):
        return rows
    shared = ["_all", *(key for key in ids if key in rows)]
    ids = ids.drop_duplicates().assign(_all=0)
    groups = ids.groupby(shared)
    rows = rows.assign(_all=0).merge(groups.size().reset_index(name="_choice"), on=shared)
    rows["_choice"] = random.integers(rows["_choice"].to_numpy())
    rows = rows.merge(ids.assign(_choice=groups.cumcount()), on=[*shared, "_choice"])
    return rows.drop(columns=["_all", "_choice"])


def _requests(
    manifest: Manifest, moments: pd.DataFrame, training: pd.DataFrame | None
) -> pd.DataFrame:
    """Rows like those that the model will score, each with a time and ids in the history.

    Each training row takes the moment that is most like it. Nights and idle entities then count
    as little as they do in real traffic, and the request's own inputs fit the stored features.
    """
    if training is None:
        requests = moments.iloc[fixed_sample(len(moments), MOST_REQUESTS)].reset_index(drop=True)
    else:
        rows = training.iloc[fixed_sample(len(training), MOST_REQUESTS)].reset_index(drop=True)
        requests = moments.iloc[_nearest(manifest.schema, rows, moments)].reset_index(drop=True)
        requests = requests.join(rows[rows.columns.difference(requests.columns)])
    schema, typical = manifest.schema, manifest.typical_row
    rest: dict[str, Any] = {
        key.name: typical.get(key.name, nobody)
        for key, (nobody,) in zip(schema.keys, schema.nobody, strict=True)
    }
    rest |= {
        it.name: pandas_column(it, np.array([typical[it.name]], object))[0] for it in schema.columns
    }
    return requests.assign(**{name: cell for name, cell in rest.items() if name not in requests})


def _nearest(schema: Schema, rows: pd.DataFrame, moments: pd.DataFrame) -> Any:
    """For each row, the position of the moment whose numeric features are closest.

    Each table is ranked by itself. By value, a busy season's rows would match a calm season's
    rare peaks, which pass sooner than real ones.
    """
    numeric = [it for it in schema.stored_columns if it.is_number or it.type == "bool"]
    shared = [it for it in numeric if it.name in rows and it.name in moments]
    random = np.random.default_rng(0)

    def points(table: pd.DataFrame) -> Any:
        cells = (pd.Series(cells_of(it, table[it.name]), dtype=float) for it in shared)
        noise = random.random(len(table)) / 100  # It picks among moments that are equally close.
        return np.column_stack([noise, *(it.rank(pct=True).fillna(-1) for it in cells)])

    return pairwise_distances_argmin(points(rows), points(moments))


def _of_entities(view: View, history: pd.DataFrame, requests: pd.DataFrame) -> pd.DataFrame:
    for key in view.keys:
        history = history[history[key].isin(requests[key])]
    return history
