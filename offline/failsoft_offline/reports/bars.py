"""What the plots with one named line for each thing have in common."""

from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.axes import Axes

from failsoft_offline.evaluation.bootstrap import Interval
from failsoft_offline.reports.page import number
from failsoft_offline.reports.plots import BLUE, INK, MUTED

THICKNESS = 0.62
LINE_INCHES = 0.28


class Bar(NamedTuple):
    name: str
    value: float
    colour: str = BLUE
    interval: Interval | None = None


def name_lines(axes: Axes, names: Sequence[str]) -> None:
    """The first name goes to the top."""
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0, labelcolor=INK)
    axes.grid(axis="y", visible=False)
    axes.spines["left"].set_visible(False)


def draw_bars(axes: Axes, bars: Sequence[Bar]) -> None:
    name_lines(axes, [bar.name for bar in bars])
    for line, bar in enumerate(bars):
        axes.barh(line, bar.value, THICKNESS, color=bar.colour)
        if bar.interval:
            axes.plot(bar.interval, [line, line], color=INK, linewidth=1)
        note(axes, number(bar.value), max(0, bar.value, *(bar.interval or ())), line)


def note(axes: Axes, text: str, x: float, line: int, before: bool = False) -> None:
    offset, side = (-7, "right") if before else (7, "left")
    axes.annotate(
        text, (x, line), (offset, 0), textcoords="offset points", ha=side, va="center", color=MUTED
    )
