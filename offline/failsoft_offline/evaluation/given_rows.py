"""Scores rows that are given in memory, with the service's own resolver and scorer."""

import asyncio
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from failsoft.core.cells import cells_of
from failsoft.core.columns import Columns, Floats
from failsoft.core.schema import Ids, Schema
from failsoft.features.batch import Batch, Request
from failsoft.features.plan import Plan
from failsoft.features.resolver import FeatureResolver
from failsoft.features.snapshot import EVENT_TIME
from failsoft.model.runner import Runner
from failsoft.scoring.counters import Counters
from failsoft.scoring.policies import Policies
from failsoft.scoring.scorer import Scorer
from failsoft.store.reader import Rows


@dataclass(frozen=True)
class GivenStore:
    """A `Reader` that gives the same rows for any ids."""

    rows: Rows
    breakers: tuple[()] = ()
    connected_at: float = 0

    def for_schema(self, schema: Schema) -> GivenStore:
        raise NotImplementedError("the rows are those of one schema")

    async def open(self) -> None:
        pass

    async def read(self, ids: Ids, arrived: float) -> Rows:
        return self.rows

    async def close(self) -> None:
        pass


class GivenRowsScorer:
    def __init__(self, runner: Runner, policies: Policies, requests: pd.DataFrame) -> None:
        """`requests` has a column for each of the schema's keys and columns."""
        self._runner, self._policies, self._requests = runner, policies, requests
        self._schema = runner.manifest.schema
        self._current = _stored_values(self._schema, requests)
        self._request = _request(self._schema, requests, policies.default)

    def scores(self, older: Mapping[str, pd.DataFrame] = {}, lost: Collection[str] = ()) -> Floats:
        """Score the requests. Shape (n_rows, n_scores), with NaN where there is no score.

        Args:
            older: By view, the rows to use in place of the requests' own, in the same order.
                Where `EVENT_TIME` is null there is no row.
            lost: The views that have no row at all.
        """
        schema, values = self._schema, self._current
        times = np.full((len(schema.views), values.n_rows), time.time())
        for position, view in enumerate(schema.views):
            if view.name in lost:
                times[position] = np.nan
            elif (rows := older.get(view.name)) is not None:
                times[position, rows[EVENT_TIME.name].isna()] = np.nan
                values = values.with_cells(
                    (schema.column_index[it.name], cells_of(it, rows[it.name]))
                    for it in view.features
                )
        resolver = FeatureResolver(schema, GivenStore(Rows(values, times)))
        scorer = Scorer(resolver, self._runner, self._policies, Counters())
        scored = asyncio.run(scorer.score(Batch([self._request]), time.monotonic()))
        return np.array(scored.probabilities or scored.scores).reshape(values.n_rows, -1)


def _stored_values(schema: Schema, rows: pd.DataFrame) -> Columns:
    cells = (cells_of(each, rows[each.name]) for each in schema.stored_columns)
    return Columns.empty(schema.stored_columns, len(rows)).with_cells(enumerate(cells))


def _request(schema: Schema, rows: pd.DataFrame, plan: Plan) -> Request:
    supplied = {
        schema.column_index[each.name]: cells_of(each, rows[each.name]).tolist()
        for each in schema.request_inputs
    }
    return Request([rows[key.name].tolist() for key in schema.keys], plan, supplied or None)
