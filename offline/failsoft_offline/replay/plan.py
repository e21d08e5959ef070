"""Turn the user's choices into the arms and jobs of an experiment."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple, get_args

from failsoft.core.outcomes import OUTCOMES
from failsoft.core.policy import AUTO, BUILT_IN, Policy, Step
from failsoft_offline.evaluation.train_options import Gaps, Kind
from failsoft_offline.replay.arms import (
    ANY_LAG,
    CLEAN,
    DAY,
    FILLS,
    GAPS,
    SCENARIOS,
    USUAL_AGE,
    USUAL_RATE,
    Arm,
    Failure,
    ReplayError,
    Setup,
    Training,
)
from failsoft_offline.replay.choices import Choices, read_age, read_policy, read_rate
from failsoft_offline.replay.source import Part, ReplaySource

_RATES = (0.01, 0.05, 0.2, 0.5)
_AGES = (None, 1, 7, 30)
_DAYS_PAST_TTL = 15
_SEEDS, _QUICK_SEEDS = 20, 2
_MOST_COLUMNS = 30
"""More than this are replayed one at a time only when `--scenario column` asks."""


class Job(NamedTuple):
    """One measurement, which every seed repeats."""

    failure: Failure
    setup: Setup
    part: Part


@dataclass(frozen=True)
class Plan:
    arms: list[Arm]
    candidates: list[Setup]
    """The setups that could be recommended."""
    selection_failures: list[Failure]
    """The failures on which the candidates are compared."""
    jobs: list[Job]
    seeds: int
    policies: dict[str, Policy]
    steps: dict[str, list[Step]]
    """Every step that each policy can take, in any view and on any outcome."""


class Planner:
    def __init__(self, source: ReplaySource, named_policies: dict[str, Policy]) -> None:
        self._source, self._named = source, named_policies
        self._has_history = source.kind is not None
        self._user_policies = tuple(name for name in named_policies if name not in BUILT_IN)
        ttls = [view.ttl_seconds / DAY for view in source.schema.views if view.ttl_seconds]
        self._ttl_days = min(ttls, default=math.inf)
        self._stale_ages = (int(max(ttls)) + _DAYS_PAST_TTL,) if ttls else ()

    def plan(self, choices: Choices) -> Plan:
        asked = [choices] if choices.narrows else self._everything(choices)
        arms = list(dict.fromkeys(arm for each in asked for arm in self._arms(each)))
        if not arms:
            raise ReplayError(
                "These options leave nothing to replay: `indicator` needs --trained gaps, a "
                "logistic model cannot take `nan`, and only a fill can be trained with."
            )
        selection = _selection_failures(list(dict.fromkeys(arm.failure for arm in arms)))
        candidates = self._candidates(arm for arm in arms if arm.failure in selection)
        if not self._has_history and not choices.policies:
            candidates += [Setup(Training(), f"reduced,{fill}") for fill in FILLS[:4]]
        names = [setup.policy for setup in (*(arm.setup for arm in arms), *candidates)]
        jobs = [Job(arm.failure, arm.setup, "test") for arm in arms]
        jobs += map(Job._make, product(selection, candidates, self._source.dataset.parts))
        return Plan(
            arms,
            candidates,
            selection,
            list(dict.fromkeys(jobs)),
            choices.seeds or (_QUICK_SEEDS if choices.quick else _SEEDS),
            {name: read_policy(name, self._named) for name in names},
            {name: self._steps(name) for name in names},
        )

    def _everything(self, choices: Choices) -> Iterator[Choices]:
        """Yield the default: the published experiment plus failsoft's steps, then other cases."""
        yield choices
        if self._has_history:
            yield replace(choices, scenarios=("outage",), trained=(CLEAN,))
        elif self._source.past_ages:
            yield replace(choices, scenarios=("outage",), policies=(*FILLS, AUTO, ANY_LAG))
        else:
            current = ("none", "0")
            yield replace(
                choices, scenarios=("outage",), policies=(*FILLS, AUTO), snapshot_ages=current
            )
        if choices.quick:
            return
        usual = Choices(rates=(str(USUAL_RATE),), trained=(CLEAN,))
        oldest = (str(_AGES[-1]),) if self._has_history else ()
        own = replace(usual, policies=(*FILLS, AUTO), snapshot_ages=oldest)
        yield replace(own, scenarios=("outage", "shard", "burst", "best"))
        if len(self._source.schema.view_of_column) <= _MOST_COLUMNS:
            yield replace(usual, scenarios=("column",))
        if self._source.kind == "boosting":
            other_rates = tuple(f"{GAPS}:{rate}" for rate in _RATES if rate != USUAL_RATE)
            yield replace(usual, scenarios=("row", "view"), trained=other_rates, policies=("nan",))
            linear = replace(own, trained=("logistic",), policies=(*FILLS, "reduced", AUTO))
            yield replace(linear, scenarios=("row", "view"))

    def _arms(self, choices: Choices) -> Iterator[Arm]:
        """Yield every combination. Defaults skip those that are slow or change nothing."""
        own = () if choices.published else ("reduced", AUTO, *self._user_policies)
        if own and self._has_history and not choices.snapshot_ages:
            own += ("stale",)
        trainings = choices.trained or ((CLEAN, GAPS) if self._has_history else (CLEAN,))
        named = (choices.scenarios, choices.rates, choices.policies, choices.trained)
        fewer_fits = choices.quick and not any(named)
        combinations = product(self._failures(choices), trainings, choices.policies or FILLS + own)
        for failure, trained, policy in combinations:
            needs_fill = failure.scenario == "column" or trained.startswith(GAPS)
            if needs_fill and policy in own and not choices.policies:
                continue
            if fewer_fits and trained == GAPS and failure.rate != USUAL_RATE:
                continue
            if training := self._training(trained, failure, self._steps(policy)):
                for age in self._ages(choices, policy, failure):
                    yield Arm(failure, Setup(training, policy, age), trained)

    def _failures(self, choices: Choices) -> Iterator[Failure]:
        usual = ("new", "row", "view") if self._has_history else ("row", "view")
        rates = sorted(map(read_rate, choices.rates)) or _RATES
        for text in choices.scenarios or usual:
            name, _, target = text.partition(":")
            scenario = next((each for each in SCENARIOS if each == name), None)
            if scenario is None or (target and scenario not in ("view", "column")):
                raise ReplayError(
                    f"There is no scenario {text!r}. Use one of {', '.join(SCENARIOS)}, "
                    "view:NAME or column:NAME."
                )
            if scenario == "new":
                new = self._source.new_customers()[self._source.dataset.parts["test"]]
                yield Failure(scenario, float(new.mean()))
            elif scenario == "outage":
                yield Failure(scenario, 1.0)
            else:
                for lost, rate in product(self._targets(scenario, target), rates):
                    yield Failure(scenario, rate, lost)

    def _targets(self, scenario: str, target: str) -> Sequence[str | None]:
        views = self._source.schema.views
        if scenario == "view":
            names = [view.name for view in views]
        elif scenario == "column":
            names = [feature.name for view in views for feature in view.features]
        else:
            return [None]
        if target and target not in names:
            raise ReplayError(f"There is no {scenario} {target!r}. Use: {', '.join(names)}.")
        if target:
            return [target]
        return self._source.usual_views if scenario == "view" else names

    def _training(self, trained: str, failure: Failure, steps: list[Step]) -> Training | None:
        """Parse a value of `--trained`. None if that model cannot take these steps."""
        kind, gaps = self._source.kind, None
        name, _, rate = trained.partition(":")
        if trained != CLEAN and not self._has_history:
            raise ReplayError(
                "An adopted model is replayed as it is, so --trained can only be clean. "
                "To try another model, adopt it into another --dir."
            )
        if other := [each for each in get_args(Kind) if each == trained]:
            kind = other[0]
        elif name == GAPS:
            if steps[-1] not in FILLS:
                return None
            gaps = self._gaps(failure, read_rate(rate) if rate else None, steps[-1])
        elif trained != CLEAN:
            raise ReplayError(
                f"--trained takes clean, gaps, gaps:RATE or logistic, not {trained!r}."
            )
        if ("indicator" in steps and not gaps) or ("nan" in steps and kind == "logistic"):
            return None
        return Training(kind, gaps)

    def _gaps(self, failure: Failure, rate: float | None, fill: Step) -> Gaps | None:
        """Choose gaps like the failure if `train --gaps` can make them, else whole rows."""
        if failure.scenario == "new":
            return Gaps.parse("new", fill)
        like_failure = USUAL_RATE if failure.scenario == "outage" else failure.rate
        scenario = "view" if failure.lost in self._source.usual_views else "row"
        return Gaps.parse(f"{scenario}:{min(rate or like_failure, 0.99)}", fill)

    def _ages(self, choices: Choices, policy: str, failure: Failure) -> Sequence[float | None]:
        given = list(map(read_age, choices.snapshot_ages))
        if not self._uses_snapshot(policy):
            return [None]
        if given:
            return given
        if not self._has_history:
            past = self._source.past_ages
            return [None, *(it for it in past if failure.scenario == "outage" or it == USUAL_AGE)]
        return self._stale_ages if policy == "stale" else _AGES

    def _uses_snapshot(self, policy: str) -> bool:
        return not {"snapshot", "stale"}.isdisjoint(self._steps(policy))

    def _steps(self, name: str) -> list[Step]:
        policy, auto = read_policy(name, self._named), self._source.auto
        cases = product(self._source.schema.views, OUTCOMES[1:])
        taken = [step for view, it in cases for step in policy.steps_of(view.name, it) or auto]
        usual = policy.steps or auto
        return [*(step for step in dict.fromkeys(taken) if step not in usual), *usual]

    def _candidates(self, arms: Iterable[Arm]) -> list[Setup]:
        """List each model and policy once. All that use a snapshot get the same one."""
        setups = [arm.setup for arm in arms]
        setups = [each for each in setups if each.training.kind == self._source.kind] or setups
        aged = [each for each in setups if self._uses_snapshot(each.policy)]
        age = max((each.snapshot_age_days for each in aged), key=self._age_preference, default=None)
        alike = (each._replace(snapshot_age_days=age) if each in aged else each for each in setups)
        return list(dict.fromkeys(alike))

    def _age_preference(self, age: float | None) -> float:
        """Prefer the usual snapshot, the oldest unexpired one, none, and the least expired."""
        if age == USUAL_AGE:
            return math.inf
        return -1 if age is None else age if age <= self._ttl_days else -1 - age


def _selection_failures(failures: list[Failure]) -> list[Failure]:
    """Pick the `row` and `view` failures (or else all) at the rate nearest to `USUAL_RATE`."""
    usual = [each for each in failures if each.scenario in ("row", "view")] or failures
    rate = min((each.rate for each in usual), key=lambda rate: abs(rate - USUAL_RATE))
    return [each for each in usual if each.rate == rate]
