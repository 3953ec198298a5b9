"""Spherical kernels whose common factor minimises the leave-one-out entropy."""

import math
from dataclasses import replace

import numpy as np

from kde_tasks.blocks import Array, Engine
from kde_tasks.errors import NoEstimate
from kde_tasks.methods.search import Losses, Width, best_width
from kde_tasks.methods.training import Training
from kde_tasks.model import KernelSet, Model, Precision, Transform, log_sums
from kde_tasks.pairs import kth_distances
from kde_tasks.prepare import moments

_ROUGH_ROWS = 1024


def fit_lcv(training: Training, engine: Engine, seed: int, *, width: Width | None = None) -> Model:
    """One width for all rows and axes."""
    rows = training.in_spatial_order(engine)
    if width is None:
        width = lcv_width(rows, engine)
    kernels = spherical(rows, np.full(len(rows), width), engine)
    return Model(Transform.identity(rows.dims), (kernels,), {"width": width})


def fit_local(training: Training, engine: Engine, seed: int) -> Model:
    """Widths in proportion to the distance to the √n-th neighbour."""
    training.require_rows(2, "local")
    rows = training.in_spatial_order(engine)
    neighbour = min(round(math.sqrt(len(rows))), len(rows) - 1)
    radii = kth_distances(rows.x, neighbour, engine)
    if not radii.any():
        raise NoEstimate(f"local has no bandwidth, because every row has over {neighbour} copies")
    radii = np.maximum(radii, radii[radii > 0].min())
    kernels = spherical(rows, radii, engine)
    factor = _best_factor(kernels, rows, engine, guess=0.4)
    tuned = {"factor": factor, "neighbour": neighbour}
    return Model(Transform.identity(rows.dims), (replace(kernels, scale=factor**2),), tuned)


def fit_localp(training: Training, engine: Engine, seed: int) -> Model:
    """`local`, after dividing each axis by its variance plus one, as the paper's figures did."""
    training.require_rows(2, "localp")
    columns = moments(training.x, engine, training.weights, full=False)
    variances = columns.variance * (1 - 1 / training.effective_count)
    transform = Transform(columns.mean, variances + 1)
    model = fit_local(training.transformed(transform, engine), engine, seed)
    return replace(model, transform=transform)


def spherical(rows: Training, widths: Array, engine: Engine) -> KernelSet:
    return rows.kernels("spherical", engine.put(widths[:, None]), engine)


def lcv_width(rows: Training, engine: Engine) -> float:
    rows.require_rows(2, "cross-validation")
    spread = math.sqrt(moments(rows.x, engine, rows.weights, full=False).variance.mean())
    if spread == 0:
        raise NoEstimate("there is no bandwidth, because all rows are identical")
    guess = 0.7 * spread * len(rows) ** (-1 / (rows.dims + 4))
    kernels = spherical(rows, np.full(len(rows), guess), engine)
    return guess * _best_factor(kernels, rows, engine, guess=1)


def _best_factor(kernels: KernelSet, rows: Training, engine: Engine, guess: float) -> float:
    def losses_at(scored: Training, precision: Precision) -> Losses:
        def losses(factors: Array) -> Array:
            candidates = [(factor**2, math.inf) for factor in factors]
            sums = log_sums(kernels, scored.x, engine, candidates, scored.sources, precision)
            return -(scored.weights @ sums) / len(scored)

        return losses

    sample = rows
    if len(rows) >= 2 * _ROUGH_ROWS:
        sample = rows.subset(np.arange(0, len(rows), len(rows) // _ROUGH_ROWS), engine)
    return best_width(losses_at(rows, "single"), guess, losses_at(sample, "rough"))
