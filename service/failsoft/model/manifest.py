"""What ships with a pipeline so that it can be served, and served when rows are missing."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from importlib.metadata import version
from typing import Any, Literal

import msgspec

from failsoft.core.cells import Cell
from failsoft.core.columns import Columns
from failsoft.core.fills import INDICATOR, Statistics
from failsoft.core.policy import Step
from failsoft.core.schema import Feature, Schema

FORMAT = 3

ADOPTED_AUTO: tuple[Step, ...] = ("snapshot", "stale", "reduced", "median")
"""The policy `auto` of a model that was adopted with training data."""


def _library_versions() -> dict[str, str]:
    return {name: version(name) for name in ("scikit-learn", "numpy", "pandas", "feast")}


class Manifest(msgspec.Struct, frozen=True, kw_only=True, dict=True):
    format: int = FORMAT
    id: str = "unsaved"
    """Publishing sets it, from the content."""
    schema: Schema
    auto: tuple[Step, ...]
    """The steps of the policy `auto`."""
    max_lags: dict[str, float] = {}
    """By view, the lag in seconds past which a copied row is worse than `auto`'s next step."""
    statistics: dict[str, Statistics] = {}
    nullable: tuple[str, ...] = ()
    """The features whose nulls go to the model as they are."""
    example: dict[str, Cell] = {}
    """Values that the pipeline takes, for the columns that have no statistics."""
    categories: dict[str, tuple[Cell, ...]] = {}
    """What the pipeline's encoders know, by input. It wins over the statistics' categories."""
    takes_array: bool = False
    """Whether the pipeline was fitted on an array, and would not know a DataFrame's names."""
    indicator: bool = False
    """Whether the pipeline takes `fills.INDICATOR` after the schema's inputs."""
    positive_index: Literal[0, 1] = 1
    """Which of a binary classifier's two classes the score is the probability of."""
    positive_class: str | None = None
    """That class's label, for an adopted model. Format 1 did not record it."""
    threshold: float | None = None
    """An answer's `decision` is true from this score up. None if answers have no decision."""
    held_out: dict[str, float] = {}
    training: dict[str, Any] = {}
    """How the model was made, for people to read."""
    libraries: dict[str, str] = msgspec.field(default_factory=_library_versions)
    created: datetime = msgspec.field(default_factory=lambda: datetime.now(UTC))
    checksums: dict[str, str] = {}
    """SHA-256 by file name. Publishing sets it."""
    previous: str | None = None
    """The id of the model that this one replaced. Publishing sets it."""

    @property
    def inputs(self) -> tuple[str, ...]:
        return (*self.schema.inputs, INDICATOR) if self.indicator else self.schema.inputs

    @cached_property
    def columns(self) -> tuple[Feature, ...]:
        """All that the pipeline and the on-demand views read."""
        columns = self.schema.model_columns
        return (*columns, Feature(INDICATOR)) if self.indicator else columns

    @cached_property
    def input_columns(self) -> list[int]:
        """The position in `columns` of each of `inputs`."""
        return list(map([column.name for column in self.columns].index, self.inputs))

    @cached_property
    def typical_row(self) -> dict[str, Cell]:
        return self.example | {name: each.median for name, each in self.statistics.items()}

    def typical_columns(self, changes: Mapping[str, Cell] = {}, rows: int = 1) -> Columns:
        """Copies of the typical row, with some values changed."""
        return Columns.repeat(self.columns, {**self.typical_row, **changes}, rows)


def migrated(manifest: Manifest) -> Manifest:
    """A stored manifest in the current format. In format 1, an adopted `auto` had no `stale`."""
    if manifest.format == 1 and manifest.auto == ("snapshot", "reduced", "median"):
        manifest = msgspec.structs.replace(manifest, auto=ADOPTED_AUTO)
    return msgspec.structs.replace(manifest, format=FORMAT)


@dataclass(frozen=True)
class Model:
    manifest: Manifest
    pipeline: Any
    reduced: Mapping[frozenset[str], Any] = field(default_factory=dict)
    """Pipelines by the views that they do without.

    Each takes the same inputs as `pipeline`, and is given those views' features at their medians.
    It may be `pipeline` itself.
    """
