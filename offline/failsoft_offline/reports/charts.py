"""Bar charts and dot plots that the reports share."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from failsoft_offline.evaluation.bootstrap import Interval
from failsoft_offline.reports.formatting import number
from failsoft_offline.reports.page import Plot
from failsoft_offline.reports.plots import BLUE, INK, MUTED, plot

THICKNESS = 0.62
LINE_INCHES = 0.28
_APART = {"wspace": 0.08}


class Bar(NamedTuple):
    name: str
    value: float
    colour: str = BLUE
    interval: Interval | None = None


def name_lines(axes: Axes, names: Sequence[str]) -> None:
    """Label the y axis, with the first name at the top."""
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


def bars(panels: Mapping[str, Sequence[Bar]], caption: str, min_limit: float = 0) -> Plot:
    """Draw bar panels side by side. They are keyed by axis label, and share the bar names.

    An axis reaches at least `min_limit`, so that a negligible value gets a short bar.
    """

    def draw(figure: Figure) -> None:
        row = figure.subplots(1, len(panels), sharey=True, squeeze=False, gridspec_kw=_APART)[0]
        for axes, (measured, own) in zip(row, panels.items(), strict=True):
            draw_bars(axes, own)
            left, right = axes.get_xlim()
            right = max(right, min_limit)
            axes.set(xlabel=measured, xlim=(left, right + (right - left) * 0.08 * len(panels)))

    return plot(draw, caption, 0.7 + LINE_INCHES * max(map(len, panels.values())))


def dots(
    series: Mapping[str, Sequence[float]],
    ticks: Sequence[str],
    labels: tuple[str, str],
    caption: str,
    *,
    joined: bool = False,
) -> Plot:
    """Draw a dot for each series and tick. `labels` name the axes. Joined dots show values."""

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        for (name, values), marker in zip(series.items(), "oD", strict=False):
            axes.plot(values, marker + "-" * joined, markersize=6, label=name)
            for place, value in enumerate(values if joined else ()):
                axes.annotate(
                    number(value), (place, value), (6, 8), textcoords="offset points", ha="right"
                )
        axes.set(xlabel=labels[0], ylabel=labels[1], xlim=(-0.5, len(ticks) - 0.5))
        axes.set_xticks(range(len(ticks)), ticks)
        axes.margins(y=0.18)
        if len(series) > 1:
            figure.legend(loc="outside upper left", ncols=len(series))

    return plot(draw, caption, 3.0)
