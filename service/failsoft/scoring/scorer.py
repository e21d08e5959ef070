"""Scores a batch: resolves its features, runs the model, and counts the result."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from failsoft.core.cells import Cell
from failsoft.core.columns import Columns
from failsoft.core.outcomes import REDUCED
from failsoft.core.schema import Schema
from failsoft.features.batch import Batch
from failsoft.features.fallback import Fallback
from failsoft.features.provenance import Provenance
from failsoft.features.resolver import FeatureResolver, Resolved
from failsoft.model.bad_rows import parts_after, predict_in_parts
from failsoft.model.runner import FULL_MODEL, NO_MODEL, PipelineError, Routes, Runner
from failsoft.scoring.counters import Counters
from failsoft.scoring.policies import Policies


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
    provenance: list[Provenance]
    errors: dict[int, str]
    features: Columns
    """What the model saw, with the columns of `Manifest.columns`."""


@dataclass(frozen=True, eq=False)
class Scorer:
    """Everything that a reload replaces, as one object, so that no request sees half a change."""

    resolver: FeatureResolver
    runner: Runner
    policies: Policies
    counters: Counters

    @cached_property
    def schema(self) -> Schema:
        return self.runner.manifest.schema

    async def score(self, batch: Batch, arrived: float) -> Scored:
        """Give each row of a batch a score or an error.

        Args:
            batch: The requests. It has at least one row.
            arrived: When the oldest request began to wait, by `time.monotonic`.

        Raises:
            SplitBatchError: The model failed on some row, and the batch has several requests.
        """
        runner = self.runner
        resolved = await self.resolver.resolve(batch, runner.requirements, arrived)
        values, routes = self._model_inputs(batch, resolved), _routes(resolved.fallback)
        try:
            prediction = await runner.predict(values, routes)
        except (PipelineError, TimeoutError) as failure:
            if len(batch.requests) > 1:
                raise SplitBatchError(parts_after(failure)) from None
            prediction = await predict_in_parts(runner, values, routes, failure)
        features = resolved.values
        if extra := range(len(features.features), len(values.features)):
            features = features.append(prediction.inputs.select(extra))
        self._count(resolved, features, len(prediction.errors))
        scores, probabilities = prediction.scores, None
        if runner.classes:
            scores, probabilities = scores.max(axis=1), scores.tolist()
        errors = prediction.errors
        return Scored(scores.tolist(), probabilities, resolved.provenance, errors, features)

    def _model_inputs(self, batch: Batch, resolved: Resolved) -> Columns:
        """The columns of `Manifest.columns`. The runner computes the on-demand ones."""
        schema, manifest = self.schema, self.runner.manifest
        values, fallback = resolved.values, resolved.fallback
        if fallback and fallback.reduced is not None:
            left_out = np.zeros(values.numbers.shape, dtype=bool)
            is_reduced = fallback.sources == REDUCED
            left_out[: len(schema.stored_columns)] = is_reduced[schema.view_of_column]
            values = values.replace_where(left_out, self._medians)
        if not schema.computed and not manifest.indicator:
            return values
        cells = dict(enumerate(batch.ids[key] for key in schema.key_inputs))
        if manifest.indicator:
            filled = fallback.filled if fallback else None
            cells[len(schema.computed)] = [0] * values.n_rows if filled is None else filled.tolist()
        extra = Columns.empty(manifest.columns[len(schema.columns) :], values.n_rows)
        return values.append(extra.with_cells(cells.items()))

    def _count(self, resolved: Resolved, features: Columns, errors: int) -> None:
        counters = self.counters
        counters.latest_read = self.schema, resolved.times, self.resolver.now()
        counters.count_rows(resolved.provenance)
        if errors:
            counters.count("model_errors", times=errors)
        for name, column, known in self._categories:
            if column in features.texts and known.issuperset(features.texts[column]):
                continue
            if not known.issuperset(cells := features.cells(column).tolist()) and (
                unseen := sum(cell not in known and cell == cell for cell in cells)
            ):
                counters.count("unseen_categories", name, times=unseen)

    @cached_property
    def _medians(self) -> Columns:
        """A reduced model gets these values for the views that it leaves out."""
        return Columns.repeat(self.schema.columns, self.runner.manifest.typical_row)

    @cached_property
    def _categories(self) -> list[tuple[str, int, frozenset[Cell]]]:
        """Each categorical feature, its column, and the values that are not new to the model."""
        manifest = self.runner.manifest
        trained = {name: each.categories for name, each in manifest.statistics.items()}
        return [
            (feature.name, column, frozenset([None, *known]))
            for column, feature in enumerate(self.schema.model_columns)
            if (known := manifest.categories.get(feature.name) or trained.get(feature.name))
        ]


def _routes(fallback: Fallback | None) -> Routes:
    if fallback is None:
        return None
    if fallback.rejected is None:
        return fallback.reduced
    routes = FULL_MODEL if fallback.reduced is None else fallback.reduced
    return np.where(fallback.rejected, NO_MODEL, routes)
