"""Reads Feast's hybrid store, in which a tag on each view names the store that holds it."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Self

import numpy as np
from feast.infra.online_stores.hybrid_online_store.hybrid_online_store import HybridOnlineStore
from feast.repo_config import RepoConfig

from failsoft.core.columns import Columns
from failsoft.core.schema import Ids, Schema, View
from failsoft.errors import SettingsError
from failsoft.store.breaker import CircuitBreaker
from failsoft.store.config import store_timezone, with_store_timezone
from failsoft.store.feast_views import feast_view
from failsoft.store.reader import Reader, Rows


class HybridReader:
    """Each store has its own reader and breaker, so a failure costs only that store's views."""

    def __init__(
        self, config: RepoConfig, schema: Schema, reader_for: Callable[[str, Schema], Reader]
    ) -> None:
        """`reader_for` takes a store's name, and the schema of its views."""
        self._config = config
        by_store: dict[str, list[View]] = {}
        for view in schema.views:
            store = store_of(config, view.name, feast_view(schema, view).tags)
            by_store.setdefault(store, []).append(view)
        self._readers = {
            name: reader_for(name, Schema(schema.keys, tuple(views), schema.inputs))
            for name, views in by_store.items()
        }
        views = [view for own in by_store.values() for view in own]
        columns = [feature for view in views for feature in view.features]
        self._view_order = [views.index(view) for view in schema.views]
        self._column_order = [columns.index(feature) for feature in schema.stored_columns]

    @property
    def breakers(self) -> Sequence[CircuitBreaker]:
        return [breaker for reader in self._readers.values() for breaker in reader.breakers]

    @property
    def connected_at(self) -> float:
        return max(reader.connected_at for reader in self._readers.values())

    def for_schema(self, schema: Schema) -> Self:
        return type(self)(self._config, schema, lambda name, it: self._readers[name].for_schema(it))

    async def open(self) -> None:
        await asyncio.gather(*(reader.open() for reader in self._readers.values()))

    async def close(self) -> None:
        await asyncio.gather(*(reader.close() for reader in self._readers.values()))

    async def read(self, ids: Ids, arrived: float) -> Rows:
        parts = await asyncio.gather(*(each.read(ids, arrived) for each in self._readers.values()))
        values = reduce(Columns.append, (part.values for part in parts)).select(self._column_order)
        times = np.vstack([part.times for part in parts])[self._view_order]
        failures = np.vstack(
            [
                np.zeros(it.times.shape, np.uint8) if it.failures is None else it.failures
                for it in parts
            ]
        )
        return Rows(values, times, failures[self._view_order] if failures.any() else None)


def config_of(config: RepoConfig, store: str) -> RepoConfig:
    """The configuration of one of the hybrid store's parts."""
    part = RepoConfig(**HybridOnlineStore()._prepare_repo_conf(config, store))
    return with_store_timezone(part, store_timezone(config))


def store_of(config: RepoConfig, view: str, tags: Mapping[str, str]) -> str:
    """The name of the store that a view's tags give. Raises `SettingsError` if there is none."""
    tag = config.online_store.routing_tag
    name = tags.get(tag, "").lower()
    stores = [each.type.split(".")[-1].lower() for each in config.online_store.online_stores or ()]
    if name not in stores:
        raise SettingsError(
            f"The hybrid store cannot tell where {view} is. In Feast, give that view the tag "
            f"{tag}, with one of: {', '.join(stores)}. Then run `failsoft adopt` again."
        )
    return name
