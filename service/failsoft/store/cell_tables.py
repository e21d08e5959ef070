"""Feast's layout in a database: a table for each view, which holds each cell with its own time."""

import math
from abc import abstractmethod
from collections import defaultdict
from collections.abc import AsyncIterator, Hashable, Iterable, Sequence
from itertools import repeat

import numpy as np
from feast.repo_config import RepoConfig

from failsoft.core.outcomes import ERROR
from failsoft.core.schema import Ids, Schema, View
from failsoft.store.keys import EntityKeys
from failsoft.store.protos import decode_rows
from failsoft.store.reader import Rows
from failsoft.store.scanner import Scanner

type StoredCell[K] = tuple[int, K, str, bytes | None, float]
"""The view's position, the row's key, the feature's name, its `Value`, and its event time."""

UNREADABLE = math.inf
"""The time of a cell whose row gets the failure `ERROR`."""
KEYS_PER_PAGE = 500


class CellTables:
    """Where a schema's rows are, and how their cells become `Rows`."""

    def __init__(self, schema: Schema, config: RepoConfig) -> None:
        self.names = [table_name(config, view) for view in schema.views]
        groups = enumerate(schema.key_groups)
        group_of = {view: group for group, each in groups for view in each.views}
        self.groups = [group_of[view] for view in range(len(schema.views))]
        """For each view, the position of its key group."""
        self._schema = schema
        self._entity_keys = [EntityKeys(schema, each, config) for each in schema.key_groups]

    def keys(self, ids: Ids) -> list[list[bytes]]:
        """For each key group, each row's entity key."""
        return [each.of(ids, slice(0, len(ids[0]))) for each in self._entity_keys]

    def rows[K: Hashable](
        self, keys: Sequence[Sequence[K]], cells: Iterable[StoredCell[K]]
    ) -> Rows:
        """Decode cells, which may come in any order. `keys` has each key group's rows."""
        views = self._schema.views
        values: list[dict[str, dict[K, bytes | None]]] = [defaultdict(dict) for _ in views]
        newest: list[dict[K, float]] = [{} for _ in views]
        for view, key, name, value, time in cells:
            values[view][name][key] = value
            # The newest, since a feature that has left the view keeps its last cell for ever.
            if newest[view].setdefault(key, time) < time:
                newest[view][key] = time
        columns, times = [], np.empty((len(views), len(keys[0])))
        for view, group in enumerate(self.groups):
            by_name, own = values[view], keys[group]
            columns += [list(map(by_name[it.feast_name].get, own)) for it in views[view].features]
            times[view] = list(map(newest[view].get, own, repeat(math.nan)))
        return decode_rows(self._schema, columns, times, np.isinf(times) * np.uint8(ERROR))


class TableScanner(Scanner):
    """Lists each table in the order of its index, so that no page depends on an open cursor."""

    def __init__(self, config: RepoConfig, schema: Schema) -> None:
        self._tables = list(dict.fromkeys(table_name(config, view) for view in schema.views))

    async def keys(self) -> AsyncIterator[list[bytes]]:
        for table in self._tables:
            after = b""
            while page := await self._page(table, after):
                after = page[-1]
                yield page

    @abstractmethod
    async def _page(self, table: str, after: bytes) -> list[bytes]:
        """The next `KEYS_PER_PAGE` distinct keys, in order."""


def table_name(config: RepoConfig, view: View) -> str:
    return f"{config.project}_{view.table}"
