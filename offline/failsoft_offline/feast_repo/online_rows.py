"""Adds the online store's rows to the snapshot's. Pushed rows may be only there."""

import asyncio
import time
from collections import defaultdict
from contextlib import suppress

import numpy as np
import pandas as pd
from feast.repo_config import RepoConfig

from failsoft.core.cells import python_column, seconds_of
from failsoft.core.packed import messages_of
from failsoft.core.schema import Ids, Schema, View
from failsoft.errors import StoreError
from failsoft.features.live.layout import Layout
from failsoft.features.snapshot import EVENT_TIME, SEEN
from failsoft.store.listing import open_listing
from failsoft.store.reader import Rows, join_rows
from failsoft.workspace.forgotten import Forgotten
from failsoft_offline.feast_repo.offline_rows import Frames

_TIME = EVENT_TIME.name
_ROUNDING_SECONDS = 1
"""Some stores keep whole seconds, so the same row can look a little older there."""


def with_online_rows(
    config: RepoConfig, schema: Schema, offline: Frames, forgotten: Forgotten
) -> Frames:
    """For each entity, the online store's row unless the offline one is newer.

    A store that is out of reach, or that cannot be listed, adds nothing.
    """
    began, layout = time.time(), Layout.of(schema)
    tables: dict[str, pd.DataFrame] = {}
    with suppress(StoreError):
        tables = asyncio.run(_read_tables(config, layout, forgotten))
    return {
        view.name: _newer(view, offline[view.name], tables[view.table].assign(**{SEEN: began}))
        if view.table in tables
        else offline[view.name]
        for view in schema.views
    }


async def _read_tables(
    config: RepoConfig, layout: Layout, forgotten: Forgotten
) -> dict[str, pd.DataFrame]:
    """By table: the join keys, the features under Feast's names, and the event time."""
    pages: dict[int, list[tuple[Ids, Rows]]] = defaultdict(list)
    async with open_listing(config, layout.groups) as store:
        if store is None:
            return {}
        async for keys in store.scanner.keys():
            for group, _, ids in store.split(keys):
                pages[id(group)].append((ids, await store.read(group, ids)))
                if not store.is_answering:
                    raise StoreError("the store stopped answering")
    tables = {}
    for group in layout.groups:
        if own := pages[id(group)]:
            ids = [[each for ids, _ in own for each in ids[key]] for key in range(len(group.keys))]
            rows = join_rows([rows for _, rows in own])
            times = forgotten.without(group, ids, rows.times)
            if group.has_model:  # A corrupt row must not replace the offline one.
                times = np.where(group.any_by_view(np.isinf(rows.values.numbers)), np.nan, times)
            for view, own_times in zip(group.views, times, strict=True):
                frame = _frame(group, view, ids, rows)
                frame[_TIME] = pd.to_datetime(np.round(own_times * 1e6), unit="us", utc=True)
                if not (frame := frame.dropna(subset=_TIME)).empty:
                    tables[view.name] = frame
    return tables


def _frame(group: Schema, view: View, ids: Ids, rows: Rows) -> pd.DataFrame:
    columns: dict[str, object] = dict(zip(view.keys, ids, strict=False))
    for feature in view.features:
        cells = rows.values.cells(group.column_index[feature.name])
        if feature.is_packed:  # As messages, since JSON would not come back the same from Python.
            cells = np.fromiter(messages_of(cells), object, len(cells))
        elif not feature.type.startswith("float"):
            cells = np.fromiter(python_column(feature, cells), object, len(cells))
        columns[feature.name] = cells
    return pd.DataFrame(columns)


def _newer(view: View, offline: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """`table` has the store's names for the view's columns."""
    names = dict(zip(view.keys, view.join_keys, strict=True)) | {_TIME: _TIME, SEEN: SEEN}
    names |= {each.name: f"{view.table}:{each.feast_name}" for each in view.features}
    online = pd.DataFrame({name: table[stored] for name, stored in names.items()})
    own = offline.astype(online.dtypes[online.dtypes == "object"].to_dict())
    own[_TIME] = pd.to_datetime(own[_TIME], utc=True)
    both = pd.concat([each for each in (own, online) if len(each)], ignore_index=True)
    order = seconds_of(both[_TIME]) + _ROUNDING_SECONDS * both[SEEN].notna().to_numpy()
    in_order = both.take(np.argsort(order, stable=True))
    return in_order.drop_duplicates(list(view.keys), keep="last") if view.keys else in_order[-1:]
