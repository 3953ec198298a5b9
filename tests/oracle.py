"""Brute-force float64 references, which share no code with the package."""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import gammaln, logsumexp


def log_kernels(queries, centres, factors, tail=np.inf):
    """(queries, kernels) log-densities of kernels whose scale matrices are factors @ factors.T."""
    d = centres.shape[1]
    logs = np.empty((len(queries), len(centres)))
    for j, (centre, factor) in enumerate(zip(centres, factors, strict=True)):
        square_lower = factor.shape[1] == d and not np.triu(factor, 1).any()
        lower = factor if square_lower else np.linalg.qr(factor.T, mode="r").T
        q = (solve_triangular(lower, (queries - centre).T, lower=True) ** 2).sum(axis=0)
        logs[:, j] = _log_shape(q, d, tail) - np.log(np.abs(np.diag(lower))).sum()
    return logs


def _log_shape(q, d, tail):
    if np.isinf(tail):
        return -q / 2 - d / 2 * np.log(2 * np.pi)
    constant = gammaln((tail + d) / 2) - gammaln(tail / 2) - d / 2 * np.log(tail * np.pi)
    return constant - (tail + d) / 2 * np.log1p(q / tail)


def small_log_density(queries, centres, factors, weights, tail):
    """`log_density` for a few queries and many square factors, with the weights as given."""
    z = np.linalg.solve(factors, queries.T - centres[:, :, None])
    logs = _log_shape((z**2).sum(axis=1), centres.shape[1], tail).T - np.linalg.slogdet(factors)[1]
    return logsumexp(logs, b=weights, axis=1)


def log_density(queries, centres, factors, weights=None, tail=np.inf, leave_self=False):
    weights = np.ones(len(centres)) if weights is None else np.asarray(weights, float)
    weights = np.tile(weights, (len(queries), 1))
    if leave_self:
        np.fill_diagonal(weights, 0)
    weights /= weights.sum(axis=1, keepdims=True)
    with np.errstate(divide="ignore"):
        return logsumexp(log_kernels(queries, centres, factors, tail) + np.log(weights), axis=1)


def diagonal(widths):
    """(n, d) widths as (n, d, d) factors."""
    return widths[:, :, None] * np.eye(widths.shape[1])
