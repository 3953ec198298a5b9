"""Full bandwidth matrices from passes over the graph, each in the metrics of the pass before."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from kde_tasks.blocks import Array, Engine, Rows, take
from kde_tasks.methods.training import Training
from kde_tasks.model import KernelSet
from kde_tasks.smooth import triangles
from kde_tasks.smooth.edges import as_metrics, attention, edges
from kde_tasks.smooth.eights import in_eights
from kde_tasks.smooth.graph import Graph
from kde_tasks.smooth.moments import local_moments, smoothed
from kde_tasks.smooth.shrinking import FLOOR, independent_count, shrunk

SIZES = (8, 20, 50, 100)
WARM_UP_SIZE = 12
LEAST_SHRINKAGE = 5e-4
ROUNDING = 3e-5
"""Variances are raised by this share, so that float32 leaves every matrix positive definite."""
MEAN_SHARE = 4
"""Over the size, the share of a row's mean offset that stays in its covariance."""
POOLED_ROWS = 2048


@dataclass(frozen=True)
class FullKernels:
    """One pass's kernels, before their shift and shrinkage are chosen."""

    rows: Training
    means: Rows
    spreads: Rows
    unsmoothed: tuple[Rows, Rows]
    """Unit shapes and their volumes."""
    pooled: Array
    engine: Engine
    _factors: dict[float, Rows] = field(default_factory=dict)

    def __call__(self, shift: float, shrinkage: float) -> KernelSet:
        if shrinkage not in self._factors:
            self._factors.clear()
            entries = self.spreads.shape[1]
            self._factors[shrinkage] = self.engine.derive(
                _factors,
                len(self.rows),
                self.spreads,
                *self.unsmoothed,
                self.pooled,
                shrinkage,
                width=2 * entries,
                cost=entries * (self.rows.dims + 40),
            )
        moved = shifted(self.rows, self.means, shift, self.engine)
        return moved.kernels("full", self._factors[shrinkage], self.engine)


def shifted(rows: Training, means: Rows, shift: float, engine: Engine) -> Training:
    centres = engine.derive(_centres, len(rows), rows.x, means, shift, width=3 * rows.dims)
    return replace(rows, x=centres)


def full_kernels(
    graph: Graph, sizes: Sequence[int], engine: Engine, whitening: Array
) -> Iterator[FullKernels]:
    """The kernels for each of these ascending neighbourhood sizes."""
    rows, count, dims = graph.rows, len(graph.rows), graph.rows.dims
    pooled, entries = np.eye(dims), dims * (dims + 1) // 2
    evidence = independent_count(rows)
    (metrics,) = engine.map(_euclidean_metrics, count, dims, width=entries)
    passes = sorted({*sizes, *(size for size in SIZES if size < max(sizes))})
    for number, size in enumerate([WARM_UP_SIZE, *passes]):
        lists, weights = edges(graph, metrics, size, (4 if number else 2) * size, engine)
        # A row that is everyone's neighbour would otherwise draw too much mass.
        appeal = engine.put((rows.weights / (0.1 + attention(lists, weights, engine))).astype("f4"))
        kept = lists.shape[1]
        hints = {"width": 3 * (kept + entries), "cost": (2 * kept + 2 * dims + 80) * (entries + 40)}
        weights, means, own, volumes = engine.map(
            _own_shapes, count, rows.x, lists, weights, appeal, pooled, size, **hints
        )
        pooled = _pooled(own, pooled, whitening, evidence)
        (halfway,) = engine.map(_smooth_shapes, count, lists, weights, own, **hints)
        spreads, metrics = engine.map(
            _finish_shapes, count, lists, weights, halfway, own, volumes, dims, **hints
        )
        del lists, weights, halfway
        if number and size in sizes:
            yield FullKernels(rows, means, spreads, (own, volumes), pooled, engine)


def _euclidean_metrics(block: slice, dims: int) -> Array:
    identity = as_metrics(triangles.as_triangle(np.eye(dims))[None], dims)
    return identity.repeat(block.stop - block.start, axis=0)


def _own_shapes(
    block: slice, x: Rows, lists: Rows, weights: Rows, appeal: Rows, pooled: Array, size: int
) -> tuple[Array, ...]:
    """Damped weights, mean offsets, and local covariances as unit shapes and their volumes."""
    dims, listed = len(pooled), lists[block]
    damped = weights[block] * appeal[:].take(listed)
    damped /= np.einsum("nk->n", damped)[:, None]
    means, spreads = local_moments(x[block], listed, damped, x, min(1, MEAN_SHARE / size))
    ridges = LEAST_SHRINKAGE * triangles.relative_sizes(spreads, pooled) + np.float32(FLOOR)
    spreads += ridges[:, None] * triangles.as_triangle(pooled)
    spreads *= 1 + ROUNDING * triangles.as_triangle(np.eye(dims))
    volumes = triangles.factors(spreads, dims)[1]
    shapes = np.zeros((len(spreads), in_eights(spreads.shape[1])), np.float32)
    np.divide(spreads, volumes[:, None], out=shapes[:, : spreads.shape[1]])
    return damped, means, shapes, volumes


def _pooled(shapes: Rows, before: Array, whitening: Array, evidence: float) -> Array:
    """The mean of the rows' shapes, each scaled to the size of the last such mean."""
    count, dims = shapes.shape[0], len(before)
    sample = take(shapes, np.arange(0, count, -(-count // POOLED_ROWS)))
    sample = sample[:, : dims * (dims + 1) // 2]
    shares = 1 / triangles.relative_sizes(sample, before).astype(np.float64)
    # It is the columns' own correlations that may be chance, so shrink them before whitening.
    back = np.linalg.inv(whitening)
    mean = shrunk(back.T @ triangles.as_square(shares @ sample, dims) @ back, evidence)
    mean = whitening.T @ mean @ whitening
    return mean * (dims / np.trace(mean)) + 1e-3 * np.eye(dims)


def _smooth_shapes(block: slice, lists: Rows, weights: Rows, shapes: Rows) -> Array:
    return smoothed(shapes[block], lists[block], weights[block], shapes)


def _finish_shapes(
    block: slice, lists: Rows, weights: Rows, halfway: Rows, own: Rows, volumes: Rows, dims: int
) -> tuple[Array, Array]:
    """Twice-smoothed shapes, sized to hold each row's own neighbours; and their unit inverses."""
    entries = dims * (dims + 1) // 2
    shapes = _smooth_shapes(block, lists, weights, halfway)[:, :entries]
    inverses, shape_volumes = triangles.inverses(shapes, dims)
    fits = np.einsum("nt,nt->n", inverses * triangles.copies(dims), own[block][:, :entries])
    # A row's own shape is a quarter of the smoothed one, which bounds what rounding may give.
    sizes = np.clip(fits / dims, 1 / shape_volumes, 4) * volumes[block]
    return shapes * sizes[:, None], as_metrics(inverses * shape_volumes[:, None], dims)


def _factors(
    block: slice, spreads: Rows, shapes: Rows, volumes: Rows, pooled: Array, shrinkage: float
) -> Array:
    own = spreads[block]
    if shrinkage < 0:
        unsmoothed = shapes[block][:, : own.shape[1]] * volumes[block][:, None]
        own = (1 + shrinkage) * own - shrinkage * unsmoothed
    elif shrinkage:
        sizes = triangles.relative_sizes(own, pooled) * np.float32(shrinkage)
        own = (own + sizes[:, None] * triangles.as_triangle(pooled)) / np.float32(1 + shrinkage)
    return triangles.factors(own, len(pooled))[0]


def _centres(block: slice, x: Rows, means: Rows, shift: float) -> Array:
    return x[block] + np.float64(shift) * means[block]
