"""Bandwidths for hundreds of columns: a row's main local directions, and one width for the rest."""

from dataclasses import dataclass

import numpy as np

from kde_tasks.blocks import Array, Engine, Rows
from kde_tasks.blocks.rows import cut
from kde_tasks.model import KernelSet
from kde_tasks.smooth.chain import shifted
from kde_tasks.smooth.graph import Graph, gathered
from kde_tasks.smooth.shrinking import FLOOR

MOST_FULL_COLUMNS = 64
CACHED_VALUES = 2**19


def default_rank(dims: int) -> int:
    """Zero stands for full matrices."""
    return 0 if dims <= MOST_FULL_COLUMNS else max(4, min(24, 6144 // dims // 4 * 4))


@dataclass(frozen=True)
class LowRankKernels:
    """Made anew for each setting, since a kept copy would double the fit's memory."""

    graph: Graph
    size: int
    rank: int
    engine: Engine

    def __call__(self, shift: float, shrinkage: float) -> KernelSet:
        rows, size = self.graph.rows, min(self.size, self.graph.neighbours.shape[1])
        means, widths = self.engine.map(
            _low_rank_widths,
            len(rows),
            rows.x,
            self.graph.neighbours,
            self.engine.put(rows.weights),
            size,
            min(self.rank, size),
            max(shrinkage, 0),
            width=2 * (self.rank + 4) * rows.dims,
            cost=size * (size + 4 * self.rank) * rows.dims,
        )
        return shifted(rows, means, shift, self.engine).kernels("low-rank", widths, self.engine)


def _low_rank_widths(
    block: slice, x: Rows, neighbours: Rows, weights: Rows, size: int, rank: int, shrinkage: float
) -> tuple[Array, Array]:
    own, lists = x[block], neighbours[block][:, :size]
    count, dims = own.shape
    shares = weights[:].take(lists) * np.linspace(1, 0.25, size)
    shares = (shares / shares.sum(axis=1, keepdims=True)).astype(np.float32)
    means, widths = np.empty((count, dims), "f4"), np.empty((count, 1 + rank, dims), "f4")
    for part, local, (theirs,) in gathered(lists, x):
        for few in cut(len(local), max(1, CACHED_VALUES // (size * dims))):
            offsets = np.empty((*local[few].shape, dims), np.float32)
            np.subtract(theirs.take(local[few], axis=0), own[part][few, None], out=offsets)
            found = _directions(offsets, shares[part][few], rank, shrinkage)
            means[part][few], widths[part][few, 0], widths[part][few, 1:] = found
    return means, widths


def _directions(
    offsets: Array, shares: Array, rank: int, shrinkage: float
) -> tuple[Array, Array, Array]:
    """Each row's mean offset, remaining width, and main directions."""
    means = shares[:, None] @ offsets
    offsets -= means
    offsets *= np.sqrt(shares)[:, :, None]
    products = (offsets @ offsets.mT).astype(np.float64)
    # Two steps of subspace iteration from the nearest rows are as good here as eigenvectors.
    mixes = np.linalg.qr(products @ products[:, :, :rank])[0]
    directions = mixes.mT.astype(np.float32) @ offsets
    # The mean's own uncertainty keeps a width where the directions hold everything.
    total = (
        np.trace(products, axis1=1, axis2=2) + np.square(means).sum(axis=(1, 2)) / shares.shape[1]
    )
    rest = np.maximum(total - np.einsum("nrd,nrd->n", directions, directions), 1e-3 * total)
    variances = (rest + shrinkage * total) / (1 + shrinkage) / offsets.shape[2] + FLOOR
    return means[:, 0], np.sqrt(variances)[:, None], directions / np.float32(1 + shrinkage) ** 0.5
