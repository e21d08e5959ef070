"""The head of the report: the recommendation, its cost, and how to apply it."""

from collections.abc import Iterator

from failsoft_offline.replay import tables, wording
from failsoft_offline.replay.arms import CLEAN, GAPS
from failsoft_offline.replay.results import ArmResult, Results
from failsoft_offline.replay.selection import by_failure, fills_by_loss
from failsoft_offline.reports.page import (
    Block,
    Code,
    Figures,
    Text,
    listed,
    month_range,
    number,
    span,
)


def finding(results: Results) -> str:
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


def lead(results: Results) -> Iterator[Block]:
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
    yield tables.rivals(results, f"Every choice, on {where}")


def _cost(results: Results, arm: ArmResult, under: str) -> tuple[str, str]:
    loss, interval = wording.LOSSES[results.measure], span(arm.interval)
    under += f" `{arm.policy}`{wording.setup_name(arm).removeprefix(arm.policy)}"
    if results.measure != "ap":
        return number(arm.loss), f"{loss} {under} ({interval})."
    return (
        number(arm.figures["top_fifth_buyers_lost"], 0),
        f"{wording.positives(results)} lost from the top fifth {under}. "
        f"{loss}: {number(arm.loss)} ({interval}).",
    )
