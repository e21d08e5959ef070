"""Select the arms that a table or a plot shows."""

from collections import defaultdict
from collections.abc import Iterable

from failsoft.core.policy import AUTO
from failsoft_offline.replay.arms import ANY_LAG, CLEAN, FILLS, GAPS, USUAL_AGE, USUAL_RATE, Failure
from failsoft_offline.replay.results import ArmResult


def by_failure(arms: Iterable[ArmResult]) -> dict[Failure, list[ArmResult]]:
    grouped = defaultdict(list)
    for arm in arms:
        grouped[arm.failure].append(arm)
    return dict(grouped)


def at_usual_rate(arms: list[ArmResult]) -> list[ArmResult]:
    """Keep each scenario's arms at its rate nearest to `USUAL_RATE`."""
    rates: dict[str, float] = {}
    for arm in sorted(arms, key=lambda arm: abs(arm.rate - USUAL_RATE)):
        rates.setdefault(arm.scenario, arm.rate)
    return [arm for arm in arms if arm.rate == rates[arm.scenario]]


def fills_by_loss(arms: Iterable[ArmResult], trained: str) -> list[ArmResult]:
    """List the arms whose policy is a fill, lowest loss first."""
    fills = [arm for arm in arms if arm.trained == trained and arm.policy in FILLS]
    return sorted(fills, key=lambda arm: arm.loss)


def non_fills(arms: Iterable[ArmResult]) -> list[ArmResult]:
    """From one failure's arms, keep each policy that is not a fill, with one snapshot.

    That is the usual one if it was replayed, and else the oldest.
    """
    clean = [arm for arm in arms if arm.trained == CLEAN and arm.policy not in FILLS]
    clean.sort(key=lambda arm: (arm.snapshot_age_days == USUAL_AGE, arm.snapshot_age_days or 0))
    oldest = {arm.policy: arm for arm in clean}
    if AUTO in oldest:  # These two show under loss by snapshot age.
        oldest.pop("stale", None)
        oldest.pop(ANY_LAG, None)
    return list(oldest.values())


def main_arms(arms: list[ArmResult]) -> list[ArmResult]:
    """From one failure's arms, keep the clean fills, the best fill with gaps, and the non-fills."""
    fills = [arm for arm in arms if arm.trained == CLEAN and arm.policy in FILLS]
    return [*fills, *fills_by_loss(arms, GAPS)[:1], *non_fills(arms)] or arms[:8]
