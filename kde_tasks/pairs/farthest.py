"""The distance from each row to the farthest of the others."""

import numpy as np

from kde_tasks.blocks import Array, Engine, Rows, pieces
from kde_tasks.pairs.compiling import compiled, read_only
from kde_tasks.pairs.distances import euclidean
from kde_tasks.pairs.lanes import at_most, filled, fma, load, maximum, store, vectors
from kde_tasks.pairs.runs import HIGH, LOW, RUN, fill_tile, run_boxes, runs_of


def farthest_distances(x: Rows, engine: Engine) -> Rows:
    count, dims = x.shape
    boxes = run_boxes(x, engine)
    return engine.map(_farthest_distances, count, x, boxes, width=dims, cost=count * dims)[0]


def _farthest_distances(block: slice, x: Rows, boxes: Rows) -> Array:
    queries, all_boxes = read_only(x[block]), read_only(boxes[:])
    tile, q = vectors(x.shape[1], np.float64), vectors(RUN, np.float64)
    squares = np.zeros(len(queries) + -len(queries) % tile.shape[1])
    box = np.empty((2, x.shape[1]))
    for part in pieces(x):
        _reach(queries, read_only(x[part]), all_boxes[runs_of(part)], squares, tile, q, box)
    return np.sqrt(squares[: len(queries)])


@compiled
def _reach(
    queries: Array, points: Array, boxes: Array, squares: Array, tile: Array, q: Array, box: Array
) -> None:
    """Raise `squares` to each query's greatest squared distance from these points."""
    lanes = tile.shape[1]
    for first in range(0, len(queries), lanes):
        fill_tile(queries, first, tile, box)
        best = load(squares, first // lanes)
        for run in range(len(boxes)):
            most = filled(tile, 0.0)
            for axis in range(len(tile)):
                value = load(tile, axis)
                span = maximum(value - boxes[run, LOW, axis], boxes[run, HIGH, axis] - value)
                most = fma(span, span, most)
            if at_most(best, most):
                size = min(RUN, len(points) - run * RUN)
                euclidean(tile, points, run * RUN, size, q)
                for point in range(size):
                    best = maximum(best, load(q, point))
        store(squares, first // lanes, best)
