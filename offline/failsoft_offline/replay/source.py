"""What a replay needs from an application: labelled rows, and models that have not seen them."""

from abc import ABC, abstractmethod
from binascii import crc_hqx
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from failsoft.core.outcomes import Mask
from failsoft.core.policy import Step
from failsoft.core.schema import Schema
from failsoft.model.manifest import Model
from failsoft_offline.evaluation.metrics import Floats, Ranking, rows_by_month
from failsoft_offline.evaluation.train_options import Kind
from failsoft_offline.replay.arms import Failure, Training

Measure = Literal["ap", "rmse", "error_rate"]
Part = Literal["test", "validation"]

_HASH_SLOTS = 16_384


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """The labelled rows that a replay scores. Every array has shape (n_rows,)."""

    rows: pd.DataFrame
    """The schema's columns, indexed by row position."""
    labels: NDArray[np.float64]
    """0 or 1, a regressor's target, or the position of a class."""
    months: NDArray[np.intp]
    entity_ids: list[str]
    parts: Mapping[Part, Mask]
    measure: Measure
    about: dict[str, Any]
    """Where the rows came from. It becomes `data` in `results.json`."""


@dataclass(frozen=True, kw_only=True)
class ReplaySource(ABC):
    """A method raises `ReplayError` if this source cannot provide what it asks for."""

    schema: Schema
    dataset: Dataset
    auto: tuple[Step, ...]
    fingerprint: str
    """Changes with anything that could change a score."""
    usual_views: tuple[str, ...]
    """The views that the scenario `view` loses, if it names none."""
    kind: Kind | None
    """The kind of model to fit. None if there is no history to fit models on."""
    published: Training
    """How the model that is served today was trained."""
    past_ages: tuple[float, ...] = ()
    """For an adopted model, the ages in days of the snapshots that are replayed by default."""

    @abstractmethod
    def models(self, wanted: Mapping[Training, bool], seed: int) -> Iterator[Model]:
        """Yield a model for each training, with reduced models where `wanted` says True."""

    @abstractmethod
    def new_customers(self) -> Mask: ...

    @abstractmethod
    def random_rows(self, rate: float, seed: int) -> Mask:
        """Select the share `rate` of each month's known entities."""

    @abstractmethod
    def snapshot_rows(self, age_days: float) -> Mapping[str, pd.DataFrame]:
        """By view, the dataset's rows as they were earlier, without those that did not exist."""

    def failed_rows(self, failure: Failure, seed: int, healthy: Floats) -> Mask:
        """Select the rows that fail. The scenario `best` takes the highest `healthy` scores."""
        dataset, rate = self.dataset, failure.rate
        start = np.random.default_rng(seed).random()
        match failure.scenario:
            case "new":
                return self.new_customers()
            case "row" | "view" | "column":
                return self.random_rows(rate, seed)
            case "outage":
                return np.ones(len(healthy), dtype=bool)
            case "shard":  # A range of Redis Cluster hash slots, the same every month.
                slots = np.array([crc_hqx(each.encode(), 0) for each in dataset.entity_ids])
                return np.asarray((slots / _HASH_SLOTS - start) % 1 < rate)
            case "burst":  # Consecutive rows of a job that scores everyone in order.
                failed = np.zeros(len(healthy), dtype=bool)
                for rows in rows_by_month(dataset.months):
                    length = round(rate * len(rows))
                    failed[rows[round(start * (len(rows) - length)) :][:length]] = True
                return failed
            case "best":
                known = np.nan_to_num(healthy, nan=-np.inf)
                return Ranking(dataset.labels, known, dataset.months).top(rate) > 0
