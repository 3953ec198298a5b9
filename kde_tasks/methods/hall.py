"""The plug-in rule of Hall, Sheather, Jones and Marron (1991), on each axis."""

import math
from functools import partial

import numpy as np
from numpy.polynomial.hermite_e import hermeval

from kde_tasks.blocks import Array, Engine, Rows, pieces
from kde_tasks.errors import NoEstimate
from kde_tasks.methods.cross_validated import spherical
from kde_tasks.methods.training import Training
from kde_tasks.model import Model, Transform

_BINS_PER_WIDTH = 16
_REACH = 10 * _BINS_PER_WIDTH
_NODES = range(-2, 4)


def fit(training: Training, engine: Engine, seed: int) -> Model:
    widths = hall_widths(training, engine)
    transform = Transform(training.x[:1][0], widths)
    rows = training.transformed(transform, engine).in_spatial_order(engine)
    kernels = spherical(rows, np.ones(len(rows)), engine)
    return Model(transform, (kernels,), {"widths": widths.tolist()})


def hall_widths(training: Training, engine: Engine) -> Array:
    training.require_rows(2, "hall")
    count, dims = training.effective_count, training.dims
    weights = engine.put(training.weights)
    tasks = [partial(_axis_width, training.x, axis, weights, count) for axis in range(dims)]
    return np.array(engine.executor.run("hall", tasks)) * count ** (1 / 5 - 1 / (dims + 4))


def _axis_width(x: Rows, axis: int, row_weights: Rows, count: float) -> float:
    values = np.concatenate([x[piece][:, axis].copy() for piece in pieces(x)])
    order = values.argsort()
    values, weights = values[order] - values[order[len(order) // 2]], row_weights[:][order]
    if values[0] == values[-1]:
        raise NoEstimate(f"column {axis + 1} is constant, so it has no bandwidth; try --dims")
    deviation = math.sqrt(np.cov(values, aweights=weights))
    # With equal weights these are NumPy's default quantiles.
    ranks = np.cumsum(weights) - (weights + weights[0]) / 2
    lower, upper = np.interp(np.array([0.25, 0.75]) * ranks[-1], ranks, values)
    spread = min(deviation, (upper - lower) / 1.349) or deviation
    values, weights = values / spread, weights / len(weights)
    i2 = _derivative_sum(values, weights, 4, 1.24 * count ** (-1 / 7))
    i3 = -_derivative_sum(values, weights, 6, 1.23 * count ** (-1 / 9))
    base = (1 / (2 * math.sqrt(math.pi) * i2 * count)) ** (1 / 5)
    return float(spread * (base + 3 * i3 / (20 * i2) * base**3))


def _derivative_sum(ascending: Array, weights: Array, order: int, width: float) -> float:
    """Σᵢⱼ wᵢwⱼ·N⁽ᵒʳᵈᵉʳ⁾(xᵢ − xⱼ; width), for an even order, to about six digits.

    In one dimension this needs no pairs. Each weight is shared among six points of a lattice by
    Lagrange interpolation, and the sum over the lattice is a short convolution.
    """
    cells, fractions = np.divmod(ascending * (_BINS_PER_WIDTH / width), 1)
    # Closing up empty stretches keeps the lattice short, whatever the outliers.
    gaps = np.minimum(np.diff(cells, prepend=cells[0]), _REACH + len(_NODES))
    places = np.cumsum(gaps).astype(np.int64)
    lattice = np.zeros(places[-1] + len(_NODES))
    for shift, node in enumerate(_NODES):
        shares = weights.copy()
        for other in _NODES:
            if other != node:
                shares *= (fractions - other) / (node - other)
        lattice += np.bincount(places + shift, shares, len(lattice))
    steps = np.arange(-_REACH, _REACH + 1) / _BINS_PER_WIDTH
    derivative = hermeval(steps, [0] * order + [1]) * np.exp(-(steps**2) / 2)
    total = lattice @ np.convolve(lattice, derivative)[_REACH:-_REACH]
    return float(total / (math.sqrt(2 * math.pi) * width ** (order + 1)))
