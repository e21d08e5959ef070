"""Checks policies against a model, and builds the plan of each."""

import math
from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Protocol, Self, cast

import msgspec
import numpy as np
from pydantic import TypeAdapter, ValidationError

from failsoft.core.cells import JSON_TYPES, Cell, cell_of
from failsoft.core.columns import Columns
from failsoft.core.fills import Fill, fill_values
from failsoft.core.outcomes import OUTCOMES, OUTDATED
from failsoft.core.policy import BUILT_IN, Policy, Step
from failsoft.core.schema import View
from failsoft.core.validation import describe
from failsoft.errors import PolicyError
from failsoft.features.plan import IGNORE_LAG_BEFORE_REJECT, KEEP_OUTDATED, STEP_FLAGS, Plan
from failsoft.model.manifest import Manifest

_NAME = TypeAdapter(str)


class Consumer(Protocol):
    """What takes the features: a `Runner`, or `NoModel`."""

    @property
    def manifest(self) -> Manifest: ...

    def error_for(self, cells: dict[str, Cell]) -> str | None: ...


class Policies:
    """Every policy that requests may use with one model."""

    default: Plan

    def __init__(self, runner: Consumer, definitions: Mapping[str, Policy], default: str) -> None:
        self.definitions = definitions
        self.default_name = default
        self.usable: dict[str, Plan] = {}
        self.from_json = lru_cache(maxsize=64)(self._from_json)
        self._runner = runner
        self._unusable: dict[str, str] = {}
        self._fill_errors: dict[tuple[Step, str], str | None] = {}

    @classmethod
    def build(cls, runner: Consumer, definitions: Mapping[str, Policy], default: str) -> Self:
        """Try each named policy on the model.

        Raises:
            PolicyError: The model cannot take the default policy, or one that the user wrote.
        """
        policies = cls(runner, definitions, default)
        for name, policy in definitions.items():
            is_configured = name == default or name not in BUILT_IN
            try:
                policies.usable[name] = policies._plan(policy, is_configured)
            except PolicyError as error:
                policies._unusable[name] = f"The policy {name} cannot be used. {error}"
                if is_configured:
                    raise PolicyError(policies._unusable[name]) from None
        policies.default = policies.usable[default]
        return policies

    def _named(self, name: str) -> Plan:
        if name not in self.usable:
            unknown = f"There is no policy {name[:80]!r}. Use one of: {', '.join(self.usable)}."
            raise PolicyError(self._unusable.get(name, unknown))
        return self.usable[name]

    def _from_json(self, json: bytes) -> Plan:
        """A request's own policy: a name, a list of steps, or an object as in `failsoft.toml`."""
        if json == b"null":
            return self.default
        try:
            if json.startswith(b'"'):
                return self._named(_NAME.validate_json(json))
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
        flags, fills = [], []
        for view in schema.views:
            # An `ok` row has missing cells only where the request supplied nulls.
            on_null = (policy.steps_of(view.name, "null") or manifest.auto)[-1:]
            by_outcome = [
                on_null if it in ("ok", "null") else policy.steps_of(view.name, it) or manifest.auto
                for it in OUTCOMES
            ]
            flags.append(_flags(policy, view.name, by_outcome))
            last_steps = [steps[-1] for steps in by_outcome]
            cells = {
                step: self._fills(step, view, constants, is_configured)
                for step in dict.fromkeys(last_steps)
            }
            fills += [[cells[step][it.name] for step in last_steps] for it in view.features]
        table = Columns.empty(schema.stored_columns, len(OUTCOMES)).with_cells(enumerate(fills))
        max_ages = np.array([policy.max_age or math.inf])
        max_lags = [policy.max_lag_of(it) or manifest.max_lags.get(it, math.inf) for it in names]
        return Plan(np.array([flags], np.uint8), table, max_ages, np.array([max_lags]))

    def _fills(
        self, step: Step, view: View, constants: Mapping[str, Cell], is_configured: bool
    ) -> Mapping[str, Cell]:
        """The value that a last step gives each feature of a view."""
        manifest = self._runner.manifest
        if step == "reject":
            return dict.fromkeys(feature.name for feature in view.features)
        if step == "indicator" and not manifest.indicator:
            raise PolicyError(
                "`indicator` needs a model trained with `--gaps ... --fill indicator`."
            )
        cells = fill_values(cast(Fill, step), view.features, manifest.statistics, constants)
        # A request may ask for NaN where only some columns have an imputer. Other rows then fail.
        is_tolerated = step == "nan" and not is_configured and self._takes_some_nan
        if not is_tolerated and (cause := self._fill_error(step, view, cells, is_configured)):
            raise PolicyError(f"The model cannot take `{step}` for {view.name} ({cause}).")
        return cells

    def _fill_error(
        self, step: Step, view: View, cells: dict[str, Cell], is_configured: bool
    ) -> str | None:
        """A request's own policy never calls the model, which would block the event loop.

        Its fills were tried at the start. If the model fails on its constants, those rows fail.
        """
        if step == "constant":
            return self._runner.error_for(cells) if is_configured else None
        if (step, view.name) not in self._fill_errors:
            self._fill_errors[step, view.name] = self._runner.error_for(cells)
        return self._fill_errors[step, view.name]

    @cached_property
    def _takes_some_nan(self) -> bool:
        features = self._runner.manifest.schema.stored_columns
        return any(self._runner.error_for({each.name: math.nan}) is None for each in features)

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


def _flags(policy: Policy, view: str, by_outcome: list[tuple[Step, ...]]) -> list[int]:
    """One view's flags for each outcome. What the user has set is never relaxed."""
    flags = []
    for steps in by_outcome:
        ignores_lag = steps[-1] == "reject" and policy.max_lag_of(view) is None
        own = sum(STEP_FLAGS.get(step, 0) for step in steps)
        flags.append(own + IGNORE_LAG_BEFORE_REJECT * ignores_lag)
    if not policy.has_rule_for_outdated(view):
        flags[OUTDATED] += KEEP_OUTDATED
    return flags
