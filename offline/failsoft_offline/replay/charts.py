"""A replay's plots. A policy has one colour in all of them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from failsoft_offline.replay import wording
from failsoft_offline.replay.arms import CLEAN, FILLS, GAPS, Failure
from failsoft_offline.replay.metrics import TOP_SHARE
from failsoft_offline.replay.results import ArmResult
from failsoft_offline.replay.selection import by_failure, main_arms
from failsoft_offline.reports import plots
from failsoft_offline.reports.charts import LINE_INCHES, THICKNESS, Bar, draw_bars, name_lines, note
from failsoft_offline.reports.formatting import number
from failsoft_offline.reports.page import Plot
from failsoft_offline.reports.plots import BLUE, GREEN, ORANGE, PINK, RED, SKY, plot

Panels = dict[Failure, list[ArmResult]]

_COLOURS = {"auto": BLUE, "reduced": GREEN, "nan": ORANGE, "mean": RED, "median": PINK}
_STYLES = {"zero": "s-", "sentinel": "x:", GAPS: "D--"}


def loss_by_policy(panels: Panels, loss_name: str, caption: str) -> Plot:
    def draw(figure: Figure) -> None:
        for axes, arms in _stacked(figure, panels, loss_name):
            bars = [Bar(wording.setup_name(it), it.loss, _colour(it), it.interval) for it in arms]
            draw_bars(axes, bars)
            axes.margins(x=0.1)

    return plot(draw, caption, _height(panels))


def loss_by_rate(arms: Sequence[ArmResult], loss_name: str, caption: str) -> Plot:
    """Plot loss against failure rate, with one panel for each kind of failure."""
    panels: dict[str, dict[str, list[ArmResult]]] = defaultdict(lambda: defaultdict(list))
    for failure, own in by_failure(arms).items():
        for arm in main_arms(own):
            name = "best fill trained with gaps" if arm.trained == GAPS else wording.setup_name(arm)
            panels[wording.kind_name(failure)][name].append(arm)

    def draw(figure: Figure) -> None:
        row = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
        handles = {}
        for axes, (title, lines) in zip(row, panels.items(), strict=True):
            for name, line in lines.items():
                rates = [arm.rate for arm in line]
                style = _STYLES.get(GAPS if line[0].trained == GAPS else name, "o-")
                handles[name] = _band(axes, rates, line, style, color=_colour(line[0]))
            axes.set(title=title, xlabel="Share that fails", xlim=(0, None))
            axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        row[0].set_ylabel(loss_name)
        figure.legend(handles.values(), handles, loc="outside lower center", ncols=4)

    return plot(draw, caption, 4.2)


def block_ranks(failure: Failure, arms: list[ArmResult], caption: str) -> Plot:
    def draw(figure: Figure) -> None:
        for axes, _ in _stacked(figure, {failure: arms}, "Place in the ranking"):
            axes.axvspan(0, TOP_SHARE, color=SKY, alpha=0.18, linewidth=0)
            axes.text(TOP_SHARE / 2, -0.9, "top fifth", color=BLUE, ha="center", va="center")
            for line, arm in enumerate(arms):
                place = arm.figures["block_rank"] or 0
                axes.plot(place, line, "o", color=_colour(arm), markersize=8, clip_on=False)
                score = f"scores {number(arm.figures['block_score'], 3)}"
                note(axes, score, place, line, before=place > 0.85)
            axes.set(xlim=(0, 1), ylim=(len(arms) - 0.4, -1.4))
            axes.set_xticks([0, 0.2, 0.4, 0.6, 0.8, 1], ["top", "20%", "40%", "60%", "80%", "last"])

    return plot(draw, caption, _height({failure: arms}) + LINE_INCHES)


def top_fifth(panels: Panels, caption: str) -> Plot:
    label = "Failed rows that leave (left) or enter (right)"
    sides = (("left", -1, RED), ("entered", 1, BLUE))

    def draw(figure: Figure) -> None:
        for axes, arms in _stacked(figure, panels, label):
            for line, arm in enumerate(arms):
                for name, sign, colour in sides:
                    moved, good = (arm.figures[each] or 0 for each in (name, f"buyers_{name}"))
                    axes.barh(line, sign * moved, THICKNESS, color=colour, alpha=0.3)
                    axes.barh(line, sign * good, THICKNESS, color=colour)
                    counts = f"{moved:,.0f} ({good:,.0f})" if round(moved) else "0"
                    note(axes, counts, sign * moved, line, before=sign < 0)
            axes.axvline(0, color=plots.INK, linewidth=0.8)
            axes.use_sticky_edges = False
            axes.margins(x=0.2)
            axes.xaxis.set_major_locator(MaxNLocator(7, integer=True))
            axes.xaxis.set_major_formatter(lambda count, _: f"{abs(count):,.0f}")

    return plot(draw, caption, _height(panels))


def loss_by_age(lines: Panels, loss_name: str, caption: str) -> Plot:
    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        ticks = set()
        for failure, arms in lines.items():
            ages = [arm.snapshot_age_days or 0 for arm in arms]
            _band(axes, ages, arms, "o-", label=wording.failure_name(failure))
            ticks.update(ages)
        axes.set(xlabel="Age of the snapshot in days", ylabel=loss_name, xticks=sorted(ticks))
        axes.legend(loc="upper left")

    return plot(draw, caption)


def _stacked(figure: Figure, panels: Panels, label: str) -> list[tuple[Axes, list[ArmResult]]]:
    """Stack the panels vertically, with a labelled row for each arm."""
    heights = list(map(len, panels.values()))
    column = figure.subplots(len(panels), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for axes, (failure, arms) in zip(column, panels.items(), strict=True):
        name_lines(axes, [*map(wording.setup_name, arms)])
        axes.set_title(wording.failure_name(failure))
    column[-1].set_xlabel(label)
    return list(zip(column, panels.values(), strict=True))


def _height(panels: Panels) -> float:
    return 0.6 + sum(0.4 + LINE_INCHES * len(arms) for arms in panels.values())


def _band(
    axes: Axes, places: Sequence[float], arms: Sequence[ArmResult], style: str, **options: Any
) -> Any:
    """Draw a line through the arms' losses, with their intervals as a band."""
    (line,) = axes.plot(places, [arm.loss for arm in arms], style, **options)
    low, high = zip(*(arm.interval or (arm.loss, arm.loss) for arm in arms), strict=True)
    if len(arms) == 1:
        axes.vlines(places, low, high, color=line.get_color(), alpha=0.4)
    axes.fill_between(places, low, high, color=line.get_color(), alpha=0.14, linewidth=0)
    return line


def _colour(arm: ArmResult) -> str:
    if arm.trained != CLEAN:
        return plots.PURPLE if arm.trained == GAPS else plots.MUTED
    return _COLOURS.get(arm.policy, plots.GREY if arm.policy in FILLS else SKY)
