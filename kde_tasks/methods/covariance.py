"""Estimators that take their shape from the sample covariance."""

import numpy as np

from kde_tasks.blocks import Array, Engine
from kde_tasks.errors import NoEstimate
from kde_tasks.methods.cross_validated import spherical
from kde_tasks.methods.training import Training
from kde_tasks.model import KernelSet, Model, Transform, pack_triangles
from kde_tasks.pairs.moments import Points, weighted_moments
from kde_tasks.prepare import moments

_LEAST_INDEPENDENCE = 1e-7
"""The share of a column's spread that the columns before it must leave unexplained."""


def fit_gaussian(training: Training, engine: Engine, seed: int) -> Model:
    """One normal, with the sample mean and covariance."""
    centre, width = np.zeros((1, training.dims)), np.ones((1, 1))
    kernel = KernelSet("spherical", centre, width, np.zeros(1), np.full(1, -1))
    return Model(_whitening(training, engine, "gaussian"), (kernel,))


def fit_scott(training: Training, engine: Engine, seed: int) -> Model:
    return _fit_rule(training, engine, "scott", training.effective_count)


def fit_silverman(training: Training, engine: Engine, seed: int) -> Model:
    size = training.effective_count * (training.dims + 2) / 4
    return _fit_rule(training, engine, "silverman", size)


def fit_bayes(training: Training, engine: Engine, seed: int) -> Model:
    """De Lima and Atuncar's posterior mean, under an inverse-Wishart prior on each HHᵀ."""
    transform = _whitening(training, engine, "bayes")
    rows = training.transformed(transform, engine).in_spatial_order(engine)
    count, dims = rows.x.shape
    degrees = rows.effective_count ** (2 / (dims + 4)) + dims
    points = Points.of(rows.x, rows.weights, engine)
    (widths,) = engine.map(
        _bayes_widths, count, points, degrees, width=8 * dims**2, cost=count * dims**2
    )
    return Model(transform, (rows.kernels("full", widths, engine),), {"degrees": degrees})


def _bayes_widths(block: slice, points: Points, degrees: float) -> Array:
    """The covariance is the identity here, so det(ΔΔᵀ + V) ∝ 1 + |Δ|²."""
    rows, identity = np.arange(block.start, block.stop), np.eye(points.x.shape[1])
    metric = np.broadcast_to(identity, (len(rows), *identity.shape))
    _, scatter = weighted_moments(points, rows, metric, power=(degrees + 1) / 2)
    return pack_triangles(np.linalg.cholesky((scatter + identity) / (degrees - len(identity))))


def _fit_rule(training: Training, engine: Engine, method: str, size: float) -> Model:
    transform = _whitening(training, engine, method)
    rows = training.transformed(transform, engine).in_spatial_order(engine)
    factor = size ** (-1 / (rows.dims + 4))
    kernels = spherical(rows, np.full(len(rows), factor), engine)
    return Model(transform, (kernels,), {"factor": factor})


def _whitening(training: Training, engine: Engine, method: str) -> Transform:
    count, dims = training.x.shape
    if count <= dims:
        raise NoEstimate(
            f"{method} needs more rows than columns, and has {count} rows of {dims}; "
            "keep fewer with --dims"
        )
    columns = moments(training.x, engine, training.weights)
    deviations = np.sqrt(columns.variance)
    singular = NoEstimate(
        f"{method} needs an invertible covariance, but a column is constant or follows from the "
        "others; drop it, or keep fewer with --dims"
    )
    if (columns.low == columns.high).any():
        raise singular
    try:
        lower = np.linalg.cholesky(columns.covariance / np.outer(deviations, deviations))
    except np.linalg.LinAlgError:
        raise singular from None
    if lower.diagonal().min() < _LEAST_INDEPENDENCE:
        raise singular
    return Transform(columns.mean, deviations, np.triu(np.linalg.inv(lower).T))
