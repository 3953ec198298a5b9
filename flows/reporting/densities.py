"""Each class's density over the first two components, fitted afresh to a sample of its rows."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from flows.jobs.sweep.bases import Bases
from flows.jobs.sweep.draws import draw_rows
from flows.reporting.drawing import Plot, panels, short
from flows.reporting.plots import MOST_CLASSES
from kde_tasks.blocks import Array, Engine, Rows, Threads, take
from kde_tasks.derived.operations import grid
from kde_tasks.errors import InputError, NoEstimate
from kde_tasks.fitting import Fitter
from kde_tasks.methods import DEFAULT_METHOD
from kde_tasks.model import Transform
from kde_tasks.prepare import Basis, column_basis, component_basis, find_steps
from kde_tasks.prepare.prepared import prepare
from storage import Store
from storage.datasets import ClassRows, Dataset
from storage.datasets.catalogue import find_dataset
from storage.runs.catalogue import Run

FITTED_ROWS = 1500
BASIS_ROWS = 50_000
DOTS = 150
MASSES = (0.95, 0.8, 0.5)

_SHADES = ("#deebf7", "#9ecae1", "#4292c6")


@dataclass(frozen=True)
class Densities:
    plot: Plot | None
    notes: Sequence[str] = ()
    """Why the plot, or a class in it, is missing."""


@dataclass(frozen=True)
class _Picture:
    label: str
    names: list[str]
    axes: list[Array]
    density: Array
    dots: Array


def class_densities(store: Store, run: Run) -> Densities:
    plan = run.plan()
    settings, dataset = plan["settings"], find_dataset(store, plan["digest"])
    if dataset is None:
        return Densities(None, ["The run's dataset has been deleted from the store."])
    labels = list(dict.fromkeys(settings["classes"] or dataset.labels))
    method = DEFAULT_METHOD if DEFAULT_METHOD in settings["methods"] else settings["methods"][0]
    fit = Fitter(method, settings["options"].get(method, {}), settings["seed"], Engine(Threads(1)))
    shared, bases = settings["basis"] == "shared", Bases.of_run(run)
    try:
        basis = _basis(dataset, dataset.x, bases, labels[0]) if shared else None
    except NoEstimate as reason:
        return Densities(None, [f"There is no density: {reason}."])

    def picture(label: str) -> _Picture | str:
        rows = dataset.classes[label]
        try:
            return _picture(rows, basis or _basis(dataset, rows.x, bases, label), fit)
        except InputError as reason:
            return f"Class {label} has no density: {reason}."

    found = Threads().run("densities", [partial(picture, it) for it in labels[:MOST_CLASSES]])
    pictures = [it for it in found if isinstance(it, _Picture)]
    notes = [it for it in found if isinstance(it, str)]
    if len(labels) > MOST_CLASSES:
        notes.append(f"These are the first {MOST_CLASSES} of {len(labels):,} classes.")
    if not pictures:
        return Densities(None, notes)
    caption = f"Fitted by {method} to at most {FITTED_ROWS:,} rows of each class."
    if any(len(it.axes) == 2 for it in pictures):
        caption += (
            " The shades hold 50%, 80% and 95% of the mass, and the dots are some of the rows."
        )
    if not shared:
        caption += " Each class has axes of its own."
    draw = partial(_draw, pictures, shared)
    return Densities(Plot("class-densities", "Densities", caption, draw), notes)


def _basis(dataset: Dataset, x: Rows, bases: Bases, label: str) -> Basis:
    """The run's own components if it has them. One or two columns are drawn as they are."""
    few = len(dataset.columns) <= 2
    with suppress(KeyError, NoEstimate):
        return bases.of_cell(label, "all" if few else 2)
    sample, engine = take(x, _some(x.shape[0], BASIS_ROWS)), Engine(Threads(1))
    fit = column_basis if few else component_basis
    basis = fit(sample, engine, names=dataset.columns, steps=find_steps(sample, engine))
    return basis.first(2) if basis.dims > 2 else basis


def _picture(rows: ClassRows, basis: Basis, fit: Fitter) -> _Picture:
    chosen = _some(rows.count, FITTED_ROWS)
    groups = None
    if rows.group_keys is not None:
        groups = np.unique(take(rows.group_keys, chosen), return_inverse=True)[1]
    prepared = prepare(take(rows.x, chosen), basis, fit.engine, noise_seed=fit.seed, groups=groups)
    axes, density = grid(
        fit(prepared), np.full(basis.dims, 80 * (3 - basis.dims) ** 2), None, "single"
    )
    assert basis.transform is not None
    if basis.has_components:
        names, units = list(map(basis.describe, range(basis.dims))), Transform.identity(basis.dims)
    else:
        names, units = [basis.names[column] for column in basis.kept], basis.transform
    return _Picture(
        rows.label,
        names,
        list(units.invert(np.column_stack(axes)).T),
        density / units.scale.prod(),
        units.invert(take(prepared.x, _some(len(prepared), DOTS))),
    )


def _some(count: int, most: int) -> Array:
    chosen = draw_rows(count, most, 0)
    return np.arange(count) if chosen is None else chosen


def _draw(pictures: list[_Picture], shared: bool, figure: Figure) -> None:
    across = 5 if len(pictures) > 8 else 4
    height = 3.6 if len(pictures) < 3 else 2.4 if across == 4 else 1.9
    both = panels(figure, len(pictures), across, height, sharex=shared, sharey=shared)
    for axes, picture in zip(both, pictures, strict=True):
        axes.set_title(short(picture.label, 100 // across))
        if len(picture.axes) == 1:
            axes.fill_between(*picture.axes, picture.density, color=_SHADES[1])
            axes.plot(picture.dots, 0 * picture.dots, "|", color="black", alpha=0.4)
            continue
        falling = np.sort(picture.density, axis=None)[::-1]
        levels = falling[np.searchsorted(falling.cumsum(), falling.sum() * np.array(MASSES))]
        levels = np.unique([*levels, 2 * falling[0]])
        axes.contourf(*picture.axes, picture.density.T, levels, colors=_SHADES)
        # Far rows would squeeze the shades into a corner.
        inside = (picture.dots >= np.min(picture.axes, 1)) & (
            picture.dots <= np.max(picture.axes, 1)
        )
        axes.plot(
            *picture.dots[inside.all(axis=1)].T, ".", color="#08306b", markersize=1.5, alpha=0.6
        )
    across_name, up_name = [*max((it.names for it in pictures), key=len), "density"][:2]
    figure.supxlabel(short(across_name))
    figure.supylabel(short(up_name))
