"""A smooth function on a box, from its values on a body-centred Chebyshev lattice.

The lattice is a quarter of the full grid in three dimensions, and determines every term whose two
highest degrees add up to no more than the order.
"""

from functools import cache, reduce

import numpy as np
from numpy.polynomial.chebyshev import chebpts2, chebvander

from kde_tasks.blocks import Array

ORDERS = {1: 15, 2: 10, 3: 8}
"""By the number of axes. They have 16, 61 and 189 nodes, which nearly fill whole tiles."""

_LAST, _NEXT_TO_LAST = 0.6, 0.1
"""The two highest degrees estimate the error, since one can vanish by symmetry."""


@cache
def nodes(dims: int) -> Array:
    """(nodes, d), in the box from −1 to 1."""
    places = _grid(dims)
    return chebpts2(ORDERS[dims] + 1)[places[(places % 2 == places[:, :1] % 2).all(axis=1)]]


def series(values: Array, dims: int) -> tuple[Array, Array]:
    """The coefficients for (nodes, functions) values, and an estimate of each function's error."""
    kept, analysis, weights = _analysis(dims)
    coefficients = np.zeros((values.shape[1], len(kept)))
    coefficients[:, kept] = found = values.T @ analysis
    return coefficients, np.abs(found) @ weights


def evaluate(coefficients: Array, points: Array) -> Array:
    """(points, functions) values, at (d, points) places in the box from −1 to 1."""
    size = ORDERS[len(points)] + 1
    terms = np.empty((size, *points.shape))
    terms[0], terms[1], twice = 1, points, 2 * points
    for degree in range(2, size):
        terms[degree] = twice * terms[degree - 1] - terms[degree - 2]
    values = coefficients.reshape(-1, size) @ terms[:, -1]
    for axis in reversed(range(len(points) - 1)):
        values = np.einsum("fkp,kp->fp", values.reshape(-1, size, values.shape[1]), terms[:, axis])
    return values.T


def _grid(dims: int) -> Array:
    return np.indices((ORDERS[dims] + 1,) * dims).reshape(dims, -1).T


@cache
def _analysis(dims: int) -> tuple[Array, Array, Array]:
    """Which terms are kept, the matrix from values to them, and their weights in the error."""
    order, degrees = ORDERS[dims], _grid(dims)
    levels = np.sort(degrees)[:, -2:].sum(axis=1)
    kept = levels <= order
    along = (
        chebvander(nodes(dims)[:, axis], order)[:, degrees[kept, axis]] for axis in range(dims)
    )
    weights = _LAST * (levels == order) + _NEXT_TO_LAST * (levels == order - 1)
    return kept, np.linalg.pinv(reduce(np.multiply, along)).T, weights[kept]
