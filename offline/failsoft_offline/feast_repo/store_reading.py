"""Reads an online store as the service does, for the commands that check one."""

import asyncio
from collections.abc import Awaitable, Callable
from statistics import median
from time import monotonic
from typing import Any

import numpy as np
from feast.repo_config import RepoConfig
from numpy.typing import NDArray

from failsoft.core.columns import Columns
from failsoft.core.outcomes import Mask
from failsoft.core.packed import json_values, messages_of
from failsoft.core.schema import Ids, Schema
from failsoft.errors import StoreError
from failsoft.store.breaker import BreakerConfig
from failsoft.store.factory import reader_for
from failsoft.store.reader import Rows

_LONG_DEADLINE = BreakerConfig(deadline_seconds=5, failures_to_open=1)
_TIMED_READS, _TIMED_SECONDS = 15, 3
_Read = Callable[[Ids], Awaitable[Rows]]


def read_store(config: RepoConfig, schema: Schema, ids: Ids) -> Rows:
    """Raises `StoreError` if the store gives no answer."""
    return _with_reader(config, schema, lambda read: read(ids))


def round_trip_seconds(config: RepoConfig, schema: Schema, ids: Ids) -> float:
    """The median time to read these ids on an open connection. Raises `StoreError`."""

    async def time_reads(read: _Read) -> float:
        times: list[float] = []
        while len(times) < _TIMED_READS and sum(times) < _TIMED_SECONDS:
            started = monotonic()
            await read(ids)
            times.append(monotonic() - started)
        return median(times)

    return _with_reader(config, schema, time_reads)


def equal_cells(one: Columns, other: Columns) -> Mask:
    """Two nulls are equal. Shape (n_features, n_rows)."""
    same = [_cells(one, column) == _cells(other, column) for column in range(len(one.features))]
    return np.asarray(np.array(same) | (one.missing() & other.missing()))


def _cells(values: Columns, column: int) -> NDArray[Any]:
    """A list or a map has several encodings, so it is compared as `feast serve` writes it."""
    cells = values.cells(column)
    if values.features[column].is_packed:
        return np.fromiter(json_values(messages_of(cells)), object)
    return cells


def _with_reader[T](config: RepoConfig, schema: Schema, use: Callable[[_Read], Awaitable[T]]) -> T:
    reader = reader_for(config, schema, _LONG_DEADLINE)

    async def read(ids: Ids) -> Rows:
        rows = await reader.read(ids, monotonic())
        if causes := [breaker.failure.cause for breaker in reader.breakers if breaker.failure]:
            raise StoreError(causes[0].rstrip("."))
        return rows

    async def run() -> T:
        try:
            await reader.open()
            return await use(read)
        finally:
            await reader.close()

    return asyncio.run(run())
