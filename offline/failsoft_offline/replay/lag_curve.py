"""What a total outage costs an adopted model, against the lag of the copied rows."""

from collections.abc import Iterator

from matplotlib.figure import Figure

from failsoft.core.policy import AUTO
from failsoft_offline.replay import wording
from failsoft_offline.replay.arms import ANY_LAG, DAY
from failsoft_offline.replay.results import ArmResult, ReplayResults
from failsoft_offline.reports.formatting import NOTHING, duration, number
from failsoft_offline.reports.page import Block, Table, Text
from failsoft_offline.reports.plots import BLUE, GREEN, ORANGE, plot

_NAMES = {AUTO: "auto", ANY_LAG: "auto without its limits"}
_NO_COPY = "no copy"


def lag_table(results: ReplayResults) -> Table | None:
    """None for a shop, and if no total outage was replayed with a copy."""
    lines = _lines(results)
    ages = sorted({age for line in lines.values() for age in line if age is not None})
    if not ages:
        return None
    rows = [
        [
            _NO_COPY if age is None else duration(age * DAY),
            *(number(line[age].loss) if age in line else NOTHING for line in lines.values()),
        ]
        for age in [*ages, *[None] * (None in lines.get(AUTO, ()))]
    ]
    caption = f"{wording.LOSSES[results.measure]} in a total outage, by the lag of the copy."
    return Table(["lag", *map(_NAMES.__getitem__, lines)], rows, caption)


def about_lags(results: ReplayResults) -> str:
    """State the limits that `auto` followed, or why no lag was replayed."""
    if cause := results.data.get("no_past"):
        return (
            f"No lag was replayed. {cause} That takes each row's ids and event_timestamp, as in "
            "Feast's entity DataFrame, and the views' history."
        )
    limits = [f"{view} {duration(it)}" for view, it in results.data["max_lags"].items()]
    return f"Limits on lag: {', '.join(limits) or 'none'}."


def lag_blocks(results: ReplayResults) -> Iterator[Block]:
    if (table := lag_table(results)) is None:
        return
    lines, loss = _lines(results), wording.LOSSES[results.measure]

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        for (policy, line), colour in zip(lines.items(), (BLUE, ORANGE), strict=False):
            ages = sorted(filter(None, line))
            losses = [line[age].loss for age in ages]
            axes.semilogx(ages, losses, "o-", color=colour, label=_NAMES[policy])
            axes.set_xticks(ages, [duration(age * DAY) for age in ages], rotation=30, ha="right")
        if without := lines.get(AUTO, {}).get(None):
            axes.axhline(without.loss, color=GREEN, linestyle=":", label=_NO_COPY)
        axes.minorticks_off()
        axes.set(xlabel="Lag of the copy", ylabel=loss)
        axes.legend(loc="upper left")

    yield Text(
        "A service's copy is current when an outage starts, so its lag is the length of the "
        f"outage. {about_lags(results)}"
    )
    if any(age for line in lines.values() for age in line):
        yield plot(draw, table.caption)
    yield table


def _lines(results: ReplayResults) -> dict[str, dict[float | None, ArmResult]]:
    """By policy and by the snapshot's age in days."""
    arms = [arm for arm in results.arms if arm.scenario == "outage" and results.model == "adopted"]
    lines = {it: {arm.snapshot_age_days: arm for arm in arms if arm.policy == it} for it in _NAMES}
    return {policy: line for policy, line in lines.items() if line}
