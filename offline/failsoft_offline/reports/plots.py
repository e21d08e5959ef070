"""Draw plots in one shared style, as SVG for the report page."""

import io
import warnings
from collections.abc import Callable
from typing import Any

from matplotlib import style
from matplotlib.figure import Figure

from failsoft_offline.reports.page import Plot

INK, MUTED, FAINT = "#1c2430", "#5b6675", "#e3e7ec"
# Okabe and Ito's colours, which people with any common colour blindness can tell apart.
BLUE, GREEN, ORANGE, RED = "#0072b2", "#009e73", "#e69f00", "#d55e00"
PINK, SKY = "#cc79a7", "#56b4e9"
PURPLE, GREY = "#7a68b8", "#8a94a1"

_WIDTH_INCHES = 9.0
_STYLE: Any = {
    "axes.axisbelow": True,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.labelcolor": MUTED,
    "axes.prop_cycle": f"cycler(color={[BLUE, ORANGE, GREEN, RED, PINK, SKY, GREY]})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10.5,
    "axes.titleweight": "bold",
    "font.sans-serif": ["DejaVu Sans"],
    "font.size": 9.5,
    "grid.color": FAINT,
    "legend.frameon": False,
    "lines.linewidth": 1.8,
    "lines.markersize": 4.5,
    "svg.fonttype": "none",
    "svg.hashsalt": "failsoft",
    "text.color": INK,
    "text.parse_math": False,  # A name may hold dollar signs.
    "xtick.color": GREY,
    "xtick.labelcolor": MUTED,
    "ytick.color": GREY,
    "ytick.labelcolor": MUTED,
}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


def plot(draw: Callable[[Figure], None], caption: str, height: float = 3.4) -> Plot:
    """Call `draw` on a figure that is as wide as the page and `height` inches high."""
    drawn = io.StringIO()
    with style.context(_STYLE, after_reset=True), warnings.catch_warnings():
        # The browser sets the text, in fonts of its own.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = Figure(figsize=(_WIDTH_INCHES, height), layout="constrained")
        draw(figure)
        figure.savefig(drawn, format="svg", metadata=_NO_METADATA, transparent=True)
    svg = drawn.getvalue()
    return Plot(svg[svg.index("<svg") :], caption)
