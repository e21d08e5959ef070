"""A sample of a view's rows in the online store, which may have ids that its source lacks."""

import asyncio
import time
from contextlib import suppress

import numpy as np
from feast.repo_config import RepoConfig

from failsoft.core.schema import Id, Schema
from failsoft.errors import StoreError
from failsoft.features.live.layout import Layout
from failsoft.store.listing import open_listing
from failsoft.workspace.forgotten import Forgotten
from failsoft_offline.doctor.samples import CLOCK_SKEW_SECONDS, MOST_ROWS, Sample, has_infinity
from failsoft_offline.feast_repo.store_reading import read_store

_MOST_KEYS_SEEN = 100_000
"""Listing all of a production store would load it."""


def listed_ids(config: RepoConfig, own: Schema) -> list[tuple[Id, ...]]:
    """Some rows of ids from the store's keys, for a schema of one view. Empty if it cannot list."""
    (view,), (group,) = own.views, Layout.of(own).groups
    join_key_of = dict(zip(view.keys, view.join_keys, strict=True))
    found: list[tuple[Id, ...]] = []

    async def collect() -> None:
        async with open_listing(config, [group]) as store:
            if store is None:
                return
            seen = 0
            async for keys in store.scanner.keys():
                for _, own_keys, ids in store.split(keys):
                    by_join_key = dict(zip((key.name for key in group.keys), ids, strict=True))
                    columns = [
                        by_join_key.get(join_key_of.get(key.name, ""), [*nobody] * len(own_keys))
                        for key, nobody in zip(own.keys, own.nobody, strict=True)
                    ]
                    found.extend(zip(*columns, strict=True))
                seen += len(keys)
                if len(found) >= MOST_ROWS or seen >= _MOST_KEYS_SEEN:
                    return

    with suppress(StoreError):
        asyncio.run(collect())
    return found[:MOST_ROWS]


def store_sample(
    config: RepoConfig,
    own: Schema,
    rows_of_ids: list[tuple[Id, ...]],
    forgotten: Forgotten,
    now: float,
) -> Sample | None:
    """The store's rows for these ids that a copy should hold, if any. Raises `StoreError`."""
    if not rows_of_ids:
        return None
    ids = [list(column) for column in zip(*dict.fromkeys(rows_of_ids), strict=True)]
    rows = read_store(config, own, ids)
    (times,) = forgotten.without(own, ids, rows.times)
    is_current = (now - times <= own.ttls[0]) & (
        times <= max(time.time(), now) + CLOCK_SKEW_SECONDS
    )
    kept = np.flatnonzero(is_current & ~has_infinity(rows.values))
    ids = [[column[row] for row in kept] for column in ids]
    return Sample(own, ids, rows.values.take(kept), times[kept], now) if len(kept) else None
