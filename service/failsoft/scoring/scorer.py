"""A batch's whole way: lookup, policy, model, tally."""

import time
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Self

import numpy as np

from failsoft.chaos.registry import FaultRegistry
from failsoft.core.cells import Cell
from failsoft.core.schema import Schema, Values
from failsoft.features.batch import Batch
from failsoft.features.fallback import Fallback, Needs
from failsoft.features.lookup import Lookup, is_flawless
from failsoft.features.provenance import Report, Reports
from failsoft.features.snapshot import Snapshot
from failsoft.model.bad_rows import parts_after, predict_in_parts
from failsoft.model.manifest import Model
from failsoft.model.runner import PipelineError, Runner
from failsoft.scoring.counters import Counters
from failsoft.scoring.policies import Plans
from failsoft.store.reader import Reader, Rows
from failsoft.workspace.forgotten import Forgotten


class SplitBatchError(Exception):
    """The model failed on a batch of several requests. Score them again, in smaller batches."""

    def __init__(self, parts: int) -> None:
        self.parts = parts


@dataclass(slots=True)
class Scored:
    """A batch's answers, by row."""

    scores: list[float]
    """NaN where there is none."""
    probabilities: list[list[float]] | None
    """With more than two classes."""
    reports: list[Report]
    errors: dict[int, str]
    seen: Values
    """What the model saw, in the lines of `model_columns`."""
    supplied: dict[int, list[str]]
    """The stored features that each request replaced, by the request's first row."""


@dataclass(frozen=True, eq=False)
class Scorer:
    """Everything that a reload swaps, in one piece, so that no request sees half a change."""

    runner: Runner
    plans: Plans
    snapshot: Snapshot | None
    reader: Reader
    counters: Counters
    chaos: FaultRegistry | None
    as_of: datetime | None
    forgotten: Forgotten
    owns_store: bool
    """Whether `forget` covers the online store too, as it does in a shop."""
    allow_overrides: bool

    def with_model(self, model: Model) -> Self:
        """For a model of the same schema."""
        runner = Runner(model)
        plans = Plans(runner, self.plans.policies, self.plans.default_name)
        return replace(self, runner=runner, plans=plans)

    @cached_property
    def schema(self) -> Schema:
        return self.runner.manifest.schema

    def now(self) -> float:
        """The clock that ages are judged by, in seconds since 1970."""
        return self.as_of.timestamp() if self.as_of else time.time()

    async def score(self, batch: Batch, arrived: float) -> Scored:
        rows = await self.reader.read(batch.ids, arrived)
        if self.owns_store and self.forgotten.hashes:
            rows.times[self.forgotten.rows(self.schema, batch.ids)] = np.nan
        reports, fallback = self._mend(batch, rows)
        values = rows.values
        if self.schema.computed:
            values = self.schema.widened(values, batch.ids)
        if self.runner.manifest.indicator:
            filled = fallback.filled if fallback else None
            values = np.vstack([values, np.zeros(len(reports)) if filled is None else filled])
        routes = fallback.routes if fallback else None
        try:
            prediction = await self.runner.predict(values, routes)
        except (PipelineError, TimeoutError) as failure:
            if len(batch.requests) > 1:
                raise SplitBatchError(parts_after(failure)) from None
            prediction = await predict_in_parts(self.runner, values, routes, failure)
        values = prediction.inputs
        if fallback and fallback.unseen is not None:
            self.schema.stored(values)[fallback.unseen] = np.nan
        if self._categories:
            self._count_unseen_categories(values)
        self.counters.count_rows(reports)
        if prediction.errors:
            self.counters.count("model_errors", times=len(prediction.errors))
        scores, probabilities = prediction.scores, None
        if self.runner.classes:
            scores, probabilities = scores.max(axis=1), scores.tolist()
        supplied = batch.replaced_features(self.schema) if batch.has_extras else {}
        return Scored(scores.tolist(), probabilities, reports, prediction.errors, values, supplied)

    def _mend(self, batch: Batch, rows: Rows) -> tuple[list[Report], Fallback | None]:
        now, count = self.now(), len(batch.ids[0])
        self.counters.latest_read = self.schema, rows.times, now
        faults = self.chaos.row_faults(self.schema) if self.chaos else ()
        is_plain = not faults and not batch.has_extras
        if is_plain and is_flawless(self.schema, rows, now):
            return [self._reports.healthy] * count, None
        lookup = Lookup.of(self.schema, self._needs.required, rows, now)
        for fault in faults:
            lookup.inject(fault, batch.ids, slice(None))
        for request, own in batch.with_rows() if batch.has_extras else ():
            for fault in request.faults:
                lookup.inject(fault, request.ids, own)
        if not batch.has_extras and not lookup.outcomes.any():
            return [self._reports.healthy] * count, None
        fallback = Fallback(self._needs, batch, lookup, self.snapshot, self.forgotten, now)
        return self._reports.of(lookup.outcomes, fallback.sources, fallback.ages), fallback

    def _count_unseen_categories(self, values: Values) -> None:
        for name, line, known in self._categories:
            if not known.issuperset(cells := values[line].tolist()) and (
                unseen := sum(cell not in known and cell == cell for cell in cells)
            ):
                self.counters.count("unseen_categories", name, times=unseen)

    @cached_property
    def _needs(self) -> Needs:
        return Needs(self.runner)

    @cached_property
    def _reports(self) -> Reports:
        return Reports([view.name for view in self.schema.views])

    @cached_property
    def _categories(self) -> list[tuple[str, int, frozenset[Cell]]]:
        """Each column that is a category, its line, and the values that training saw."""
        manifest = self.runner.manifest
        trained = {name: each.categories for name, each in manifest.statistics.items()}
        return [
            (column.name, line, frozenset(known))
            for line, column in enumerate(self.schema.model_columns)
            if (known := manifest.categories.get(column.name) or trained.get(column.name))
        ]
