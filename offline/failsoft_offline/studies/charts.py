"""The two kinds of plot that the studies draw."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from matplotlib.figure import Figure

from failsoft_offline.evaluation.bootstrap import Interval
from failsoft_offline.reports.page import Plot, number
from failsoft_offline.reports.plots import BLUE, INK, plot

_ROW_INCHES = 0.3
_APART = {"wspace": 0.08}


class Bar(NamedTuple):
    name: str
    value: float
    colour: str = BLUE
    interval: Interval | None = None


def bars(panels: Mapping[str, Sequence[Bar]], caption: str, least_reach: float = 0) -> Plot:
    """Panels side by side, by what their axis measures. All have the same names.

    An axis goes at least to `least_reach`, so that what is negligible looks it.
    """
    names = [bar.name for bar in next(iter(panels.values()))]

    def draw(figure: Figure) -> None:
        row = figure.subplots(1, len(panels), sharey=True, squeeze=False, gridspec_kw=_APART)[0]
        for axes, (measured, own) in zip(row, panels.items(), strict=True):
            for line, bar in enumerate(own):
                low, high = bar.interval or (bar.value, bar.value)
                axes.barh(line, bar.value, 0.62, color=bar.colour)
                axes.plot([low, high], [line, line], color=INK, linewidth=1)
                end = (max(high, bar.value, 0), line)
                axes.annotate(
                    number(bar.value), end, (5, 0), textcoords="offset points", va="center"
                )
            left, right = axes.get_xlim()
            right = max(right, least_reach)
            axes.set(xlabel=measured, xlim=(left, right + (right - left) * 0.08 * len(panels)))
            axes.set_yticks(range(len(names)), names)
            axes.tick_params(axis="y", length=0, labelcolor=INK)
            axes.grid(axis="y", visible=False)
        row[0].set_ylim(len(names) - 0.4, -0.6)

    return plot(draw, caption, 0.7 + _ROW_INCHES * len(names))


def dots(
    series: Mapping[str, Sequence[float]],
    ticks: Sequence[str],
    labels: tuple[str, str],
    caption: str,
    *,
    joined: bool = False,
) -> Plot:
    """A dot of each series at each tick. `labels` name the axes. Joined dots show their values."""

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
