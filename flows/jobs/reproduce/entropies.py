"""Entropies laid out as in Table I, with the paper's own beside them."""

from collections.abc import Sequence
from operator import itemgetter
from statistics import fmean
from typing import Any

from matplotlib.figure import Figure

from flows.jobs.reproduce.barnard import PAPER
from flows.jobs.reproduce.sweeps import LOOKS
from flows.reporting.drawing import add_legend, panels, side_by_side, stripe_rows
from flows.reporting.points import grouped
from flows.summary import Record

Line = dict[str, Any]

_LINE = ("class", "dims", "samples", "protocol")
_PANELS = {PAPER: "In the paper", "loo": "Here, leave-one-out", "held-out": "Here, held out"}
_REACH = 4
"""Nats from `lcv`, beyond which a point is drawn at the edge."""


def lines_of(cells: Sequence[Record]) -> list[Line]:
    """A line for each class, size and protocol, with a column for each method."""
    return [
        dict(zip(_LINE, line, strict=True))
        | dict.fromkeys(LOOKS)
        | {cell["method"]: cell["entropy"] for cell in own}
        for line, own in grouped(cells, itemgetter(*_LINE)).items()
    ]


def gains(lines: Sequence[Line]) -> dict[str, float | None]:
    """How far each method's entropy lies below `lcv`'s, on average over the lines."""
    means: dict[str, float | None] = {}
    for method in list(LOOKS)[1:]:
        both = [line for line in lines if None not in (line["lcv"], line[method])]
        means[method] = fmean(line["lcv"] - line[method] for line in both) if both else None
    return means


def draw_gains(rows: dict[str, list[Line]], figure: Figure) -> None:
    """A panel for each protocol, and in it each named row's gains."""
    methods = list(LOOKS)[1:]
    offsets = side_by_side(methods)
    grid = panels(figure, 3, 3, 0.9 + 0.55 * len(rows), sharex=True, sharey=True)
    for axes, (protocol, title) in zip(grid, _PANELS.items(), strict=True):
        for place, lines in enumerate(rows.values()):
            own = [line for line in lines if line["protocol"].startswith(protocol)]
            for method, gain in gains(own).items():
                if gain is not None:
                    shown = max(-_REACH, min(gain, _REACH))
                    edge: Line = {} if shown == gain else {"marker": "<" if gain < 0 else ">"}
                    axes.plot(shown, place + offsets[method], **LOOKS[method] | edge)
        axes.axvline(0, color="black", linewidth=0.8)
        axes.set_title(title)
        stripe_rows(axes, list(rows))
    figure.supxlabel(f"nats of entropy below lcv's (an arrowhead at ±{_REACH} lies beyond it)")
    add_legend(figure, {method: LOOKS[method] | {"linestyle": "none"} for method in methods})
