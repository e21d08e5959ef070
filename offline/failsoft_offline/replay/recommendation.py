"""Recommend a policy: the simplest one that is not measurably worse than the best."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

import numpy as np
import tomlkit

from failsoft.core.policy import AUTO, BUILT_IN, Step
from failsoft_offline.evaluation.bootstrap import interval
from failsoft_offline.replay.arms import CLEAN, GAPS, Arm, ReplayError, Setup
from failsoft_offline.replay.plan import Job, Plan
from failsoft_offline.replay.results import Averages, CandidateResult, Recommendation
from failsoft_offline.replay.source import Part, ReplaySource
from failsoft_offline.replay.wording import snapshot_name

_NAME = "replayed"
_TIES_NAMED = 3


def recommend(
    plan: Plan, source: ReplaySource, averages: Averages, named: set[str], directory: Path
) -> Recommendation:
    """Choose among the candidates. `named` are the policies known in `directory`."""
    part: Part = "validation" if "validation" in source.dataset.parts else "test"
    jobs = {
        setup: [Job(failure, setup, part) for failure in plan.selection_failures]
        for setup in plan.candidates
        if Job(plan.selection_failures[0], setup, part) in averages
    }
    if not jobs:
        raise ReplayError(f"{next(iter(averages.refused.values()))} Choose another --policy.")
    losses = {setup: fmean(map(averages.loss, own)) for setup, own in jobs.items()}
    draws = {setup: np.mean([*map(averages.draws, own)], axis=0) for setup, own in jobs.items()}
    ranked = sorted(losses, key=losses.__getitem__)
    behind = {setup: interval(draws[setup] - draws[ranked[0]]) for setup in ranked}
    tied = [setup for setup, span in behind.items() if not (span and span.excludes_zero)]
    chosen = simplest(tied, losses, plan.steps)

    policy, steps = chosen.policy, plan.steps[chosen.policy]
    reason = _reason(chosen, ranked, tied, is_undefined=None in behind.values())
    is_user_policy = policy in named and policy not in BUILT_IN
    had_snapshot = any(setup.snapshot_age_days is not None for setup in ranked)
    untested: list[Step] = [step for step in source.auto if step in ("snapshot", "stale")]
    if not (had_snapshot or is_user_policy or set(untested) <= set(steps)):
        steps = list(dict.fromkeys([*untested, *steps]))
        policy = ",".join(steps)
        reason += (
            " No snapshot or expired row was replayed, so the steps that `auto` has for them stay "
            "in front."
        )
    settings = f"policy = {tomlkit.item(policy if policy in named else _NAME).as_string()}\n"
    if policy not in named:
        settings += f"policies.{_NAME}.steps = {tomlkit.item(steps).as_string()}\n"
        if max_lag := plan.policies[chosen.policy].max_lag:
            settings += f"policies.{_NAME}.max_lag = {max_lag:.0f}\n"
    kind, gaps = chosen.training
    trained = GAPS if gaps else CLEAN if kind == source.kind else str(kind)
    command = _train_command(chosen, source)
    return Recommendation(
        policy=policy,
        steps=list(steps),
        toml=settings,
        train_command=command and f"{command} --dir {shlex.quote(str(directory))}",
        chosen_on=part,
        reason=reason,
        arms=averages.of_arms(Arm(failure, chosen, trained) for failure in plan.selection_failures),
        rivals=[
            CandidateResult(
                policy=setup.policy,
                train_command=_train_command(setup, source),
                snapshot_age_days=setup.snapshot_age_days,
                loss=losses[setup],
                behind_best=behind[setup],
                tied=setup in tied,
                chosen=setup == chosen,
            )
            for setup in ranked
        ],
    )


def simplest(
    tied: Sequence[Setup], losses: Mapping[Setup, float], steps: Mapping[str, Sequence[Step]]
) -> Setup:
    """Pick from `tied`: prefer a model without gaps, then the default policy, then fewer steps.

    A wide interval can cause a tie, so a simpler setup that loses no more replaces the pick.
    """

    def complexity(setup: Setup) -> tuple[bool, bool, int]:
        return bool(setup.training.gaps), setup.policy != AUTO, len(steps[setup.policy])

    pick = min(tied, key=complexity)
    no_worse = sorted((it for it in losses if losses[it] <= losses[pick]), key=losses.__getitem__)
    return min([pick, *no_worse], key=complexity)


def _train_command(setup: Setup, source: ReplaySource) -> str | None:
    if setup.training == source.published:
        return None
    kind, gaps = setup.training
    command = "failsoft train" if kind == "boosting" else f"failsoft train --model {kind}"
    if gaps is None:
        return command
    blanked = gaps.scenario if gaps.scenario == "new" else f"{gaps.scenario}:{gaps.rate:g}"
    return f"{command} --gaps {blanked} --fill {gaps.fill}"


def _reason(chosen: Setup, ranked: list[Setup], tied: list[Setup], is_undefined: bool) -> str:
    others = [_name(setup) for setup in tied if setup != chosen]
    if len(ranked) == 1:
        reason = "It was the only one replayed."
    elif is_undefined:
        reason = "The intervals are undefined on so few buyers, so the simplest was picked."
    elif chosen not in tied:
        reason = (
            f"It is simpler than {_name(ranked[0])}, the best, and loses no more than "
            f"{others[-1]}, which cannot be told apart from that."
        )
    elif not others:
        reason = f"It was measurably better than every other choice ({len(ranked) - 1} replayed)."
    else:
        more = f" and {len(others) - _TIES_NAMED} more" if others[_TIES_NAMED:] else ""
        listed = ", ".join(others[:_TIES_NAMED]) + more
        reason = f"It cannot be told apart from {listed}, so the simpler was picked"
        reason += ": the default." if chosen.policy == AUTO else "."
    if all(setup.policy != AUTO for setup in ranked):
        reason += " The default policy, `auto`, was not replayed, and may do better."
    return reason


def _name(setup: Setup) -> str:
    gaps, age = setup.training.gaps, setup.snapshot_age_days
    trained = f" trained with {gaps.scenario} gaps" if gaps else ""
    return f"`{setup.policy}`{trained}" + ("" if age is None else f" on a {snapshot_name(age)}")
