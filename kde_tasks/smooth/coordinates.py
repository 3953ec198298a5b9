"""The coordinates in which neighbours are sought and kernels lie."""

from dataclasses import replace

import numpy as np

from kde_tasks.blocks import Array, Engine, Rows
from kde_tasks.methods.training import Training
from kde_tasks.model import Transform
from kde_tasks.smooth.graph import Graph
from kde_tasks.smooth.shrinking import independent_count, shrunk

ROUNDS = 8
NEIGHBOURS = 4
METRIC_ROWS = 2048
SHARPENING = 0.15
"""Columns that neighbours predict well gain this further power of their weight."""
FARTHEST = 1e12
"""Coordinates are cut off here while fitting, so that their squares fit in float32."""


def robust_scaling(x: Array) -> Transform:
    """Medians and standard deviations, with each column's outer half per cent pulled in."""
    ascending = np.sort(x[:: -(-len(x) // 20_000)].T, axis=1)
    count = ascending.shape[1]
    trimmed = 1 + count // 200 if count >= 10 else 0
    offset = ascending[:, count // 2]
    inner = np.clip(ascending, ascending[:, trimmed, None], ascending[:, -1 - trimmed, None])
    spread = _deviations(inner - offset[:, None])
    spread = np.where(spread > 0, spread, _deviations(ascending - offset[:, None]))
    return Transform(offset, np.where(spread > 0, spread, np.maximum(np.abs(offset), 1)))


def _deviations(columns: Array) -> Array:
    largest = np.abs(columns).max(axis=1, keepdims=True)  # Squares could overflow or vanish.
    return largest[:, 0] * (columns / np.where(largest > 0, largest, 1)).std(axis=1)


def whitening(sample: Training, wide: bool) -> Array:
    """The matrix after which the steps between near neighbours are alike in all directions.

    Each round finds neighbours in the last one's metric. So directions along which the data has
    structure come to count for more than those of mere noise.
    """
    matrix, engine = np.eye(sample.dims), Engine()
    few = sample.subset(np.arange(min(len(sample), max(METRIC_ROWS, 4 * sample.dims))), engine)
    for _ in range(ROUNDS):
        matrix = _next_whitening(few, matrix, 0 if wide else SHARPENING, engine)
    # Low-rank kernels have this shape in most directions, so it is worth every row.
    return _next_whitening(sample, matrix, 0, engine) if wide else matrix


def _next_whitening(rows: Training, matrix: Array, sharpening: float, engine: Engine) -> Array:
    x, count = rows.x[:], len(rows)
    moved = replace(rows, x=(y := x @ matrix))
    graph = Graph.of(moved, NEIGHBOURS * (1 if rows.groups is None else 4), engine)
    lists = graph.among(np.arange(count), NEIGHBOURS, engine).neighbours[:].T
    sizes = np.sum([np.square(y[to] - y).sum(axis=1) for to in lists], axis=0)
    apart = sizes > 0
    if not apart.any():
        return matrix
    roots, lengths = np.sqrt(rows.weights), np.where(apart, sizes, np.inf)
    steps = (np.sqrt(roots * roots[to] / lengths)[:, None] * (x[to] - x) for to in lists)
    scatter = shrunk(np.sum([step.T @ step for step in steps], axis=0), independent_count(rows))
    emphasis = np.maximum(np.diag(scatter) / np.diag(scatter).max(), 1e-6) ** (sharpening / 2)
    # Constant and dependent columns each end on an axis of their own, where float32 can hold them.
    spreads = np.sqrt(np.diag(scatter))
    values, axes = np.linalg.eigh(scatter / spreads / spreads[:, None])
    result = axes / np.sqrt(values) / (spreads * emphasis)[:, None]
    lengths = np.square((x[lists[-1]] - x) @ result).mean(axis=1)
    return result / np.sqrt(np.median(lengths[lengths > 0]) if lengths.any() else 1)


def coordinates(block: slice, x: Rows, transform: Transform) -> Array:
    return np.clip(transform.apply(x[block]), -FARTHEST, FARTHEST)
