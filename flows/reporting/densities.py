"""Each class's density over the first two components, fitted afresh to a sample of its rows."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from flows.jobs.sweep.bases import Bases
from flows.jobs.sweep.draws import draw_rows
from flows.reporting.contours import MASSES, Picture, density_plots
from flows.reporting.drawing import Plot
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
DRAWS = 4000


@dataclass(frozen=True)
class Densities:
    plots: list[Plot]
    notes: Sequence[str] = ()
    """Why the plots, or a class in them, are missing."""


def class_densities(store: Store, run: Run) -> Densities:
    plan = run.plan()
    settings, dataset = plan["settings"], find_dataset(store, plan["digest"])
    if dataset is None:
        return Densities([], ["The run's dataset has been deleted from the store."])
    labels = list(dict.fromkeys(settings["classes"] or dataset.labels))
    method = min(settings["methods"], key=lambda name: (name != DEFAULT_METHOD, name == "gaussian"))
    fit = Fitter(method, settings["options"].get(method, {}), settings["seed"], Engine(Threads(1)))
    shared, bases = settings["basis"] == "shared", Bases.of_run(run)
    try:
        basis = _basis(dataset, dataset.x, bases, labels[0]) if shared else None
    except NoEstimate as reason:
        return Densities([], [f"There is no density: {reason}."])

    def picture(label: str) -> Picture | str:
        rows = dataset.classes[label]
        try:
            return _picture(rows, basis or _basis(dataset, rows.x, bases, label), fit)
        except InputError as reason:
            return f"Class {label} has no density: {reason}."

    found = Threads().run("densities", [partial(picture, it) for it in labels[:MOST_CLASSES]])
    pictures = [it for it in found if isinstance(it, Picture)]
    notes = [it for it in found if isinstance(it, str)]
    if len(labels) > MOST_CLASSES:
        notes.append(f"These are the first {MOST_CLASSES} of {len(labels):,} classes.")
    source = f"Fitted by {method} to at most {FITTED_ROWS:,} rows of each class."
    return Densities(density_plots(pictures, shared, source) if pictures else [], notes)


def _basis(dataset: Dataset, x: Rows, bases: Bases, label: str) -> Basis:
    """The run's own components if it has them. One or two columns are drawn as they are."""
    few = len(dataset.columns) <= 2
    with suppress(KeyError, NoEstimate):
        return bases.of_cell(label, "all" if few else 2)
    sample, engine = take(x, _some(x.shape[0], BASIS_ROWS)), Engine(Threads(1))
    fit = column_basis if few else component_basis
    basis = fit(sample, engine, names=dataset.columns, steps=find_steps(sample, engine))
    return basis.first(2) if basis.dims > 2 else basis


def _picture(rows: ClassRows, basis: Basis, fit: Fitter) -> Picture:
    chosen = _some(rows.count, FITTED_ROWS)
    groups = None
    if rows.group_keys is not None:
        groups = np.unique(take(rows.group_keys, chosen), return_inverse=True)[1]
    prepared = prepare(take(rows.x, chosen), basis, fit.engine, noise_seed=fit.seed, groups=groups)
    density = fit(prepared)
    draws = density.sample(DRAWS, np.random.default_rng(0))
    levels = np.quantile(density.log_density(draws, fit.engine), 1 - np.array(MASSES))
    # The bulk, so that far rows don't squeeze it into a corner.
    low, high = np.quantile(draws, [0.02, 0.98], axis=0)
    limits = np.column_stack([low, high]) + np.outer(high - low, [-0.25, 0.25])
    points = np.full(basis.dims, 90 if basis.dims == 2 else 400)
    axes, heights = grid(density, points, limits, "single")

    assert basis.transform is not None
    if basis.has_components:
        names, units = list(map(basis.describe, range(basis.dims))), Transform.identity(basis.dims)
    else:
        names, units = [basis.names[column] for column in basis.kept], basis.transform
    return Picture(
        rows.label,
        names,
        list(units.invert(np.column_stack(axes)).T),
        heights / units.scale.prod(),
        np.exp(levels) / units.scale.prod(),
        units.invert(take(prepared.x, _some(len(prepared), DOTS))),
    )


def _some(count: int, most: int) -> Array:
    chosen = draw_rows(count, most, 0)
    return np.arange(count) if chosen is None else chosen
