"""Kernels of one shape and one tail."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from kde_tasks.blocks import Array, Rows, take

Shape = Literal["spherical", "diagonal", "full", "low-rank"]


@dataclass(frozen=True)
class KernelSet:
    """n kernels in d dimensions. Kernel i has the scale matrix `scale`·HᵢHᵢᵀ.

    `widths` holds each H, in float32 or float64, according to `shape`:

    - spherical: (n, 1), the width on every axis
    - diagonal: (n, d), the width on each axis
    - full: (n, d(d + 1)/2), a lower-triangular H, row after row
    - low-rank: (n, 1 + r, d), widths w on each axis and then r vectors f; HHᵀ = diag(w²) + Σffᵀ

    Any order of kernels gives the same density, but one in which neighbours stand together
    (`spatial_order`) scores fastest.
    """

    shape: Shape
    centres: Rows
    """(n, d), float64."""
    widths: Rows
    log_weights: Rows
    """(n,). The weights of all the sets of a model sum to 1."""
    sources: Rows
    """(n,), int64: the training row behind each kernel, or −1 where there is no single one."""
    tail: float = math.inf
    """Student-t degrees of freedom; infinite for a Gaussian."""
    scale: float = 1.0

    def __len__(self) -> int:
        return self.centres.shape[0]

    @property
    def dims(self) -> int:
        return self.centres.shape[1]

    def factors(self, index: Array) -> Array:
        """(len(index), d, m) matrices F whose FFᵀ are those kernels' scale matrices."""
        widths = take(self.widths, index) * np.float64(math.sqrt(self.scale))
        if self.shape == "full":
            return unpack_triangles(widths, self.dims)
        if self.shape == "low-rank":
            diagonal = widths[:, 0, :, None] * np.eye(self.dims)
            return np.concatenate([diagonal, widths[:, 1:].transpose(0, 2, 1)], axis=2)
        return widths[:, :, None] * np.eye(self.dims)

    def draw(self, index: Array, random: np.random.Generator) -> Array:
        """One draw from each of the kernels at `index`."""
        widths = take(self.widths, index)
        count, dims = len(index), self.dims
        noise = random.standard_normal((count, dims))
        if self.shape == "full":
            rows, columns = np.tril_indices(dims)
            starts = np.searchsorted(rows, np.arange(dims))
            steps = np.add.reduceat(widths * noise[:, columns], starts, axis=1)
        elif self.shape == "low-rank":
            along = random.standard_normal((count, widths.shape[1] - 1))
            steps = widths[:, 0] * noise + np.einsum("nr,nrd->nd", along, widths[:, 1:])
        else:
            steps = widths * noise
        if math.isfinite(self.tail):
            steps *= np.sqrt(self.tail / random.chisquare(self.tail, (count, 1)))
        return take(self.centres, index) + math.sqrt(self.scale) * steps


def pack_triangles(lower: Array) -> Array:
    """(n, d, d) lower-triangular matrices as the `widths` of a full set."""
    rows, columns = np.tril_indices(lower.shape[-1])
    return np.ascontiguousarray(lower[:, rows, columns])


def unpack_triangles(packed: Array, dims: int) -> Array:
    lower = np.zeros((len(packed), dims, dims))
    rows, columns = np.tril_indices(dims)
    lower[:, rows, columns] = packed
    return lower
