"""What a replay needs of a workspace: labelled rows, and models that have not seen them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from failsoft.core.outcomes import Mask
from failsoft.core.policy import Step
from failsoft.core.schema import Schema
from failsoft.model.manifest import Model
from failsoft_offline.evaluation.train_options import Kind
from failsoft_offline.replay.arms import Training

Measure = Literal["ap", "rmse", "error_rate"]
Part = Literal["test", "validation"]


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """The rows that are scored. Every array has one entry per row."""

    rows: pd.DataFrame
    """The schema's columns, with a row's position as its index."""
    labels: NDArray[np.float64]
    """0 or 1, a regressor's target, or the position of a class."""
    months: NDArray[np.intp]
    customers: list[str]
    parts: Mapping[Part, Mask]
    measure: Measure
    about: dict[str, Any]
    """Where they came from, for the report."""


class ReplaySource(Protocol):
    schema: Schema
    evidence: Evidence
    auto: tuple[Step, ...]
    kind: Kind | None
    """None where the model is given, and there is no history to train or age rows from."""
    published: Training
    """How the model that is served today was trained."""
    fingerprint: str
    """Changes with anything that could change a score."""

    def models(self, wanted: Mapping[Training, bool], seed: int) -> Iterator[Model]:
        """One for each training, in order, with reduced models where `wanted` says True."""

    def new_customers(self) -> Mask: ...

    def drawn(self, rate: float, seed: int) -> Mask:
        """`rate` of each month's known customers, at random."""

    def rows_as_they_were(self, days_earlier: int) -> pd.DataFrame:
        """Those of the evidence's rows that existed then, under the same index."""
