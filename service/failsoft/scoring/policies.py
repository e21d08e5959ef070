"""Policies, checked against a model and laid out as tables that a whole batch can index."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self, cast

import msgspec
import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter, ValidationError

from failsoft.core.cells import JSON_TYPES, NAN_FILL, Cell, cell_of
from failsoft.core.fills import Fill, fill_values
from failsoft.core.outcomes import NULL, OK, OUTCOMES
from failsoft.core.policy import BUILT_IN, Policy, Step
from failsoft.core.schema import Values, View
from failsoft.core.validation import describe
from failsoft.errors import PolicyError
from failsoft.model.runner import Runner

TRY_SNAPSHOT, TRY_STALE, TRY_REDUCED, REJECT = 1, 2, 4, 8
_TRIAL_SECONDS = 0.25
"""How long the event loop waits for the model to try a request's constants."""
_NAME = TypeAdapter(str)
_FLAGS = {"snapshot": TRY_SNAPSHOT, "stale": TRY_STALE, "reduced": TRY_REDUCED, "reject": REJECT}


@dataclass(frozen=True, eq=False)
class Plan:
    """The first axis counts policies, so that a batch's plans can be stacked into one."""

    steps: NDArray[np.uint8]
    """Flags by policy, view and outcome."""
    fills: Values
    """The last step's value by policy, stored column and outcome."""
    max_ages: NDArray[np.float64]

    @classmethod
    def stacked(cls, plans: Sequence[Self]) -> Self:
        tables = zip(*((plan.steps, plan.fills, plan.max_ages) for plan in plans), strict=True)
        return cls(*map(np.concatenate, tables))


class Plans:
    """Every policy that requests may use with one model."""

    def __init__(self, runner: Runner, policies: Mapping[str, Policy], default: str) -> None:
        """Raises if the model cannot take the default policy, or one that the user wrote."""
        self.policies = policies
        self.default_name = default
        self._runner = runner
        self.usable: dict[str, Plan] = {}
        self._unusable: dict[str, str] = {}
        self._refusals: dict[tuple[Step, str], str | None] = {}
        for name, policy in policies.items():
            is_configured = name == default or name not in BUILT_IN
            try:
                self.usable[name] = self._plan(policy, is_configured)
            except PolicyError as error:
                self._unusable[name] = f"The policy {name} cannot be used. {error}"
                if is_configured:
                    raise PolicyError(self._unusable[name]) from None
        self.default = self.usable[default]
        self.written_out = lru_cache(maxsize=64)(self._written_out)

    def named(self, name: str) -> Plan:
        if name not in self.usable:
            unknown = f"There is no policy {name[:80]!r}. Use one of: {', '.join(self.usable)}."
            raise PolicyError(self._unusable.get(name, unknown))
        return self.usable[name]

    def _written_out(self, json: bytes) -> Plan:
        """A request's own policy: a name, a list of steps, or an object as in `failsoft.toml`."""
        if json == b"null":
            return self.default
        try:
            if json.startswith(b'"'):
                return self.named(_NAME.validate_json(json))
            written = b'{"steps":%b}' % json if json.startswith(b"[") else json
            return self._plan(Policy.model_validate_json(written), is_configured=False)
        except ValidationError as error:
            raise PolicyError(f"The policy is malformed: {describe(error)}.") from None

    def _plan(self, policy: Policy, is_configured: bool) -> Plan:
        manifest = self._runner.manifest
        schema = manifest.schema
        names = [view.name for view in schema.views]
        if unknown := policy.views.keys() - names:
            raise PolicyError(f"There is no view {min(unknown)!r}. Use: {', '.join(names)}.")
        constants = self._constants(policy)
        steps = np.zeros((1, len(names), len(OUTCOMES)), dtype=np.uint8)
        fills = np.full((1, len(schema.view_of_column), len(OUTCOMES)), np.nan, schema.dtype)
        for position, view in enumerate(schema.views):
            filled: dict[Step, list[Cell]] = {}
            for code in range(len(OUTCOMES)):
                # An `ok` row has empty cells only where the request supplied nulls.
                outcome = OUTCOMES[NULL if code == OK else code]
                chosen = policy.steps_of(view.name, outcome) or manifest.auto
                chosen = chosen[-1:] if outcome == "null" else chosen
                if chosen[-1] not in filled:
                    filled[chosen[-1]] = self._fills(chosen[-1], view, constants, is_configured)
                steps[0, position, code] = sum(_FLAGS.get(step, 0) for step in chosen)
                fills[0, schema.spans[position], code] = filled[chosen[-1]]
        return Plan(steps, fills, np.array([policy.max_age or math.inf]))

    def _fills(
        self, step: Step, view: View, constants: Mapping[str, Cell], is_configured: bool
    ) -> list[Cell]:
        manifest = self._runner.manifest
        if step == "reject":
            return [math.nan] * len(view.features)
        if step == "indicator" and not manifest.indicator:
            raise PolicyError(
                "`indicator` needs a model trained with `--gaps ... --fill indicator`."
            )
        cells = fill_values(cast(Fill, step), view.features, manifest.statistics, constants)
        # A request may ask for NaN where only some columns have an imputer. Other rows then fail.
        is_tolerated = step == "nan" and not is_configured and self._takes_some_nan
        if not is_tolerated and (cause := self._refusal(step, view, cells, is_configured)):
            raise PolicyError(f"The model cannot take `{step}` for {view.name} ({cause}).")
        return list(cells.values())

    def _refusal(
        self, step: Step, view: View, cells: dict[str, Cell], is_configured: bool
    ) -> str | None:
        """Only a request's own constants are new. All other fills were tried at the start."""
        if step == "constant":
            return self._runner.refusal(cells, wait=None if is_configured else _TRIAL_SECONDS)
        if (step, view.name) not in self._refusals:
            self._refusals[step, view.name] = self._runner.refusal(cells)
        return self._refusals[step, view.name]

    @cached_property
    def _takes_some_nan(self) -> bool:
        features = [each for view in self._runner.manifest.schema.views for each in view.features]
        return any(self._runner.refusal({each.name: NAN_FILL}) is None for each in features)

    def _constants(self, policy: Policy) -> dict[str, Cell]:
        kinds = {column.name: column.type for column in self._runner.manifest.schema.columns}
        constants = {}
        for name, value in policy.constants.items():
            if name not in kinds:
                raise PolicyError(f"There is no feature {name!r}. Use: {', '.join(kinds)}.")
            try:
                constants[name] = cell_of(msgspec.convert(value, JSON_TYPES[kinds[name]]))
            except msgspec.ValidationError as error:
                raise PolicyError(f"The constant for {name} is wrong: {error}.") from None
        return constants
