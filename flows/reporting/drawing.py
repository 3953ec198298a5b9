"""What every figure shares: its look, its grid of panels, and its forms as files."""

import io
import math
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullLocator

from flows.text import printable

Looks = dict[str, dict[str, Any]]
"""The properties of each named line."""

WIDTH = 9.6
"""Of a figure, in inches."""

TRUTH: dict[str, Any] = {"color": "black", "linestyle": "--"}
"""The look of whatever is known exactly."""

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

    def png(self, titled: bool = False) -> bytes:
        return self._saved(titled, format="png", dpi=110, metadata={"Software": None})

    def svg(self) -> bytes:
        return self._saved(False, format="svg", metadata=dict.fromkeys(["Creator", "Date"]))

    def _saved(self, titled: bool, **form: Any) -> bytes:
        file = io.BytesIO()
        # Matplotlib's style is global, and the user's own might ask for LaTeX.
        with _style_lock, matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently")
            figure = Figure(layout="constrained")
            self.draw(figure)
            if titled:
                figure.suptitle(self.title, x=0.01, horizontalalignment="left", fontweight="bold")
                figure.set_figheight(figure.get_figheight() + 0.3)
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


def looks(names: Iterable[str]) -> Looks:
    """A colour and a marker for each name, so that colour alone need not tell them apart."""
    return {
        name: {"color": colormaps["tab10"](place % 10), "marker": _MARKERS[place % len(_MARKERS)]}
        for place, name in enumerate(dict.fromkeys(names))
    }


def add_legend(figure: Figure, entries: Mapping[str, Mapping[str, Any]], title: str = "") -> None:
    """One legend for all panels, from each name's line properties."""
    handles = [Line2D([], [], **look) for look in entries.values()]
    columns = math.ceil(len(handles) / (3.6 * figure.get_figheight()))
    legend = figure.legend(
        handles, ["-"] * len(handles), loc="outside right center", title=title, ncols=columns
    )
    # Given to the legend itself, a label that starts with an underscore could be dropped.
    for text, name in zip(legend.get_texts(), entries, strict=True):
        text.set_text(short(name))


def mark_sizes(axes: Axes, sizes: Sequence[int]) -> None:
    """A logarithmic x-axis, marked at as many of these counts as have room."""
    low, high = min(sizes), max(sizes)
    marks, room = [low], (high / low) ** (1 / 6)
    for size in sorted(sizes):
        if marks[-1] * room < size < high / room or marks[-1] < size == high:
            marks.append(size)
    axes.set_xscale("log")
    axes.set_xticks(marks, [f"{size:,}" for size in marks])
    axes.xaxis.set_minor_locator(NullLocator())


def log_y(axes: Axes) -> None:
    """A logarithmic y-axis for what is already drawn. The usual labels would need mathtext."""
    axes.set_yscale("log")
    low, high = axes.get_ylim()
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_locator(NullLocator())


def side_by_side(names: Sequence[str]) -> dict[str, float]:
    """Offsets that spread these series within one row or column."""
    return dict(zip(names, np.linspace(-0.42, 0.42, len(names) + 2)[1:-1], strict=True))


def stripe_rows(axes: Axes, labels: Sequence[str]) -> None:
    """Rows 0, 1, 2… from the top down, named and shaded in turn."""
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.set_yticks(range(len(labels)), labels)
    axes.grid(False, axis="y")
    for row in range(0, len(labels), 2):
        axes.axhspan(row - 0.5, row + 0.5, color="#f5f5f5", linewidth=0, zorder=0)


def short(label: str, longest: int = 28) -> str:
    """A label that fits beside an axis. Its middle goes, since many differ only at the end."""
    label, half = printable(label), longest // 2
    return label if len(label) <= longest else f"{label[:half]}…{label[1 - half :]}"
