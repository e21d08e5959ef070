"""A replay's `report.html`: the recommendation first, then the measurements."""

from collections.abc import Iterator

from failsoft.core.policy import AUTO
from failsoft_offline.replay import charts, tables, wording
from failsoft_offline.replay.arms import CLEAN, FILLS, GAPS, Failure
from failsoft_offline.replay.lag_curve import lag_blocks
from failsoft_offline.replay.results import ArmResult, ReplayResults
from failsoft_offline.replay.selection import at_usual_rate, by_failure, fills_by_loss, main_arms
from failsoft_offline.reports.formatting import listed, month_range, number, percent, span
from failsoft_offline.reports.page import Block, Code, Figures, Page, Text

_MOST_PANELS = 3
_OTHER_FAILURES = {
    ("new",): "when customers of under 30 days have no row yet.",
    ("shard", "burst", "best"): (
        "when failures are not random. A dead shard takes the same customers every time, and a "
        "burst an unbroken stretch of a job that scores them in order."
    ),
    ("column",): "with a null in one feature, to which only a policy's last step applies.",
}


def page_of(results: ReplayResults) -> Page:
    sections = {
        "What each failure costs": _costs(results),
        "Where each fill's block lands": _block_ranks(results),
        "Who enters and leaves the top fifth": _top_fifth(results),
        "How old a snapshot may be": lag_blocks(results)
        if results.model == "adopted"
        else _ages(results),
        "What training with gaps costs": _gaps(results),
        "Other failures and models": _others(results),
        "How this was measured": _method(results),
    }
    return Page("failsoft replay", finding(results), _summary(results), sections)


def finding(results: ReplayResults) -> str:
    """State the recommendation and its cost in two sentences."""
    advice = results.recommendation
    arm = advice.arms[0]
    models = {CLEAN: "", GAPS: " on a model trained with gaps"}
    model = models.get(arm.trained, f" on a {arm.trained} model")
    failure = wording.failure_clause(arm.failure)
    if arm.snapshot_age_days is None:
        failure += " with no snapshot at hand"
    if results.measure == "ap":
        lost, held = arm.figures["top_fifth_buyers_lost"] or 0, results.healthy["top_fifth_buyers"]
        some = number(lost, 0) if lost > 0.5 else "none"
        cost = f"the top fifth loses {some} of its {number(held, 0)} {wording.positives(results)}"
    else:
        change = "rises" if arm.loss >= 0 else "falls"
        cost = f"the {wording.MEASURES[results.measure]} {change} by {number(abs(arm.loss))}"
    return f"Run `{advice.policy}`{model}. When {failure}, {cost}."


def _summary(results: ReplayResults) -> Iterator[Block]:
    advice = results.recommendation
    arm = advice.arms[0]
    figures = [_cost(results, arm, "under")]
    fills = fills_by_loss(by_failure(results.arms).get(arm.failure, []), CLEAN)
    if fills and fills[0].loss != arm.loss:
        figures.append(_cost(results, fills[0], "under the best fill alone,"))
    elif fills and fills[-1].loss != arm.loss:
        figures.append(_cost(results, fills[-1], "under the worst fill,"))
    yield Figures(figures)

    caption = "Put this at the top of `failsoft.toml`, in place of any earlier choice:"
    yield Code(advice.toml.strip(), caption)
    if advice.train_command:
        yield Code(advice.train_command, "Train its model first:")

    failures = ", ".join(f"“{wording.failure_name(each.failure)}”" for each in advice.arms)
    where = "the rows that it is reported on"
    if advice.chosen_on == "validation":
        months = month_range(results.data["months"]["validation"])
        where = f"the validation months, {months}"
    yield Text(
        f"Its steps are {listed(advice.steps)}. It was chosen on {where}, by its mean loss "
        f"over these failures: {failures}. {advice.reason}"
    )
    yield tables.candidates(results, f"Every choice, on {where}")


def _cost(results: ReplayResults, arm: ArmResult, under: str) -> tuple[str, str]:
    loss, interval = wording.LOSSES[results.measure], span(arm.interval)
    under += f" `{arm.policy}`{wording.setup_name(arm).removeprefix(arm.policy)}"
    if results.measure != "ap":
        return number(arm.loss), f"{loss} {under} ({interval})."
    return (
        number(arm.figures["top_fifth_buyers_lost"], 0),
        f"{wording.positives(results)} lost from the top fifth {under}. "
        f"{loss}: {number(arm.loss)} ({interval}).",
    )


def _costs(results: ReplayResults) -> Iterator[Block]:
    loss, panels = wording.LOSSES[results.measure], _panels(results)
    yield tables.headline(results)
    yield charts.loss_by_policy(panels, loss, f"{loss} by policy, with 95% intervals.")
    kinds = {(failure.scenario, failure.lost) for failure in panels}
    arms = [arm for arm in results.arms if (arm.scenario, arm.lost) in kinds]
    if len(by_failure(arms)) > len(kinds):
        caption = f"{loss} by failure rate and policy. The bands are 95% intervals."
        yield charts.loss_by_rate(arms, loss, caption)


def _block_ranks(results: ReplayResults) -> Iterator[Block]:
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
    yield charts.block_ranks(failure, arms, "The block's mean place in the ranking, and its score.")


def _top_fifth(results: ReplayResults) -> Iterator[Block]:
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


def _ages(results: ReplayResults) -> Iterator[Block]:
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


def _gaps(results: ReplayResults) -> Iterator[Block]:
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


def _others(results: ReplayResults) -> Iterator[Block]:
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


def _method(results: ReplayResults) -> Iterator[Block]:
    data = results.data
    if "months" in data:
        model = (
            f"Each seed's {results.model} models were fitted on "
            f"{month_range(data['months']['train'])}. Figures are worked out within each "
            "month and averaged; counts are added up over the months."
        )
    else:
        model = f"Model {data['model']} was replayed as it is."
        if not data["no_past"]:
            model += " Each snapshot has the rows that the views' history gives for that lag."
    sample = f" A {percent(data['share'])} sample stands for all." if data["share"] < 1 else ""
    yield Text(
        f"Every score came from the service's own scorer, on a private store.{sample} {model} "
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


def _panels(results: ReplayResults) -> dict[Failure, list[ArmResult]]:
    """Group the main arms by selection failure, keeping only the costliest failures."""
    arms = by_failure(results.arms)
    selection = [arm for arm in results.recommendation.arms if arm.failure in arms]
    costliest = sorted(selection, key=lambda arm: -arm.loss)[:_MOST_PANELS]
    return {arm.failure: main_arms(arms[arm.failure]) for arm in selection if arm in costliest}
