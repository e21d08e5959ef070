"""A replay's tables, for the terminal and the report."""

from collections.abc import Sequence

from failsoft_offline.replay import wording
from failsoft_offline.replay.arms import CLEAN, GAPS, Failure
from failsoft_offline.replay.results import ArmResult, ReplayResults
from failsoft_offline.replay.selection import at_usual_rate, by_failure, fills_by_loss, non_fills
from failsoft_offline.reports.formatting import NOTHING, number, span
from failsoft_offline.reports.page import Table

_FEW_ARMS = 16
_MAIN_SCENARIOS = ("row", "view", "outage")


def headline(results: ReplayResults) -> Table:
    """Show every arm if there are few, and otherwise the best fill for each main failure."""
    arms = results.arms
    main = [arm for arm in arms if arm.scenario in _MAIN_SCENARIOS] or arms
    worst = max((arm.rate for arm in main if arm.scenario == "row"), default=None)
    failures = {arm.failure for arm in at_usual_rate(main)} | {Failure("row", worst or 0)}
    table = overview([arm for arm in main if arm.failure in failures], wording.baseline(results))
    if len(arms) <= _FEW_ARMS or len(table.header) == 1:
        return every_arm(results, wording.baseline(results))
    return table


def overview(arms: list[ArmResult], caption: str) -> Table:
    """Show one row for each failure."""
    by_name = {}
    for failure, own in by_failure(arms).items():
        cells = {}
        for heading, trained in (("best fill", CLEAN), ("trained with gaps", GAPS)):
            if fills := fills_by_loss(own, trained):
                all_alike = fills[1:] and fills[0].loss == fills[-1].loss
                name = "any" if all_alike else fills[0].policy
                cells[heading] = f"({name}) {number(fills[0].loss)}"
        for arm in non_fills(own):
            cells[wording.setup_name(arm)] = number(arm.loss)
        by_name[wording.failure_name(failure)] = cells
    headings = list(dict.fromkeys(heading for cells in by_name.values() for heading in cells))
    rows = [[name, *(it.get(each, NOTHING) for each in headings)] for name, it in by_name.items()]
    return Table(["failure", *headings], rows, caption)


def every_arm(
    results: ReplayResults,
    caption: str,
    arms: Sequence[ArmResult] | None = None,
    folded: bool = False,
) -> Table:
    header = ["failure", "policy", wording.LOSSES[results.measure], "95% interval"]
    rows = [
        [wording.failure_name(arm.failure), wording.setup_name(arm), number(arm.loss), _span(arm)]
        for arm in (results.arms if arms is None else arms)
    ]
    return Table(header, rows, caption, text_columns=2, folded=folded)


def within_failed_rows(arms: Sequence[ArmResult], caption: str) -> Table:
    shown = {
        "failed_ap": "AP",
        "failed_true_ap": "AP, true features",
        "failed_mean_score": "mean score",
        "failed_buy_rate": "real rate",
    }
    rows = [
        [
            wording.failure_name(arm.failure),
            wording.setup_name(arm),
            *(number(arm.figures[name], 3) for name in shown),
            span(arm.failed_ap_loss_interval, 3),
        ]
        for arm in arms
    ]
    header = ["failure", "policy", *shown.values(), "AP lost, 95%"]
    return Table(header, rows, caption, text_columns=2, folded=True)


def gap_costs(arms: Sequence[ArmResult], caption: str) -> Table:
    parts = ("gap_cost_in_failed_rows", "gap_cost_in_healthy_rows")
    rows = [
        [
            wording.failure_name(arm.failure),
            arm.policy,
            number(sum(arm.figures[part] or 0 for part in parts)),
            *(number(arm.figures[part]) for part in parts),
        ]
        for arm in arms
    ]
    header = ["failure", "fill", "cost of gaps", "from the failed rows", "from the healthy rows"]
    return Table(header, rows, caption, text_columns=2)


def candidates(results: ReplayResults, caption: str) -> Table:
    listed = results.recommendation.rivals
    rows = [
        [
            wording.policy_name(each.policy, each.snapshot_age_days),
            (each.train_command or "as it is").removeprefix("failsoft train "),
            number(each.loss),
            "the best" if each is listed[0] else span(each.behind_best),
            "picked" if each.chosen else "tied" if each.tied else "",
        ]
        for each in listed
    ]
    header = ["policy", "training", wording.LOSSES[results.measure], "behind the best, 95%", ""]
    chosen = [place for place, each in enumerate(listed) if each.chosen]
    return Table(header, rows, caption, text_columns=2, marked=chosen, folded=True)


def _span(arm: ArmResult) -> str:
    return span(arm.interval) + (" (not measurable)" if arm.measurable is False else "")
