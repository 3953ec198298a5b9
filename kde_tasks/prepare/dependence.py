"""Find columns that are linear functions of the columns before them."""

import numpy as np

from kde_tasks.blocks import Array, Rows
from kde_tasks.prepare.moments import Moments

TOLERANCE = 1e-5
"""What may be left of a dependent column, as a share of its spread."""

FIRST_ROWS = 2048
WILD = 100


def dependent_columns(x: Rows, spread: Moments) -> Array:
    """Their numbers. `spread` holds the covariances of `x`, unless there are too few rows."""
    varying = np.flatnonzero(spread.low < spread.high)
    if spread.count <= len(varying) or spread.scatter.ndim == 1:
        return varying[:0]
    suspects = _explained(spread.scatter[np.ix_(varying, varying)])
    if suspects.any():
        # One wild row lines all columns up, so the others must agree.
        tame = _without_wild_rows(x[: max(FIRST_ROWS, 2 * len(varying))][:, varying])
        if len(tame):
            suspects &= _explained(Moments.of(tame).scatter)
    return varying[suspects]


def _without_wild_rows(x: Array) -> Array:
    distances = np.abs(x - np.median(x, axis=0))
    usual = np.quantile(distances, 0.75, axis=0, method="lower")
    return x[((distances <= WILD * usual) | (usual == 0)).all(axis=1)]


def _explained(scatter: Array) -> Array:
    """A Cholesky factorisation that passes over each column with nothing of its own left."""
    sizes = np.sqrt(np.diag(scatter))
    sizes = np.where(sizes, sizes, 1)
    correlation = scatter / sizes / sizes[:, None]
    lower = np.zeros_like(correlation)
    for j in range(len(lower)):
        rest = correlation[j:, j] - lower[j:, :j] @ lower[j, :j]
        if rest[0] > TOLERANCE**2:
            lower[j:, j] = rest / np.sqrt(rest[0])
    return np.diag(lower) == 0
