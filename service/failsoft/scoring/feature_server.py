"""Serves features without a model: resolves a batch, runs its on-demand views, and counts it."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self, cast

import numpy as np
from feast.protos.feast.types.Value_pb2 import Value

from failsoft.catalog.catalog import Catalog
from failsoft.catalog.selection import Selection
from failsoft.catalog.transforms import compute
from failsoft.core.columns import Columns, Floats
from failsoft.core.outcomes import STORE
from failsoft.core.policy import AUTO
from failsoft.core.schema import Schema
from failsoft.errors import FailsoftError, ModelHungError
from failsoft.features.batch import Batch, Request
from failsoft.features.fallback import Requirements
from failsoft.features.provenance import Provenance
from failsoft.features.resolver import FeatureResolver, Resolved
from failsoft.model.timed_thread import TimedThread
from failsoft.scoring.counters import Counters
from failsoft.scoring.feature_policies import FeaturePolicies, NoModel, SelectedPolicies
from failsoft.scoring.policies import Policies
from failsoft.scoring.scorer import Scorer
from failsoft.scoring.unknown_rows import UnknownRows


class FeatureRequest(Request):
    given: Mapping[str, list[Any]] | None = None
    """The ids and the request's data, if on-demand views read them."""


@dataclass(slots=True)
class Served:
    """A batch's features."""

    values: Columns
    times: Floats
    """Event times, and 0 where there is no row. Shape (n_views, n_rows)."""
    provenance: list[Provenance] | None
    """By row. None if every lookup was `ok`."""
    computed: dict[int, list[list[Value]] | FailsoftError] = field(default_factory=dict)
    """The on-demand columns of each request, by its first row."""
    encoded: Any = None
    """What the transport has prepared for all of the batch's answers."""


@dataclass(frozen=True, eq=False)
class FeatureServer:
    """Everything that a reload replaces, as one object, so that no request sees half a change."""

    resolver: FeatureResolver
    """Of all the catalog's views."""
    runner: NoModel
    policies: Policies
    counters: Counters

    @classmethod
    def beside(cls, scorer: Scorer) -> Self:
        """For a model's own features. The model's default policy is not theirs."""
        manifest = scorer.runner.manifest
        catalog = Catalog.of_model(manifest.schema, manifest.training.get("feature_service"))
        runner = NoModel.of(catalog, manifest.statistics)
        policies = FeaturePolicies(runner, scorer.policies.definitions, AUTO)
        return cls(scorer.resolver, runner, policies, scorer.counters)

    @cached_property
    def schema(self) -> Schema:
        return self.runner.catalog.schema


type Serving = Scorer | FeatureServer


@dataclass(frozen=True, eq=False)
class Query:
    """One selection of features. Requests for the same one share batches."""

    selection: Selection
    resolver: FeatureResolver
    policies: Policies | None
    """None if it reads no stored view."""
    _counters: Counters
    _thread: TimedThread | None
    """Runs its on-demand views, if it has any."""

    @classmethod
    def of(cls, server: FeatureServer, selection: Selection, thread: TimedThread | None) -> Self:
        resolver, schema, named = server.resolver, selection.schema, server.policies
        policies = None
        if schema.views:
            resolver = replace(resolver, schema=schema, reader=resolver.reader.for_schema(schema))
            policies = SelectedPolicies(
                server.runner, selection, named.definitions, named.default_name
            )
        return cls(selection, resolver, policies, server.counters, thread)

    async def score(self, batch: Batch, arrived: float) -> Served:
        """As `Scorer.score`, with the features in place of scores."""
        if self.policies:
            resolved = await self.resolver.resolve(batch, self._requirements, arrived)
            served, counters = self._served(batch, resolved), self._counters
            counters.latest_read = self.resolver.schema, resolved.times, self.resolver.now()
            counters.count_rows(served.provenance or resolved.provenance)
        else:
            nothing = Columns.empty((), len(batch.ids[0]))
            served = Served(nothing, nothing.numbers, None)
        if thread := self._thread:
            for request, rows in batch.with_rows():
                served.computed[rows.start] = await self._compute(
                    thread, request, served.values.take(rows)
                )
        return served

    def _served(self, batch: Batch, resolved: Resolved) -> Served:
        if not (fallback := resolved.fallback):
            return Served(resolved.values, resolved.times, None)
        older = np.nan if fallback.ages is None else resolved.now - fallback.ages
        times = np.where(fallback.sources == STORE, resolved.times, older)
        provenance = self._unknown_rows.provenance(batch, resolved.provenance)
        return Served(resolved.values, np.where(np.isnan(times), 0, times), provenance)

    async def _compute(
        self, thread: TimedThread, request: Request, stored: Columns
    ) -> list[list[Value]] | FailsoftError:
        """Each request has its own call, since a function may look at all the rows that it gets."""
        given = cast(FeatureRequest, request).given or {}
        call = partial(compute, self.selection.computed, stored, given)
        try:
            return await asyncio.wrap_future(thread.submit(call, probe=lambda: None))
        except TimeoutError:
            return ModelHungError("An on-demand view gave no answer within model_timeout_ms.")
        except FailsoftError as error:
            return error

    @cached_property
    def _requirements(self) -> Requirements:
        return Requirements(np.zeros((len(self.resolver.schema.stored_columns), 1), bool), [])

    @cached_property
    def _unknown_rows(self) -> UnknownRows:
        return UnknownRows(self.resolver)
