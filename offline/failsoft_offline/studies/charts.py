"""The two kinds of plot that the studies draw."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from failsoft_offline.reports.bars import LINE_INCHES, Bar, draw_bars
from failsoft_offline.reports.page import Plot, number
from failsoft_offline.reports.plots import plot

_APART = {"wspace": 0.08}


def bars(panels: Mapping[str, Sequence[Bar]], caption: str, least_reach: float = 0) -> Plot:
    """Panels side by side, by what their axis measures. All have the same names.

    An axis goes at least to `least_reach`, so that what is negligible looks it.
    """

    def draw(figure: Figure) -> None:
        row = figure.subplots(1, len(panels), sharey=True, squeeze=False, gridspec_kw=_APART)[0]
        for axes, (measured, own) in zip(row, panels.items(), strict=True):
            draw_bars(axes, own)
            left, right = axes.get_xlim()
            right = max(right, least_reach)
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
