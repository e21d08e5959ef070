"""Policies as users write them: what stands in for an empty lookup, by view and by outcome."""

from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PositiveFloat

Rescue = Literal["snapshot", "stale", "reduced"]
LastStep = Literal["nan", "zero", "sentinel", "mean", "median", "constant", "indicator", "reject"]
Step = Literal[Rescue, LastStep]

RESCUES: tuple[Rescue, ...] = get_args(Rescue)
LAST_STEPS: tuple[LastStep, ...] = get_args(LastStep)
AUTO = "auto"


def _in_order(steps: tuple[Step, ...]) -> tuple[Step, ...]:
    rescues = tuple(step for step in RESCUES if step in steps)
    if not steps or steps[:-1] != rescues or steps[-1] not in LAST_STEPS:
        raise ValueError(
            f"steps are any of {', '.join(RESCUES)}, in that order, "
            f"then one of {', '.join(LAST_STEPS)}"
        )
    return steps


Steps = Annotated[tuple[Step, ...], AfterValidator(_in_order)]


class Rules(BaseModel):
    """Steps for any empty lookup, and for the outcomes that should differ."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    steps: Steps | None = None
    not_found: Steps | None = None
    expired: Steps | None = None
    null: Steps | None = None
    timeout: Steps | None = None
    circuit_open: Steps | None = None
    error: Steps | None = None
    outdated: Steps | None = None
    max_lag: PositiveFloat | None = None
    """The longest lag of a copied row, and how far past the ttl `stale` reaches. In seconds."""

    def steps_for(self, outcome: str) -> tuple[Step, ...] | None:
        own: tuple[Step, ...] | None = getattr(self, outcome)
        # An open breaker stands for the timeouts that it spares.
        return own or (self.timeout if outcome == "circuit_open" else None) or self.steps


class Policy(Rules):
    """Rules for all views, and for the views that should differ. What is left is as in `auto`."""

    views: dict[str, Rules] = Field(default_factory=dict)
    constants: dict[str, bool | int | float | str] = Field(default_factory=dict)
    """The value of each feature under `constant`."""
    max_age: PositiveFloat | None = None
    """The age, in seconds, of the oldest row that `snapshot` and `stale` may use."""

    def steps_of(self, view: str, outcome: str) -> tuple[Step, ...] | None:
        return self.views.get(view, Rules()).steps_for(outcome) or self.steps_for(outcome)

    def max_lag_of(self, view: str) -> float | None:
        return self.views.get(view, Rules()).max_lag or self.max_lag

    def has_rule_for_outdated(self, view: str) -> bool:
        return bool(self.views.get(view, Rules()).outdated or self.outdated)


BUILT_IN: dict[str, Policy] = {AUTO: Policy()} | {
    step: Policy(steps=(step,)) for step in LAST_STEPS if step != "constant"
}
