"""An arm of the experiment: one failure, one model and one policy."""

from typing import Any, Literal, NamedTuple, get_args

from failsoft.errors import FailsoftError
from failsoft_offline.evaluation.train_options import Gaps, Kind

Scenario = Literal["new", "row", "view", "outage", "shard", "burst", "best", "column"]
SCENARIOS: tuple[Scenario, ...] = get_args(Scenario)

CLEAN, GAPS = "clean", "gaps"
FILLS = ("nan", "zero", "sentinel", "mean", "median", "indicator")
USUAL_RATE = 0.2
"""Where only one rate is used or shown, it is the one nearest to this."""

ANY_LAG = "any_lag"
"""The policy `auto` without its limits on lag."""
DAY = 86_400
CURVE_AGES = (0, *(minutes * 60 / DAY for minutes in (5, 30, 60, 120, 240, 480, 720)), 1, 7, 30)
"""In days: the snapshots with which an adopted model meets a total outage."""
USUAL_AGE = CURVE_AGES[2]
"""The one with which it meets other failures."""


class ReplayError(FailsoftError):
    """The experiment that was asked for cannot be run."""


class Failure(NamedTuple):
    scenario: Scenario
    rate: float
    """The share of rows that fail."""
    lost: str | None = None
    """The view or the column, where it is not the whole row."""

    @property
    def fault(self) -> dict[str, Any]:
        """The fault that makes the service see this failure, without its `ids`."""
        match self.scenario:
            case "new":
                return {"kind": "not_found"}
            case "view":
                return {"kind": "timeout", "views": [self.lost]}
            case "column":
                return {"kind": "null", "features": [self.lost]}
        return {"kind": "timeout"}


class Training(NamedTuple):
    kind: Kind | None = None
    """None for an adopted model, which is not trained again."""
    gaps: Gaps | None = None

    @property
    def clean(self) -> Training:
        """The same kind without gaps. Its healthy scores are the baseline for losses."""
        return Training(self.kind)


class Setup(NamedTuple):
    """A model, a policy and a snapshot that could be deployed together."""

    training: Training
    policy: str
    snapshot_age_days: float | None = None


class Arm(NamedTuple):
    failure: Failure
    setup: Setup
    trained: str
    """The value of `--trained` that selects its training."""
