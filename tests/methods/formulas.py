"""Each paper's estimators, written straight from their formulas on n × n arrays."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.spatial.distance import cdist
from scipy.special import softmax
from scipy.stats import norm

from tests import oracle


def spherical(widths, d):
    return widths[:, None, None] * np.eye(d)


def best_factor(x, radii, weights=None):
    def loo_entropy(log_factor):
        factors = spherical(radii * np.exp(log_factor), x.shape[1])
        logs = oracle.log_density(x, x, factors, weights, leave_self=True)
        return -np.average(logs, weights=weights)

    return np.exp(minimize_scalar(loo_entropy, bounds=(-4, 2), method="bounded").x)


def local(x):
    radii = np.sort(cdist(x, x), axis=1)[:, round(np.sqrt(len(x)))]
    return radii * best_factor(x, radii)


def hall(x):
    n, d = x.shape
    widths = []
    for column in x.T:
        spread = min(column.std(ddof=1), np.ptp(np.percentile(column, [25, 75])) / 1.349)
        a, b = 1.24 * spread * n ** (-1 / 7), 1.23 * spread * n ** (-1 / 9)
        u, v = (np.subtract.outer(column, column) / pilot for pilot in (a, b))
        i2 = ((u**4 - 6 * u**2 + 3) * norm.pdf(u)).mean() / a**5
        i3 = -((v**6 - 15 * v**4 + 45 * v**2 - 15) * norm.pdf(v)).mean() / b**7
        j1, j2 = 1 / (2 * np.sqrt(np.pi) * i2), 3 * i3 / (20 * i2)
        widths.append((j1 / n) ** 0.2 + j2 * (j1 / n) ** 0.6)
    return np.array(widths) * n ** (1 / 5 - 1 / (d + 4))


def mll(x, covariances, shape, iterations, floor=0.02, weights=None):
    """Each row's HHᵀ after exactly this many direct iterations."""
    n, d = x.shape
    weights = np.ones(n) if weights is None else weights
    results = []
    for i, covariance in enumerate(covariances):
        steps, others = np.delete(x - x[i], i, axis=0), np.delete(weights, i)
        least = (floor * np.linalg.norm(steps, axis=1).max()) ** 2 / d
        for _ in range(iterations):
            q = (steps @ np.linalg.inv(covariance) * steps).sum(axis=1)
            covariance = (softmax(np.log(others) - q / 2) * steps.T) @ steps
            if shape == "spherical":
                covariance = max(np.trace(covariance) / d, least) * np.eye(d)
            elif shape == "diagonal":
                floors = (floor * np.abs(steps).max(axis=0)) ** 2
                covariance = np.diag(np.maximum(np.diag(covariance), floors))
            else:
                values, axes = np.linalg.eigh(covariance)
                covariance = axes * np.maximum(values, least) @ axes.T
        results.append(covariance)
    return np.array(results)


def bayes(x):
    n, d = x.shape
    degrees, results = n ** (2 / (d + 4)) + d, []
    for i in range(n):
        steps = np.delete(x - x[i], i, axis=0)
        matrices = steps[:, :, None] * steps[:, None] + np.cov(x.T)
        weights = softmax(-(degrees + 1) / 2 * np.linalg.slogdet(matrices)[1])
        results.append(np.tensordot(weights, matrices, 1) / (degrees - d))
    return np.array(results)


def adaptive(x, h):
    pilot = oracle.log_density(x, x, spherical(np.full(len(x), h), x.shape[1]))
    return h * np.exp(pilot - pilot.mean()) ** -0.5


def boosted(queries, x, widths, steps, rule):
    """The log of the product before it is normalised. `rule` is "loo", "ratio" or a mesh."""
    factors, weights = spherical(widths, x.shape[1]), np.full(len(x), 1 / len(x))
    total = 0
    for _ in range(steps):
        total = total + oracle.log_density(queries, x, factors, weights)
        own = oracle.log_density(x, x, factors, weights)
        if rule == "loo":
            weights = weights + own - oracle.log_density(x, x, factors, weights, leave_self=True)
        else:
            weights = weights / np.exp(own) if rule == "ratio" else weights + rule
        weights /= weights.sum()
    return total
