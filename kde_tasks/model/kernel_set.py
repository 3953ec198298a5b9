"""Kernels of one shape and one tail."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from kde_tasks.blocks import Array, Engine, Rows, take
from kde_tasks.blocks.rows import cut
from kde_tasks.pairs import spatial_order
from kde_tasks.pairs.packing import Packed, pack

Shape = Literal["spherical", "diagonal", "full", "low-rank"]

_MOST_EXACT_VALUES = 2**25


@dataclass(frozen=True)
class KernelSet:
    """n kernels in d dimensions. Kernel i has the scale matrix `scale`·HᵢHᵢᵀ.

    `widths` holds each H, in float32 or float64, according to `shape`:

    - spherical: (n, 1), the width on every axis
    - diagonal: (n, d), the width on each axis
    - full: (n, d(d + 1)/2), a lower-triangular H, row after row
    - low-rank: (n, 1 + r, d), widths w on each axis and then r vectors f; HHᵀ = diag(w²) + Σffᵀ

    Any order of kernels gives the same density, but one in which neighbours stand together
    (`in_spatial_order`) scores fastest.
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

    def in_spatial_order(self, engine: Engine) -> KernelSet:
        order = spatial_order(self.centres, engine)
        names = "centres", "widths", "log_weights", "sources"
        arrays: dict[str, Any] = {name: engine.select(getattr(self, name), order) for name in names}
        return replace(self, **arrays)

    def positions(self, rows: Array) -> Array:
        """Where each training row's kernel stands in this set, or −1 if it has none."""
        sources = self.sources[:]
        # The spare last entry takes the kernels whose source is −1.
        places = np.full(max(sources.max(), rows.max()) + 2, -1)
        places[sources] = np.arange(len(sources))
        return places[rows]

    def weights_of(self, rows: Array) -> Array:
        """The weight of each training row's kernel, or 0 if it has none."""
        return np.append(np.exp(self.log_weights[:]), 0)[self.positions(rows)]

    def packed(self, dtype: type, engine: Engine) -> Packed:
        """The set as the pair operations read it. A durable workspace does its own remembering."""
        kept = {} if engine.workspace.durable else self._packed
        if dtype not in kept:
            arrays = self.centres, self.widths, self.log_weights
            kept[dtype] = pack(self.shape, *arrays, dtype, engine)
        return kept[dtype]

    def packed_exactly(self, engine: Engine) -> Iterator[tuple[int, Packed]]:
        """Ranges of the set in float64, each after its first kernel's place.

        A large set in memory comes a range at a time, since it would take twice its own room.
        """
        size = max(1, _MOST_EXACT_VALUES // math.prod(self.widths.shape[1:]))
        if engine.workspace.durable or len(self) <= size:
            yield 0, self.packed(np.float64, engine)
            return
        for part in cut(len(self), size):
            arrays = self.centres[part], self.widths[part], self.log_weights[part]
            yield part.start, pack(self.shape, *arrays, np.float64, engine)

    @cached_property
    def _packed(self) -> dict[type, Packed]:
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_packed"}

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
            steps = np.empty((count, dims))
            for row in range(dims):
                start = row * (row + 1) // 2
                entries = widths[:, start : start + row + 1]
                steps[:, row] = np.einsum("nk,nk->n", entries, noise[:, : row + 1])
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
