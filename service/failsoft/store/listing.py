"""Reads all of a store's rows, on connections that no request uses."""

import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from feast.repo_config import RepoConfig
from msgspec.structs import replace

from failsoft.core.schema import Ids, Schema
from failsoft.store.breaker import BreakerConfig
from failsoft.store.factory import reader_for, scanner_for
from failsoft.store.keys import EntityKeys
from failsoft.store.reader import Reader, Rows
from failsoft.store.scanner import Scanner

_PATIENT = BreakerConfig(deadline_seconds=5, failures_to_open=1, is_logged=False)


class StoreListing:
    """A store's keys, and the rows for them. It takes one schema for each set of join keys."""

    def __init__(
        self, config: RepoConfig, groups: Sequence[Schema], reader: Reader, scanner: Scanner
    ) -> None:
        self.scanner, self._reader = scanner, reader
        self._groups = [(it, EntityKeys(it, it.key_groups[0], config)) for it in groups]
        self._readers = {id(each): reader.for_schema(each) for each in groups}

    @property
    def is_answering(self) -> bool:
        return not any(breaker.failure for breaker in self._reader.breakers)

    @property
    def connected_at(self) -> float:
        return self._reader.connected_at

    def split(self, keys: Sequence[bytes]) -> Iterator[tuple[Schema, list[bytes], Ids]]:
        """Each schema that some of the keys belong to, with those keys and their ids."""
        for schema, entity_keys in self._groups:
            own, ids = entity_keys.parse(keys)
            if own:
                yield schema, own, ids or [[0] * len(own)]

    async def read(self, schema: Schema, ids: Ids) -> Rows:
        return await self._readers[id(schema)].read(ids, time.monotonic())


@asynccontextmanager
async def open_listing(
    config: RepoConfig, groups: Sequence[Schema]
) -> AsyncIterator[StoreListing | None]:
    """Yields None for a store that cannot be listed, or that bills by the read."""
    reader = reader_for(config, groups[0], _PATIENT)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(reader.close)
        if scanner := scanner_for(config, _joined(groups), reader):
            stack.push_async_callback(scanner.close)
            await reader.open()
        yield StoreListing(config, groups, reader, scanner) if scanner else None


def _joined(groups: Sequence[Schema]) -> Schema:
    keys = tuple(dict.fromkeys(key for group in groups for key in group.keys))
    views = tuple(view for group in groups for view in group.views)
    return replace(groups[0], keys=keys, views=views)
