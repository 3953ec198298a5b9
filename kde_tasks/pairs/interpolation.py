"""A smooth function on a box, from its values at Chebyshev nodes."""

import itertools
from functools import cache

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander

from kde_tasks.blocks import Array

ORDERS = {1: 16, 2: 8, 3: 6}
"""Nodes along each axis, by the number of axes."""

_LAST, _NEXT_TO_LAST = 1 / 2, 1 / 32
"""The two highest degrees estimate the error, since one can vanish by symmetry."""


@cache
def nodes(dims: int) -> Array:
    """(nodes, d), in the box from −1 to 1."""
    return np.array(list(itertools.product(chebpts1(ORDERS[dims]), repeat=dims)))


def series(values: Array, dims: int) -> tuple[Array, Array]:
    """The coefficients for (nodes, functions) values, and an estimate of each function's error."""
    analysis, weights = _analysis(dims)
    coefficients = values.T @ analysis
    return coefficients, np.abs(coefficients) @ weights


def evaluate(coefficients: Array, points: Array) -> Array:
    """(points, functions) values, at (d, points) places in the box from −1 to 1."""
    order = ORDERS[len(points)]
    terms = np.empty((order, *points.shape))
    terms[0], terms[1], twice = 1, points, 2 * points
    for degree in range(2, order):
        terms[degree] = twice * terms[degree - 1] - terms[degree - 2]
    values = coefficients.reshape(-1, order) @ terms[:, -1]
    for axis in reversed(range(len(points) - 1)):
        values = np.einsum("fkp,kp->fp", values.reshape(-1, order, values.shape[1]), terms[:, axis])
    return values.T


@cache
def _analysis(dims: int) -> tuple[Array, Array]:
    """The matrix that takes values to coefficients, and each coefficient's weight in the error."""
    order = ORDERS[dims]
    along = np.linalg.inv(chebvander(chebpts1(order), order - 1)).T
    matrix = np.ones((1, 1))
    for _ in range(dims):
        matrix = np.kron(matrix, along)
    degrees = np.indices((order,) * dims).max(axis=0).ravel()
    return matrix, _LAST * (degrees == order - 1) + _NEXT_TO_LAST * (degrees == order - 2)
