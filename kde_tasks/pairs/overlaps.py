"""Integrals of products of spherical Gaussian kernels, which normalise a boosted density."""

import math

import numpy as np

from kde_tasks.blocks import Array, Engine, Rows, pieces
from kde_tasks.pairs.compiling import compiled, read_only
from kde_tasks.pairs.distances import euclidean
from kde_tasks.pairs.exponentials import exp2, log2
from kde_tasks.pairs.lanes import fma, load, spread, store, vectors
from kde_tasks.pairs.profiles import GAUSSIAN_RATE
from kde_tasks.pairs.runs import RUN, fill_tile, in_runs, run_boxes, runs_of, squared_gap


def log_overlaps(x: Rows, widths: Rows, log_weights: Rows, engine: Engine) -> Array:
    """For each i, ln ∫ Kᵢ·Σⱼ wⱼKⱼ, where Kᵢ is the kernel at row i, with (n, 1) `widths`."""
    count, dims = x.shape
    arguments = x, run_boxes(x, engine), widths, log_weights
    return engine.map(_log_overlaps, count, *arguments, width=dims, cost=count * (dims + 80))[0][:]


def _log_overlaps(block: slice, x: Rows, boxes: Rows, widths: Rows, log_weights: Rows) -> Array:
    queries, dims = read_only(x[block]), x.shape[1]
    variances = in_runs(widths[block][:, 0] ** 2).ravel()
    totals = np.zeros(len(variances))
    tile, q = vectors(dims, np.float64), vectors(RUN, np.float64)
    for part in pieces(x):
        theirs = widths[part][:, 0] ** 2
        _add_overlaps(
            queries,
            variances,
            read_only(x[part]),
            theirs,
            np.exp(log_weights[part]),
            read_only(boxes[runs_of(part)]),
            in_runs(theirs).max(axis=1) + variances.max(),
            totals,
            tile,
            q,
            np.empty((2, dims)),
        )
    return np.log(totals[: len(queries)]) - dims / 2 * np.log(
        2 * math.pi * widths[block][:, 0] ** 2
    )


@compiled
def _add_overlaps(
    queries: Array,
    own_variances: Array,
    points: Array,
    variances: Array,
    weights: Array,
    boxes: Array,
    widest: Array,
    totals: Array,
    tile: Array,
    q: Array,
    box: Array,
) -> None:
    """Sums are relative to each kernel's own height, which no overlap exceeds."""
    dims, lanes = tile.shape
    for first in range(0, len(queries), lanes):
        fill_tile(queries, first, tile, box)
        own, total = load(own_variances, first // lanes), load(totals, first // lanes)
        for run in range(len(boxes)):
            if GAUSSIAN_RATE * squared_gap(boxes, run, box) / widest[run] > 80 + dims / 2:
                continue
            size = min(RUN, len(points) - run * RUN)
            euclidean(tile, points, run * RUN, size, q)
            for point in range(size):
                both = own + spread(variances, run * RUN + point)
                fall = fma(log2(both / own), dims / 2, load(q, point) * GAUSSIAN_RATE / both)
                total = fma(exp2(0.0 - fall), spread(weights, run * RUN + point), total)
        store(totals, first // lanes, total)
