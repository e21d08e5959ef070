"""Scores as JSON."""

from collections.abc import Iterable, Sequence
from itertools import repeat
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import UNSET, UnsetType

from failsoft.core.cells import json_column
from failsoft.features.provenance import ViewReport
from failsoft.model.predictor import model_columns
from failsoft.runtime.requests import GivenId
from failsoft.scoring.scorer import Scored, Scorer


class Results:
    """For one scorer."""

    def __init__(self, scorer: Scorer) -> None:
        self._model = scorer.runner.manifest.id
        self._classes = scorer.runner.classes
        self._columns = model_columns(scorer.runner.manifest)
        names = [column.name for column in self._columns]
        inputs = scorer.runner.manifest.inputs
        # An id that only an on-demand view reads is in the result already.
        ids = {key.name for key in scorer.schema.keys}
        others = [name for name in names if name not in ids]
        self._lines = [names.index(name) for name in dict.fromkeys([*inputs, *others])]
        self._features = msgspec.defstruct(
            "Features",
            [(f"column_{line}", Any) for line in self._lines],
            rename={f"column_{line}": names[line] for line in self._lines},
            gc=False,
        )
        keys = {f"key_{position}": key.name for position, key in enumerate(scorer.schema.keys)}
        self.result_type: Any = msgspec.defstruct(
            "Result",
            [
                *((name, GivenId) for name in keys),
                ("score", float | None),  # The encoder writes NaN as null.
                ("degraded", bool),
                ("model", str),
                ("views", dict[str, ViewReport]),
                ("features", self._features | UnsetType, UNSET),
                ("supplied", list[str] | UnsetType, UNSET),
                ("scores", dict[str, float | None] | UnsetType, UNSET),
                ("error", str | UnsetType, UNSET),
            ],
            rename=keys,
            gc=False,
        )

    def of(
        self, scored: Scored, start: int, given: Sequence[Sequence[GivenId]], explain: bool
    ) -> list[Any]:
        """Instances of `result_type` for the request whose rows begin at `start`."""
        supplied = scored.supplied.get(start, UNSET)
        if len(given) == len(given[0]) == 1 and not (explain or self._classes or scored.errors):
            report = scored.reports[start]  # The same, without the iterators' start-up cost.
            id_, score = given[0][0], scored.scores[start]
            views = report.views_as_json
            return [
                self.result_type(id_, score, report.degraded, self._model, views, UNSET, supplied)
            ]
        rows = slice(start, start + len(given[0]))
        reports = scored.reports[rows]
        results = list(
            map(
                self.result_type,
                *given,
                scored.scores[rows],
                map(_degraded, reports),
                repeat(self._model),
                map(_views, reports),
                self._explained(scored, rows) if explain else repeat(UNSET),
                repeat(supplied),
            )
        )
        if self._classes and scored.probabilities:
            for result, probabilities in zip(results, scored.probabilities[rows], strict=True):
                result.scores = dict(zip(self._classes, probabilities, strict=True))
        for row, cause in scored.errors.items():
            if start <= row < rows.stop:
                results[row - start].error = f"The pipeline failed on this row: {cause}"
        return results

    def _explained(self, scored: Scored, rows: slice) -> Iterable[Any]:
        lines = scored.seen[:, rows].tolist()
        columns = [json_column(self._columns[line], lines[line]) for line in self._lines]
        return map(self._features, *columns, strict=True)


_degraded = attrgetter("degraded")
_views = attrgetter("views_as_json")
