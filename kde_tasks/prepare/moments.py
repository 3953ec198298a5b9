"""Means, covariances and ranges, as a reduction over blocks."""

import math
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from kde_tasks.blocks import Array, Engine, Rows
from kde_tasks.blocks.executor import one_blas_thread
from kde_tasks.blocks.rows import TILE_ROWS, cut

READ_VALUES = 2**22
CACHED_VALUES = 60_000
# The blocks' scatter matrices reach the caller all at once.
COLLECTED_VALUES = 2**24


@dataclass(frozen=True)
class Moments:
    count: int
    weight: float
    squared_weight: float
    mean: Array
    scatter: Array
    """Weighted sums of products of deviations: (d, d), or only its diagonal."""
    low: Array
    high: Array

    @classmethod
    def of(cls, x: Array, weights: Array | None = None, full: bool = True) -> Moments:
        # NumPy reduces along a long, contiguous axis several times faster than across short rows.
        columns = np.array(x.T, np.float64, order="C")
        low, high = columns.min(axis=1), columns.max(axis=1)
        weight, squared = (
            (len(x), len(x)) if weights is None else (weights.sum(), weights @ weights)
        )
        # Measured from a row, a constant column is exactly zero and an offset costs no digits.
        columns -= x[0][:, None]
        shift = (columns.sum(axis=1) if weights is None else columns @ weights) / weight
        columns -= shift[:, None]
        if weights is not None:
            columns *= np.sqrt(weights)
        scatter = columns @ columns.T if full else np.einsum("ij,ij->i", columns, columns)
        return cls(len(x), float(weight), float(squared), x[0] + shift, scatter, low, high)

    @property
    def covariance(self) -> Array:
        """With ddof 1, or its counterpart for weights, as in `numpy.cov(aweights=...)`."""
        return self.scatter / ((self.weight - self.squared_weight / self.weight) or 1.0)

    @property
    def variance(self) -> Array:
        return np.diag(self.covariance) if self.scatter.ndim == 2 else self.covariance

    def merge(self, other: Moments) -> Moments:
        weight = self.weight + other.weight
        gap = other.mean - self.mean
        between = np.outer(gap, gap) if self.scatter.ndim == 2 else gap**2
        return Moments(
            self.count + other.count,
            weight,
            self.squared_weight + other.squared_weight,
            self.mean + gap * (other.weight / weight),
            self.scatter + other.scatter + between * (self.weight * other.weight / weight),
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
        )


def moments(x: Rows, engine: Engine, weights: Array | None = None, *, full: bool = True) -> Moments:
    """The moments of at least one row, with positive weights. `full=False` skips covariances."""
    count, columns = x.shape
    most_blocks = max(1, COLLECTED_VALUES // columns**2)
    if full and most_blocks < 256 and engine.block_rows is None:
        engine = replace(engine, block_rows=TILE_ROWS * math.ceil(count / most_blocks / TILE_ROWS))
    stored = None if weights is None else engine.put(weights)
    with one_blas_thread():
        parts = engine.collect(_moments, count, x, stored, full, width=columns)
    return reduce(Moments.merge, parts)


def _moments(block: slice, x: Rows, weights: Rows | None, full: bool) -> Moments:
    size = max(TILE_ROWS, READ_VALUES // x.shape[1])
    starts = range(block.start, block.stop, size)
    reads = (slice(start, min(start + size, block.stop)) for start in starts)
    found = (_in_cache(x[read], None if weights is None else weights[read], full) for read in reads)
    with np.errstate(over="ignore", invalid="ignore"):  # Callers find it in the variance.
        return reduce(Moments.merge, found)


def _in_cache(x: Array, weights: Array | None, full: bool) -> Moments:
    runs = cut(len(x), max(1000, CACHED_VALUES // x.shape[1]))
    found = (Moments.of(x[run], None if weights is None else weights[run], full) for run in runs)
    return reduce(Moments.merge, found)
