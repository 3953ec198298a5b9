"""What every figure shares: its look, its grid of panels, and its forms as files."""

import io
import math
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib.style
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from flows.text import printable

WIDTH = 9.6
"""Of a figure, in inches."""
LONGEST_LABEL = 28

_STYLE = {
    "text.parse_math": False,  # A dollar sign in a user's label is a dollar sign.
    "svg.fonttype": "none",  # The browser has fonts for more scripts than Matplotlib does.
    "svg.hashsalt": "mllkde",
    "font.size": 9.5,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "figure.labelsize": 10,
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "lines.markersize": 4.5,
    "errorbar.capsize": 2,
}
_MARKERS = "osD^vPX"
_style_lock = threading.Lock()


@dataclass(frozen=True)
class Plot:
    """A figure that is drawn when one of its forms is asked for."""

    name: str
    """Lower-case words and hyphens, fit to name a file."""
    title: str
    caption: str
    draw: Callable[[Figure], None]

    def png(self, dpi: int = 110) -> bytes:
        return self._saved(format="png", dpi=dpi, metadata={"Software": None})

    def svg(self) -> bytes:
        return self._saved(format="svg", metadata=dict.fromkeys(["Creator", "Date", "Type"]))

    def _saved(self, **form: Any) -> bytes:
        file = io.BytesIO()
        # Matplotlib's style is global, and the user's own might ask for LaTeX.
        with _style_lock, matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently")
            figure = Figure(layout="constrained")
            self.draw(figure)
            figure.savefig(file, **form)
        return file.getvalue()


def panels(
    figure: Figure, count: int, across: int = 4, height: float = 2.8, **sharing: Any
) -> list[Axes]:
    """Size the figure for so many panels, each this many inches high, and list them."""
    down = math.ceil(count / across)
    across = math.ceil(count / down) if down < 3 else across
    figure.set_size_inches(WIDTH if across > 1 else 0.75 * WIDTH, 0.4 + down * height)
    grid = list(figure.subplots(down, across, squeeze=False, **sharing).flat)
    for spare in grid[count:]:
        spare.remove()
    return grid[:count]


def looks(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """A colour and a marker for each name, so that colour alone need not tell them apart."""
    return {
        name: {"color": colormaps["tab10"](place % 10), "marker": _MARKERS[place % len(_MARKERS)]}
        for place, name in enumerate(dict.fromkeys(names))
    }


def add_legend(figure: Figure, entries: Mapping[str, Mapping[str, Any]], title: str = "") -> None:
    """One legend for all panels, from each name's line properties."""
    from matplotlib.lines import Line2D

    handles = [Line2D([], [], **look) for look in entries.values()]
    columns = math.ceil(len(handles) / (3.6 * figure.get_figheight()))
    legend = figure.legend(
        handles, ["-"] * len(handles), loc="outside right upper", title=title, ncols=columns
    )
    # Given to the legend itself, a label that starts with an underscore could be dropped.
    for text, name in zip(legend.get_texts(), entries, strict=True):
        text.set_text(short(name))


def mark_sizes(axes: Axes, sizes: Sequence[int]) -> None:
    """A logarithmic x-axis, marked at as many of these counts as have room."""
    marks = [min(sizes)]
    for size in sorted(sizes):
        if size / marks[-1] > (max(sizes) / min(sizes)) ** (1 / 6):
            marks.append(size)
    axes.set_xscale("log")
    axes.set_xticks(marks, [f"{size:,}" for size in marks])
    axes.xaxis.set_minor_locator(NullLocator())


def short(label: str) -> str:
    """A label that fits beside an axis. Its middle goes, since many differ only at the end."""
    label, half = printable(label), LONGEST_LABEL // 2
    return label if len(label) <= LONGEST_LABEL else f"{label[:half]}…{label[1 - half :]}"
