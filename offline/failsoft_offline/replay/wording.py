"""The names and phrases that the terminal and the report share."""

from failsoft_offline.replay.arms import CLEAN, DAY, GAPS, Failure
from failsoft_offline.replay.results import ArmResult, ReplayResults
from failsoft_offline.replay.source import Measure
from failsoft_offline.reports.formatting import duration, month_range, number, over_seeds, percent

MEASURES: dict[Measure, str] = {"ap": "AP", "rmse": "RMSE", "error_rate": "error rate"}
LOSSES: dict[Measure, str] = {"ap": "AP lost", "rmse": "RMSE added", "error_rate": "Errors added"}

_FAILURES = {
    "new": "new customers",
    "row": "whole row",
    "outage": "total outage",
    "shard": "dead shard",
    "burst": "burst",
    "best": "highest scores",
}


def kind_name(failure: Failure) -> str:
    if failure.lost:
        return f"{failure.scenario} {failure.lost}"
    return _FAILURES[failure.scenario]


def failure_name(failure: Failure) -> str:
    has_own_rate = failure.scenario in ("new", "outage")
    return kind_name(failure) + ("" if has_own_rate else f", {percent(failure.rate)}")


def setup_name(arm: ArmResult) -> str:
    trained = {CLEAN: "", GAPS: ", trained with gaps"}.get(arm.trained, f", {arm.trained}")
    return policy_name(arm.policy, arm.snapshot_age_days) + trained


def policy_name(policy: str, snapshot_age_days: float | None) -> str:
    return policy if snapshot_age_days is None else f"{policy}, {snapshot_name(snapshot_age_days)}"


def snapshot_name(age_days: float) -> str:
    """Such as "30-minute snapshot"."""
    age = duration(age_days * DAY).removesuffix("s") if age_days % 1 else f"{age_days:.0f} day"
    return f"{age.replace(' ', '-')} snapshot"


def positives(results: ReplayResults) -> str:
    return "positives" if results.model == "adopted" else "buyers"


def baseline(results: ReplayResults) -> str:
    """Describe the rows and the healthy score that losses are measured against."""
    healthy = number(results.healthy[results.measure])
    data, positive = results.data, results.data.get("positive")
    origin = month_range(data["months"]["test"]) if "months" in data else data["file"]
    return (
        f"{LOSSES[results.measure]} on {results.rows:,} rows of {origin}, "
        f"{over_seeds(results.seeds)}. Healthy {MEASURES[results.measure]}: {healthy}."
        + (f" The positives are the rows of class {positive}." if positive else "")
    )


def failure_clause(failure: Failure) -> str:
    share = percent(failure.rate)
    return {
        "new": "new customers have no row",
        "row": f"{share} of rows are lost",
        "outage": "the store is gone",
        "shard": f"a shard with {share} of the rows is dead",
        "burst": f"a burst takes {share} of rows",
        "best": f"the best {share} of rows are lost",
    }.get(failure.scenario, f"{share} of rows lose {failure.lost}")
