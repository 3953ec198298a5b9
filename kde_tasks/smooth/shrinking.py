"""Covariance matrices from few rows for their size."""

import numpy as np

from kde_tasks.blocks import Array
from kde_tasks.methods.training import Training

FLOOR = 1e-10
"""The least variance in any direction, against the mean. Constant and dependent columns get it."""


def independent_count(rows: Training) -> float:
    """Roughly how many independent, equally weighted rows would say as much as these."""
    if rows.groups is None:
        return rows.effective_count
    return rows.effective_count * max(0.25, len(np.unique(rows.groups)) / len(rows))


def shrunk(covariance: Array, count: float) -> Array:
    """Undo the spread that sampling `count` rows gives to the correlations' eigenvalues.

    Unlike a ridge, this leaves directions that really are thin as thin as they are.
    """
    variances = np.diag(covariance)
    spreads = np.sqrt(np.maximum(variances, FLOOR * (variances.mean() or FLOOR)))
    values, axes = np.linalg.eigh(covariance / spreads / spreads[:, None])
    rank = int((values > FLOOR).sum())
    freedom = max(1, round(count) - 1, rank)
    # Directions without variance are really flat only if there were rows enough to fill them.
    open_count = len(values) if rank >= freedom else rank
    if rank:
        values[-open_count:] = _eigenvalues(values[-open_count:], freedom)
    scaled = axes * spreads[:, None]
    result = (scaled * np.maximum(values, FLOOR)) @ scaled.T
    result[np.diag_indices_from(result)] = np.maximum(
        np.diag(result), spreads**2 * (variances == 0)
    )
    return result


def _eigenvalues(values: Array, freedom: int) -> Array:
    """Ledoit and Wolf's quadratic-inverse shrinkage of ascending sample eigenvalues."""
    dims, ratio = len(values), len(values) / freedom
    inverse = 1 / values[-freedom:]
    width = inverse * min(ratio, 1 / ratio) ** 0.7 / dims**0.35
    transform = (inverse / (inverse - inverse[:, None] - 1j * width)).mean(axis=1)
    if ratio <= 1:
        result = 1 / (inverse * np.abs(1 - ratio + ratio * transform) ** 2)
    else:
        unseen = np.full(dims - freedom, 1 / ((ratio - 1) * inverse.mean()))
        result = np.concatenate([unseen, 1 / (inverse * np.abs(transform) ** 2)])
    return result * (values.sum() / result.sum())
