"""One pass of `smooth-mll` in plain float64, a row at a time, sharing no code with the package."""

import numpy as np
from scipy.optimize import brentq


def unit(matrices):
    return matrices / np.linalg.det(matrices)[:, None, None] ** (1 / matrices.shape[-1])


def weights_of(x, shapes, size, listed):
    """(n, n) weights that each row gives to the others."""
    count = len(x)
    steps = x[None] - x[:, None]
    own = np.einsum("ija,iab,ijb->ij", steps, np.linalg.inv(shapes), steps)
    q, weights = np.maximum(own, own.T), np.zeros((count, count))
    for row in range(count):
        near = np.argsort(np.square(steps[row]).sum(axis=1))[1 : listed + 1]
        near = near[np.argsort(q[row, near])[: 2 * size]]
        excess = q[row, near] - q[row, near].min()

        def surplus(log_rate, excess=excess):
            own = np.exp(-np.exp(log_rate) * excess)
            return own.sum() ** 2 / (own @ own) - size

        weights[row, near] = np.exp(-np.exp(brentq(surplus, -30, 30)) * excess)
    return weights / weights.sum(axis=1, keepdims=True)


def one_pass(x, row_weights, shapes, pooled, size, listed):
    """Mean offsets, unit shapes and scale matrices."""
    dims = x.shape[1]
    weights = weights_of(x, shapes, size, listed)
    weights *= row_weights / (0.1 + weights.sum(axis=0))
    weights /= weights.sum(axis=1, keepdims=True)
    means = weights @ x - x
    local = np.array([np.cov(x.T, aweights=own, ddof=0).reshape(dims, dims) for own in weights])
    local += 4 / size * means[:, :, None] * means[:, None]
    sizes = np.trace(np.linalg.solve(pooled, local), axis1=1, axis2=2) / dims
    local += 5e-4 * sizes[:, None, None] * pooled
    shapes = unit(local)
    for _ in range(2):
        shapes = (shapes + np.tensordot(weights, shapes, 1)) / 2
    shapes = unit(shapes)
    sizes = np.trace(np.linalg.solve(shapes, local), axis1=1, axis2=2) / dims
    return means, shapes, shapes * sizes[:, None, None]
