"""The options of `failsoft train` that a replay compares: the kind of model, and gaps."""

from dataclasses import dataclass
from typing import Literal, Self, get_args

import msgspec

from failsoft.core.fills import Fill
from failsoft.errors import SettingsError

Kind = Literal["boosting", "logistic"]
GapScenario = Literal["new", "row", "view"]

TRAINING_FILLS = tuple(fill for fill in get_args(Fill) if fill != "constant")


@dataclass(frozen=True)
class Gaps:
    """Which training rows lose their features, and the fill that replaces them."""

    scenario: GapScenario
    rate: float
    """The share of rows, from 0 to 1. The scenario `new` ignores it."""
    fill: Fill

    @classmethod
    def parse(cls, gaps: str | None, fill: str | None) -> Self | None:
        """Parse `--gaps` and `--fill`. None if neither was given, `SettingsError` if invalid."""
        if gaps is None and fill is None:
            return None
        scenario, _, rate = (gaps or "").partition(":")
        try:
            share = float(rate.removesuffix("%") or 0) / (100 if rate.endswith("%") else 1)
            if fill in TRAINING_FILLS and (0 < share < 1 or scenario == "new"):
                return msgspec.convert({"scenario": scenario, "rate": share, "fill": fill}, cls)
        except ValueError, msgspec.ValidationError:
            pass
        raise SettingsError(
            "Training with gaps needs --gaps new, row:RATE or view:RATE, with a rate such as 0.2 "
            f"or 20%, and --fill with one of {', '.join(TRAINING_FILLS)}."
        )
