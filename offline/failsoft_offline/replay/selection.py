"""The few arms, out of hundreds, that a table or a plot shows."""

from collections import defaultdict
from collections.abc import Iterable

from failsoft.policy import AUTO
from failsoft_offline.replay.arms import CLEAN, FILLS, GAPS, USUAL_RATE, Failure
from failsoft_offline.replay.results import ArmResult


def by_failure(arms: Iterable[ArmResult]) -> dict[Failure, list[ArmResult]]:
    grouped = defaultdict(list)
    for arm in arms:
        grouped[arm.failure].append(arm)
    return dict(grouped)


def at_usual_rate(arms: list[ArmResult]) -> list[ArmResult]:
    """Those of each kind of failure at one rate."""
    rates: dict[str, float] = {}
    for arm in sorted(arms, key=lambda arm: abs(arm.rate - USUAL_RATE)):
        rates.setdefault(arm.scenario, arm.rate)
    return [arm for arm in arms if arm.rate == rates[arm.scenario]]


def best_fill(arms: Iterable[ArmResult], trained: str) -> ArmResult | None:
    fills = [arm for arm in arms if arm.trained == trained and arm.policy in FILLS]
    return min(fills, key=lambda arm: arm.loss, default=None)


def own_steps(arms: Iterable[ArmResult], trained: str = CLEAN) -> list[ArmResult]:
    """Of one failure's arms: each policy that is more than a fill, at its oldest snapshot."""
    own = [arm for arm in arms if arm.trained == trained and arm.policy not in FILLS]
    oldest = {arm.policy: arm for arm in sorted(own, key=lambda arm: arm.snapshot_age_days or 0)}
    if AUTO in oldest:
        oldest.pop("stale", None)  # It shows under loss by snapshot age.
    return list(oldest.values())


def main_arms(arms: list[ArmResult]) -> list[ArmResult]:
    """Of one failure's arms: the clean model's fills, the best one with gaps, and the own steps."""
    fills = [arm for arm in arms if arm.trained == CLEAN and arm.policy in FILLS]
    with_gaps = best_fill(arms, GAPS)
    return [*fills, *([with_gaps] if with_gaps else []), *own_steps(arms)] or arms[:8]
