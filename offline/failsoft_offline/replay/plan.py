"""From the user's choices to the arms of an experiment."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import get_args

from failsoft.core.outcomes import OUTCOMES
from failsoft.core.policy import AUTO, BUILT_IN, Policy, Step
from failsoft_offline.evaluation.train_options import Gaps, Kind
from failsoft_offline.replay.arms import (
    CLEAN,
    FILLS,
    GAPS,
    SCENARIOS,
    USUAL_RATE,
    Arm,
    Failure,
    ReplayError,
    Setup,
    Training,
)
from failsoft_offline.replay.choices import Choices, read_age, read_policy, read_rate
from failsoft_offline.replay.source import ReplaySource
from failsoft_offline.shop.gaps import LOST_VIEWS

_RATES = (0.01, 0.05, 0.2, 0.5)
_AGES = (None, 1, 7, 30)
_DAYS_PAST_TTL = 15
_DAY = 86_400
_SEEDS, _QUICK_SEEDS = 20, 2
_MOST_COLUMNS = 30
"""More than this are replayed one at a time only when `--scenario column` asks."""


@dataclass(frozen=True)
class Plan:
    arms: list[Arm]
    candidates: list[Setup]
    """For the recommendation."""
    proving: list[Failure]
    """The failures that every candidate meets."""
    seeds: int
    policies: dict[str, Policy]
    steps: dict[str, list[Step]]
    """All that each policy may take, in any view and on any outcome."""


class Planner:
    def __init__(self, trial: ReplaySource, named_policies: dict[str, Policy]) -> None:
        self._trial, self._named = trial, named_policies
        self._is_shop = trial.kind is not None
        self._users = tuple(name for name in named_policies if name not in BUILT_IN)
        ttls = [view.ttl_seconds // _DAY for view in trial.schema.views if view.ttl_seconds]
        self._ttl_days = int(min(ttls, default=10**6))
        self._stale_ages = (int(max(ttls)) + _DAYS_PAST_TTL,) if ttls else ()

    def plan(self, choices: Choices) -> Plan:
        asked = [choices] if choices.narrows else self._everything(choices)
        arms = list(dict.fromkeys(arm for each in asked for arm in self._arms(each)))
        if not arms:
            raise ReplayError(
                "These options leave nothing to replay: `indicator` needs --trained gaps, a "
                "logistic model cannot take `nan`, and only a fill can be trained with."
            )
        proving = _proving({arm.failure: None for arm in arms})
        candidates = self._candidates(arm for arm in arms if arm.failure in proving)
        if not self._is_shop and not choices.policies:
            candidates += [Setup(Training(), f"reduced,{fill}") for fill in FILLS[:4]]
        names = [setup.policy for setup in (*(arm.setup for arm in arms), *candidates)]
        return Plan(
            arms,
            candidates,
            proving,
            choices.seeds or (_QUICK_SEEDS if choices.quick else _SEEDS),
            {name: read_policy(name, self._named) for name in names},
            {name: self._steps(name) for name in names},
        )

    def _everything(self, choices: Choices) -> Iterator[Choices]:
        """The published experiment with failsoft's own steps, then what it left untested."""
        yield choices
        if self._is_shop:
            yield replace(choices, scenarios=("outage",), trained=(CLEAN,))
        if choices.quick:
            return
        usual = Choices(rates=(str(USUAL_RATE),), trained=(CLEAN,))
        oldest = (str(_AGES[-1]),) if self._is_shop else ()
        own = replace(usual, policies=(*FILLS, AUTO), snapshot_ages=oldest)
        yield replace(own, scenarios=("outage", "shard", "burst", "best"))
        if len(self._trial.schema.view_of_column) <= _MOST_COLUMNS:
            yield replace(usual, scenarios=("column",))
        if self._trial.kind == "boosting":
            unlike = tuple(f"{GAPS}:{rate}" for rate in _RATES if rate != USUAL_RATE)
            yield replace(usual, scenarios=("row", "view"), trained=unlike, policies=("nan",))
            linear = replace(own, trained=("logistic",), policies=(*FILLS, "reduced", AUTO))
            yield replace(linear, scenarios=("row", "view"))

    def _arms(self, choices: Choices) -> Iterator[Arm]:
        """Every combination. Where an option is left out, the costly and the idle ones go."""
        own = () if choices.published else ("reduced", AUTO, *self._users)
        if own and self._is_shop and not choices.snapshot_ages:
            own += ("stale",)
        trainings = choices.trained or ((CLEAN, GAPS) if self._is_shop else (CLEAN,))
        named = (choices.scenarios, choices.rates, choices.policies, choices.trained)
        spares_fits = choices.quick and not any(named)
        combinations = product(self._failures(choices), trainings, choices.policies or FILLS + own)
        for failure, trained, policy in combinations:
            needs_fill = failure.scenario == "column" or trained.startswith(GAPS)
            if needs_fill and policy in own and not choices.policies:
                continue
            if spares_fits and trained == GAPS and failure.rate != USUAL_RATE:
                continue
            if training := self._training(trained, failure, self._steps(policy)):
                for age in self._ages(choices, policy):
                    yield Arm(failure, Setup(training, policy, age), trained)

    def _failures(self, choices: Choices) -> Iterator[Failure]:
        usual = ("new", "row", "view") if self._is_shop else ("row", "view")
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
                new = self._trial.new_customers()[self._trial.evidence.parts["test"]]
                yield Failure(scenario, float(new.mean()))
            elif scenario == "outage":
                yield Failure(scenario, 1.0)
            else:
                for lost, rate in product(self._targets(scenario, target), rates):
                    yield Failure(scenario, rate, lost)

    def _targets(self, scenario: str, target: str) -> Sequence[str | None]:
        views = self._trial.schema.views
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
        return LOST_VIEWS["view"] if scenario == "view" and self._is_shop else names

    def _training(self, trained: str, failure: Failure, steps: list[Step]) -> Training | None:
        """None where no such model could take these steps."""
        kind, gaps = self._trial.kind, None
        name, _, rate = trained.partition(":")
        if trained != CLEAN and not self._is_shop:
            raise ReplayError(
                "An adopted model is replayed as it is, so --trained can only be clean. "
                "To try another model, adopt it into another --dir."
            )
        if other := [each for each in get_args(Kind) if each == trained]:
            kind = other[0]
        elif name == GAPS:
            if steps[-1] not in FILLS:
                return None
            gaps = _gaps(failure, read_rate(rate) if rate else None, steps[-1])
        elif trained != CLEAN:
            raise ReplayError(
                f"--trained takes clean, gaps, gaps:RATE or logistic, not {trained!r}."
            )
        if ("indicator" in steps and not gaps) or ("nan" in steps and kind == "logistic"):
            return None
        return Training(kind, gaps)

    def _ages(self, choices: Choices, policy: str) -> Sequence[int | None]:
        given = list(map(read_age, choices.snapshot_ages))
        if not self._uses_snapshot(policy):
            return [None]
        if given or not self._is_shop:
            return given or [None]
        return self._stale_ages if policy == "stale" else _AGES

    def _uses_snapshot(self, policy: str) -> bool:
        return not {"snapshot", "stale"}.isdisjoint(self._steps(policy))

    def _steps(self, name: str) -> list[Step]:
        policy, auto = read_policy(name, self._named), self._trial.auto
        cases = product(self._trial.schema.views, OUTCOMES[1:])
        taken = [step for view, it in cases for step in policy.steps_of(view.name, it) or auto]
        usual = policy.steps or auto
        return [*(step for step in dict.fromkeys(taken) if step not in usual), *usual]

    def _candidates(self, arms: Iterable[Arm]) -> list[Setup]:
        """Each model and policy once. All that use a snapshot get the same one, to be fair."""
        setups = [arm.setup for arm in arms]
        setups = [each for each in setups if each.training.kind == self._trial.kind] or setups
        aged = [each for each in setups if self._uses_snapshot(each.policy)]
        age = max((each.snapshot_age_days for each in aged), key=self._fitness, default=None)
        alike = (each._replace(snapshot_age_days=age) if each in aged else each for each in setups)
        return list(dict.fromkeys(alike))

    def _fitness(self, age: int | None) -> int:
        """The oldest snapshot that has not expired, then none, then the least expired."""
        return -1 if age is None else age if age <= self._ttl_days else -age


def _gaps(failure: Failure, rate: float | None, fill: Step) -> Gaps:
    """Like the failure where `train --gaps` can be, and else in whole rows."""
    if rate is None:
        rate = USUAL_RATE if failure.scenario == "outage" else failure.rate
    scenario = "view" if failure.lost in LOST_VIEWS["view"] else "row"
    gaps = Gaps.parse("new" if failure.scenario == "new" else f"{scenario}:{min(rate, 0.99)}", fill)
    assert gaps
    return gaps


def _proving(failures: Iterable[Failure]) -> list[Failure]:
    """Lost rows and lost views if they were asked for, at the most usual rate that was."""
    usual = [each for each in failures if each.scenario in ("row", "view")] or list(failures)
    rate = min((each.rate for each in usual), key=lambda rate: abs(rate - USUAL_RATE))
    return [each for each in usual if each.rate == rate]
