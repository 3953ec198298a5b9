"""A run's entropies by class, against samples and against dims."""

from collections.abc import Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.markers import CARETRIGHTBASE, CARETUPBASE

from flows.reporting.drawing import (
    TRUTH,
    Looks,
    Plot,
    add_legend,
    log_y,
    looks,
    mark_sizes,
    panels,
    short,
    side_by_side,
    stripe_rows,
)
from flows.reporting.points import (
    Point,
    at_equal_size,
    by_level,
    grouped,
    level_name,
    points_of,
    within_scale,
)
from flows.summary import Record, mean_and_error

MOST_CLASSES = 30
MOST_PANELS = 24

_ENTROPY = "entropy (nats)"
_BARS = "Bars show one standard error."


def entropy_plots(records: Sequence[Record]) -> list[Plot]:
    """The plots that one run's results have points for. Captions hold no users' text."""
    points = points_of(records)
    if not points:
        return []
    labels = list(dict.fromkeys(point.label for point in points))
    shown = set(labels[:MOST_CLASSES])
    points = within_scale([point for point in points if point.label in shown])
    caveat = " An arrowhead marks a value higher than drawn." * any(it.off_scale for it in points)
    if len(shown) < len(labels):
        caveat += f" These are the first {len(shown)} of {len(labels):,} classes."
    if any(len({point.space for point in own}) > 1 for own in by_level(points).values()):
        caveat += " Each class has components of its own, so compare only within a class."
    if len(by_level(points)) * len(_Series(points).panels) > MOST_PANELS:
        caveat += f" At most {MOST_PANELS} panels are drawn."
    equal = at_equal_size(points)
    sizes = (
        f"From {equal[0].samples:,} rows{' of each class' * (len(shown) > 1)}."
        if _same_size(equal)
        else "The classes differ in size, and an estimate falls as rows are added: "
        "sweep with --samples N, at most the smallest's, to compare them fairly."
    )
    known = [record for record in records if record.get("true_entropy") is not None]
    truth = known[0]["true_entropy"] if known else None

    draw = partial(_by_class, equal, truth)
    plots = [Plot("entropy-by-class", "Entropy by class", f"{sizes} {_BARS}{caveat}", draw)]
    if any(len(line) > 1 for line in grouped(points, _line).values()):
        caption = f"A line stays within one space. {_BARS}{caveat}"
        draw = partial(_against_samples, points, truth)
        plots.append(Plot("entropy-against-samples", "Entropy against samples", caption, draw))
    if len(by_level(equal)) > 1:
        caption = (
            "Each number of dims is another variable, so the points are not joined; "
            f"“all” is in the data's own units. {sizes} {_BARS}{caveat}"
        )
        draw = partial(_against_dims, equal)
        plots.append(Plot("entropy-against-dims", "Entropy against dims", caption, draw))
    measured = [record for record in known if record["ise"] is not None]
    if len({record["samples"] for record in measured}) > 1:
        draw = partial(draw_squared_errors, measured, looks(point.method for point in points))
        caption = "The mean over repeats, each on rows of its own, with one standard error."
        plots.append(Plot("mise-against-samples", "Squared error against samples", caption, draw))
    return plots


def draw_squared_errors(records: Sequence[Record], style: Looks, figure: Figure) -> None:
    (axes,) = panels(figure, 1, height=3.2)
    methods = grouped(records, itemgetter("method"))
    for method, own in methods.items():
        sizes = grouped(sorted(own, key=itemgetter("samples")), itemgetter("samples"))
        means, errors = np.array(
            [mean_and_error([r["ise"] for r in it]) for it in sizes.values()]
        ).T
        # One wild repeat brings a bar close to zero, which would stretch a log axis without end.
        axes.errorbar(
            list(sizes), means, [np.minimum(errors, 0.9 * means), errors], **style[method]
        )
    mark_sizes(axes, [record["samples"] for record in records])
    log_y(axes)
    axes.set(xlabel="samples", ylabel="mean integrated squared error")
    add_legend(figure, {method: style[method] for method in methods})


def _by_class(points: list[Point], truth: float | None, figure: Figure) -> None:
    levels = list(by_level(points).items())[:MOST_PANELS]
    rows = {label: row for row, label in enumerate(grouped(points, lambda point: point.label))}
    style = looks(point.method for point in points)
    offsets = side_by_side(list(style))
    sizes = {point.label: f" ({point.samples:,})" for point in points if not _same_size(points)}
    names = [short(label, 22) + sizes.get(label, "") for label in rows]
    height = 0.9 + len(rows) * (0.17 + 0.05 * len(style))
    grid = panels(figure, len(levels), 3, height, sharey=True)
    for axes, (level, own) in zip(grid, levels, strict=True):
        for method, dots in grouped(own, lambda point: point.method).items():
            places = [rows[dot.label] + offsets[method] for dot in dots]
            _show(axes, places, dots, _as_dots(style)[method], "x")
        if truth is not None and level is None:
            axes.axvline(truth, **TRUTH)
        axes.set(title=level_name(level), xlabel=_ENTROPY)
        stripe_rows(axes, names)
    add_legend(figure, _as_dots(style) | _truth_entry(truth))


def _against_samples(points: list[Point], truth: float | None, figure: Figure) -> None:
    series = _Series(points)
    groups = [
        (level, panel, own)
        for level, same in by_level(points).items()
        for panel, own in grouped(same, series.panel).items()
    ][:MOST_PANELS]
    across = len(series.panels) if 1 < len(series.panels) <= 4 else 3
    first_of_level: dict[int | None, Axes] = {}
    for axes, (level, panel, own) in zip(panels(figure, len(groups), across), groups, strict=True):
        for line in grouped(own, _line).values():
            line.sort(key=lambda point: point.samples)
            sizes = [point.samples for point in line]
            _show(axes, sizes, line, series.style[series.name(line[0])])
        if truth is not None and level is None:
            axes.axhline(truth, **TRUTH)
        mark_sizes(axes, [point.samples for point in own])
        axes.set(title=", ".join(filter(None, [panel, level_name(level)])), xlabel="samples")
        if first_of_level.setdefault(level, axes) is not axes:
            axes.sharey(first_of_level[level])
            axes.autoscale(axis="y")
    figure.supylabel(_ENTROPY)
    add_legend(figure, series.style | _truth_entry(truth), series.kind)


def _against_dims(points: list[Point], figure: Figure) -> None:
    series = _Series(points)
    places = {level: place for place, level in enumerate(by_level(points))}
    offsets = side_by_side(list(series.style))
    groups = grouped(points, series.panel)
    grid = panels(figure, len(groups), 3, 3.2, sharey=True)
    for axes, (panel, own) in zip(grid, groups.items(), strict=True):
        for name, dots in grouped(own, series.name).items():
            across = [places[dot.level] + offsets[name] for dot in dots]
            _show(axes, across, dots, _as_dots(series.style)[name])
        axes.set(title=panel, xlabel="dims", xlim=(-0.5, len(places) - 0.5))
        axes.set_xticks(range(len(places)), [str(level or "all") for level in places])
        axes.grid(False, axis="x")
    figure.supylabel(_ENTROPY)
    add_legend(figure, _as_dots(series.style), series.kind)


class _Series:
    """Classes in colour, with a panel for each method; or for one class, methods in colour."""

    def __init__(self, points: list[Point]) -> None:
        self.kind = "class" if len({point.label for point in points}) > 1 else "method"
        self.style = looks(map(self.name, points))
        self.panels = set(map(self.panel, points))

    def name(self, point: Point) -> str:
        return point.label if self.kind == "class" else point.method

    def panel(self, point: Point) -> str:
        return point.method if self.kind == "class" else ""


def _same_size(points: list[Point]) -> bool:
    return all(point.samples == points[0].samples for point in points)


def _as_dots(style: Looks) -> Looks:
    return {name: look | {"linestyle": "none"} for name, look in style.items()}


def _truth_entry(truth: float | None) -> Looks:
    return {} if truth is None else {"true entropy": TRUTH}


def _line(point: Point) -> tuple[str, str, str]:
    return point.label, point.method, point.space


def _show(
    axes: Axes, places: Sequence[float], points: list[Point], look: dict[str, Any], along: str = "y"
) -> None:
    """Entropies along one axis, at these places on the other."""
    values, errors = [point.entropy for point in points], [point.stderr for point in points]
    x, y = np.array([places, values] if along == "y" else [values, places])
    bars: dict[str, Any] = {f"{along}err": errors, **look}
    axes.errorbar(x, y, **bars)
    beyond = [point.off_scale for point in points]
    if any(beyond):
        arrow = CARETUPBASE if along == "y" else CARETRIGHTBASE
        axes.plot(x[beyond], y[beyond], color=look["color"], marker=arrow, markersize=9, ls="none")
