"""Builds a request's answer from its rows of a scored batch: as JSON, or as a table."""

from collections.abc import Iterable, Sequence
from itertools import repeat
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
from msgspec import UNSET, UnsetType

from failsoft.core.cells import json_column
from failsoft.features.provenance import Provenance, ViewReport
from failsoft.model.runner import Runner
from failsoft.runtime.requests import GivenId, Parsed
from failsoft.scoring.scorer import Scored

_encode = msgspec.json.Encoder().encode
_degraded = attrgetter("degraded")
_views = attrgetter("views_as_json")


def row_error(cause: str) -> str:
    return f"The pipeline failed on this row: {cause}"


class ResultBuilder:
    """For one model. Its methods take a request, its batch, and the request's first row there."""

    def __init__(self, runner: Runner) -> None:
        manifest = runner.manifest
        self._model, self._classes = manifest.id, runner.classes
        self._threshold = manifest.threshold
        self._keys = [key.name for key in manifest.schema.keys]
        self._names = names = [column.name for column in manifest.columns]
        # An id that only an on-demand view reads is in the result already.
        others = [name for name in names if name not in self._keys]
        self._explained = [names.index(name) for name in dict.fromkeys([*manifest.inputs, *others])]
        self._features_type = msgspec.defstruct(
            "Features",
            [(f"column_{column}", Any) for column in self._explained],
            rename={f"column_{column}": names[column] for column in self._explained},
            gc=False,
        )
        keys = {f"key_{position}": name for position, name in enumerate(self._keys)}
        self.result_type: Any = msgspec.defstruct(
            "Result",
            [
                *((name, GivenId) for name in keys),
                ("score", float | None),  # The encoder writes NaN as null.
                ("degraded", bool),
                ("model", str),
                ("views", dict[str, ViewReport]),
                ("features", self._features_type | UnsetType, UNSET),
                ("supplied", list[str] | UnsetType, UNSET),
                ("scores", dict[str, float | None] | UnsetType, UNSET),
                ("error", str | UnsetType, UNSET),
                *([] if manifest.threshold is None else [("decision", bool | None, None)]),
            ],
            rename=keys,
            gc=False,
        )

    def single_json(self, parsed: Parsed, scored: Scored, start: int) -> bytes:
        return _encode(self.results(parsed, scored, start)[0])

    def batch_json(self, parsed: Parsed, scored: Scored, start: int) -> bytes:
        return _encode({"results": self.results(parsed, scored, start)})

    def results(self, parsed: Parsed, scored: Scored, start: int) -> list[Any]:
        """An instance of `result_type` for each row."""
        ids, explain, supplied = parsed.given_ids, parsed.explain, parsed.replaced or UNSET
        if len(ids) == len(ids[0]) == 1 and not (explain or self._classes or scored.errors):
            own = scored.provenance[start]  # The same, without the iterators' start-up cost.
            id_, score, views = ids[0][0], scored.scores[start], own.views_as_json
            result = self.result_type(id_, score, own.degraded, self._model, views, UNSET, supplied)
            if self._threshold is not None:
                result.decision = self._decision(score, own)
            return [result]
        rows = slice(start, start + len(ids[0]))
        provenance = scored.provenance[rows]
        features: Iterable[Any] = repeat(UNSET)
        if explain:
            columns = _json_columns(scored, rows, self._explained)
            features = map(self._features_type, *columns, strict=True)
        results = list(
            map(
                self.result_type,
                *ids,
                scored.scores[rows],
                map(_degraded, provenance),
                repeat(self._model),
                map(_views, provenance),
                features,
                repeat(supplied),
            )
        )
        if self._threshold is not None:
            for result, own in zip(results, provenance, strict=True):
                result.decision = self._decision(result.score, own)
        if self._classes and scored.probabilities:
            for result, probabilities in zip(results, scored.probabilities[rows], strict=True):
                result.scores = dict(zip(self._classes, probabilities, strict=True))
        for row, cause in scored.errors.items():
            if start <= row < rows.stop:
                results[row - start].error = row_error(cause)
        return results

    def table(self, parsed: Parsed, scored: Scored, start: int) -> dict[str, Any]:
        """The columns of `Client.score_batch`'s frame."""
        rows = slice(start, start + len(parsed.given_ids[0]))
        errors = np.full(rows.stop - start, None)
        for row, cause in scored.errors.items():
            if start <= row < rows.stop:
                errors[row - start] = row_error(cause)
        table: dict[str, Any] = dict(zip(self._keys, parsed.given_ids, strict=True))
        table["score"] = np.array(scored.scores[rows])
        if self._threshold is not None:
            decisions = map(
                self._decision, scored.scores[rows], scored.provenance[rows], strict=True
            )
            table["decision"] = np.fromiter(decisions, object)
        table["degraded"] = np.fromiter(map(_degraded, scored.provenance[rows]), bool)
        table["error"] = errors
        for position, label in enumerate(self._classes or ()):
            table[f"score:{label}"] = [it[position] for it in (scored.probabilities or [])[rows]]
        columns = sorted(self._explained) if parsed.explain else []
        for column, cells in zip(columns, _json_columns(scored, rows, columns), strict=True):
            if (name := self._names[column]) not in self._keys:
                table[f"feature:{name}" if name in table else name] = cells
        return table

    def _decision(self, score: float, provenance: Provenance) -> bool | None:
        """None where there is no score, or where it rests on a guess."""
        if self._threshold is None or provenance.is_guess or score != score:
            return None
        return score >= self._threshold


def _json_columns(scored: Scored, rows: slice, columns: list[int]) -> list[Sequence[Any]]:
    values = scored.features
    if values.texts or values.integers is not None:
        values = values.take(rows)
        return [json_column(values.features[it], values.cells(it).tolist()) for it in columns]
    numbers = values.numbers[:, rows].tolist()  # The same, in one call.
    return [json_column(values.features[it], numbers[it]) for it in columns]
