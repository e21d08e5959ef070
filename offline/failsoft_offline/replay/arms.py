"""An arm of the experiment: one failure meets one model under one policy."""

from typing import Literal, NamedTuple, get_args

from failsoft.errors import FailsoftError
from failsoft_offline.evaluation.train_options import Gaps, Kind

Scenario = Literal["new", "row", "view", "outage", "shard", "burst", "best", "column"]
SCENARIOS: tuple[Scenario, ...] = get_args(Scenario)

CLEAN, GAPS = "clean", "gaps"
FILLS = ("nan", "zero", "sentinel", "mean", "median", "indicator")
USUAL_RATE = 0.2
"""Where one rate must stand for all, it is the one nearest to this."""


class ReplayError(FailsoftError):
    """The experiment that was asked for cannot be run."""


class Failure(NamedTuple):
    scenario: Scenario
    rate: float
    """The share of customers that it hits."""
    lost: str | None = None
    """The view or the column, where it is not the whole row."""


class Training(NamedTuple):
    kind: Kind | None = None
    """None for an adopted model, which is not trained again."""
    gaps: Gaps | None = None

    @property
    def clean(self) -> Training:
        """The model whose healthy scores this one's losses are counted from."""
        return Training(self.kind)


class Setup(NamedTuple):
    """What could be deployed."""

    training: Training
    policy: str
    snapshot_age_days: int | None = None


class Arm(NamedTuple):
    failure: Failure
    setup: Setup
    trained: str
    """What `--trained` calls its training."""
