"""`report.html`: the recommendation first, then the evidence."""

from collections.abc import Iterator

from failsoft.core.policy import AUTO
from failsoft_offline.replay import charts, tables, wording
from failsoft_offline.replay.arms import CLEAN, FILLS, GAPS, Failure
from failsoft_offline.replay.results import ArmResult, Results
from failsoft_offline.replay.selection import at_usual_rate, by_failure, main_arms
from failsoft_offline.replay.summary import finding, lead
from failsoft_offline.reports.page import Block, Page, Text, listed, month_range, number, percent

_MOST_PANELS = 3
_OTHER_FAILURES = {
    ("new",): "when customers of under 30 days have no row yet.",
    ("shard", "burst", "best"): (
        "when failures are not random. A dead shard takes the same customers every time, and a "
        "burst an unbroken stretch of a job that scores them in order."
    ),
    ("column",): "with a null in one feature, to which only a policy's last step applies.",
}


def page_of(results: Results) -> Page:
    sections = {
        "What each failure costs": _costs(results),
        "Where each fill's block lands": _landings(results),
        "Who enters and leaves the top fifth": _top_fifth(results),
        "How old a snapshot may be": _ages(results),
        "What training with gaps costs": _gaps(results),
        "Other failures and models": _others(results),
        "How this was measured": _method(results),
    }
    return Page("failsoft replay", finding(results), lead(results), sections)


def _costs(results: Results) -> Iterator[Block]:
    loss, panels = wording.LOSSES[results.measure], _panels(results)
    yield tables.headline(results)
    yield charts.loss_by_policy(panels, loss, f"{loss} by policy, with 95% intervals.")
    kinds = {(failure.scenario, failure.lost) for failure in panels}
    arms = [arm for arm in results.arms if (arm.scenario, arm.lost) in kinds]
    if len(by_failure(arms)) > len(kinds):
        caption = f"{loss} by failure rate and policy. The bands are 95% intervals."
        yield charts.loss_by_rate(arms, loss, caption)


def _landings(results: Results) -> Iterator[Block]:
    blocks = [
        arm
        for arm in at_usual_rate(results.arms)
        if arm.figures.get("block_rank") is not None
        and arm.policy in FILLS
        and arm.trained in (CLEAN, GAPS)
    ]
    if not blocks:
        return
    failure, arms = min(by_failure(blocks).items(), key=lambda item: item[0].scenario != "row")
    text = (
        "A fill gives every lost row one score. It decides where that block lands, and cannot "
        "rank the rows within it."
    )
    if (ceiling := results.ceiling) and results.healthy_ap:
        text += (
            f" With {percent(ceiling.rate)} of rows lost, even the best constant score "
            f"({ceiling.score:.3f}, picked with the test labels) loses "
            f"{number(results.healthy_ap - ceiling.ap)} AP. That is a limit on fills, not a policy."
        )
    yield Text(text)
    yield charts.landings(failure, arms, "The block's mean place in the ranking, and its score.")


def _top_fifth(results: Results) -> Iterator[Block]:
    if results.measure != "ap":
        return
    positives, panels = wording.positives(results), _panels(results)
    caption = f"Failed rows that cross the line, with their {positives} dark and in brackets."
    yield Text(
        f"Rows that move up take the places of those that leave, and some of them are {positives} "
        "too. The count at the head of this page allows for that."
    )
    yield charts.top_fifth(panels, caption)
    arms = [arm for own in panels.values() for arm in own]
    yield tables.within_failed_rows(arms, "Ranking and calibration within the failed rows")


def _ages(results: Results) -> Iterator[Block]:
    aged = [arm for arm in results.arms if arm.snapshot_age_days is not None]
    aged = [arm for arm in aged if arm.scenario != "new"] or aged
    if not aged:
        return
    policies = (AUTO, "stale") if any(arm.policy == AUTO for arm in aged) else (aged[0].policy,)
    aged = [arm for arm in aged if arm.policy in policies]
    lines = {}
    for failure, arms in by_failure(at_usual_rate(aged)).items():
        ages = {it.snapshot_age_days or 0: it for it in arms[::-1] if it.trained == arms[0].trained}
        lines[failure] = [ages[age] for age in sorted(ages)]
    longest = max(map(len, lines.values()))
    lines = {failure: arms for failure, arms in lines.items() if len(arms) == longest}
    yield Text(
        "Each snapshot was built from the order lines before its own date, so it lacks the "
        "customers who came later. Past the views' ttl, only the step `stale` uses it."
    )
    loss = wording.LOSSES[results.measure]
    shown = dict.fromkeys(f"`{arm.policy}`" for arms in lines.values() for arm in arms)
    caption = f"{loss} by the snapshot's age under {', then '.join(shown)}, with 95% intervals."
    yield charts.loss_by_age(lines, loss, caption)


def _gaps(results: Results) -> Iterator[Block]:
    arms = [
        arm
        for arm in at_usual_rate(results.arms)
        if arm.trained == GAPS
        and arm.failure in _panels(results)
        and arm.figures.get("gap_cost_in_failed_rows") is not None
    ]
    if arms:
        caption = "AP lost beyond the clean model's with the same fill. Below zero, gaps help."
        yield tables.gap_costs(arms, caption)


def _others(results: Results) -> Iterator[Block]:
    usual = at_usual_rate(results.arms)
    for scenarios, meaning in _OTHER_FAILURES.items():
        table = tables.overview(
            [arm for arm in usual if arm.scenario in scenarios],
            f"{wording.LOSSES[results.measure]} {meaning}",
        )
        if table.header[1:]:
            yield table
    if models := [arm for arm in usual if arm.trained not in (CLEAN, GAPS)]:
        caption = "Logistic models, and gap rates in training unlike the failure's"
        yield tables.every_arm(results, caption, models, folded=True)


def _method(results: Results) -> Iterator[Block]:
    data = results.data
    if "months" in data:
        model = (
            f"Each seed's {results.model} models were fitted on "
            f"{month_range(data['months']['train'])}. Figures are worked out within each "
            "month and averaged; counts are added up over the months."
        )
    else:
        model = (
            f"Model {data['model']} was replayed as it is. A labelled file does not say what its "
            "rows held earlier, so these are the costs without a snapshot."
        )
    sample = f" A {percent(data['share'])} sample stands for all." if data["share"] < 1 else ""
    yield Text(
        f"Every score came over HTTP from the service, on a private store.{sample} {model} "
        f"An interval is the middle 95% of {results.draws:,} paired bootstrap draws. A loss is "
        "measurable only if its interval excludes zero."
    )
    if unscored := {arm.policy for arm in results.arms if arm.figures["unscored_rows"]}:
        charged = {"ap": "ranked last", "rmse": "given the mean", "error_rate": "counted as wrong"}
        yield Text(
            f"Some rows got no score under {listed(sorted(unscored))}. "
            f"They were {charged[results.measure]}."
        )
    yield from map(Text, results.refused.values())
    yield tables.every_arm(results, f"All {len(results.arms)} arms", folded=True)


def _panels(results: Results) -> dict[Failure, list[ArmResult]]:
    """The failures that the recommendation was chosen on; of many, the costliest."""
    arms = by_failure(results.arms)
    proving = [arm for arm in results.recommendation.arms if arm.failure in arms]
    costliest = sorted(proving, key=lambda arm: -arm.loss)[:_MOST_PANELS]
    return {arm.failure: main_arms(arms[arm.failure]) for arm in proving if arm in costliest}
