"""Exact nearest and farthest neighbours, in float64.

A candidate is one integer: the bits of its squared distance, with its row number in place of the
lowest. Keys then order by distance, and ties (to about twelve digits) by row number.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from kde_tasks.blocks import Array, Engine, Rows, pieces
from kde_tasks.pairs.compiling import compiled, helper, read_only
from kde_tasks.pairs.distances import euclidean
from kde_tasks.pairs.lanes import at_most, filled, fma, load, maximum, store, vectors
from kde_tasks.pairs.runs import (
    HIGH,
    LOW,
    RUN,
    box_of,
    fill_tile,
    run_boxes,
    run_count,
    runs_of,
    squared_gap,
    squared_gaps,
    tree_span,
)

_INFINITY_BITS = 0x7FF << 52


def nearest(
    queries: Rows, points: Rows, k: int, engine: Engine, leave_self: bool = False
) -> tuple[Rows, Rows]:
    """Each query's k nearest points in ascending order: int32 row numbers, and squared distances.

    With `leave_self`, query i is point i, and is not its own neighbour.
    """
    index, squares = _search(_nearest, queries, points, k, engine, leave_self)
    return index, squares


def kth_distances(x: Rows, k: int, engine: Engine) -> Array:
    """The distance from each row to the k-th nearest of the others."""
    return _search(_kth_distances, x, x, k, engine, True)[0][:]


def farthest_distances(x: Rows, engine: Engine) -> Rows:
    count, dims = x.shape
    boxes = run_boxes(x, engine)
    return engine.map(_farthest_distances, count, x, boxes, width=dims, cost=count * dims)[0]


def _search(
    function: Callable[..., Any],
    queries: Rows,
    points: Rows,
    k: int,
    engine: Engine,
    leave_self: bool,
) -> tuple[Rows, ...]:
    count, dims = points.shape
    if not 0 < k <= count - leave_self:
        raise ValueError(f"{count - leave_self} points can't supply {k} neighbours")
    boxes = run_boxes(points, engine)
    width, cost = dims + 4 * k, 2 * count * dims + 2000 * k
    arguments = queries, points, boxes, k, leave_self
    return engine.map(function, queries.shape[0], *arguments, width=width, cost=cost)


def _nearest(
    block: slice, queries: Rows, points: Rows, boxes: Rows, k: int, leave_self: bool
) -> tuple[Array, Array]:
    keys, mask = _nearest_keys(block, queries, points, boxes, k, leave_self)
    keys.sort(axis=1)
    return (keys & mask).astype(np.int32), (keys & ~mask).view(np.float64)


def _kth_distances(
    block: slice, queries: Rows, points: Rows, boxes: Rows, k: int, leave_self: bool
) -> Array:
    keys, mask = _nearest_keys(block, queries, points, boxes, k, leave_self)
    return np.sqrt((keys.max(axis=1) & ~mask).view(np.float64))


def _nearest_keys(
    block: slice, queries: Rows, points: Rows, boxes: Rows, k: int, leave_self: bool
) -> tuple[Array, int]:
    """Each query's k least keys, the greatest of them last; and the mask of a key's row number."""
    x, all_boxes = read_only(queries[block]), read_only(boxes[:])
    mask = (1 << points.shape[0].bit_length()) - 1
    keys = np.full((len(x), k), _INFINITY_BITS | mask)
    tile, q, limits = (vectors(size, np.float64) for size in (x.shape[1], RUN, 1))
    pool = np.empty((tile.shape[1], 2 * k + RUN), np.int64)
    parts = pieces(points)
    gaps = np.zeros(len(all_boxes))
    if len(parts) > 1:
        gaps = squared_gaps(all_boxes, box_of(x)).sum(axis=1)
    for part in sorted(parts, key=lambda part: gaps[runs_of(part)].min()):
        if gaps[runs_of(part)].min().view(np.int64) & ~mask > keys[:, -1].max():
            break
        _offer(
            x,
            read_only(points[part]),
            all_boxes[runs_of(part)],
            part.start,
            block.start if leave_self else -len(x),
            mask,
            keys,
            tile,
            q,
            q.view(np.int64),
            limits,
            limits.view(np.int64),
            pool,
            np.empty(len(pool), np.int64),
            np.empty((2, x.shape[1])),
            np.empty(run_count(part.stop - part.start)),
        )
    return keys, mask


@compiled
def _offer(
    queries: Array,
    points: Array,
    boxes: Array,
    first_point: int,
    own_point: int,
    mask: int,
    keys: Array,
    tile: Array,
    q: Array,
    q_bits: Array,
    limits: Array,
    limit_bits: Array,
    pool: Array,
    sizes: Array,
    box: Array,
    gaps: Array,
) -> None:
    """Let these points displace any of `keys`. The first query is the point `own_point`."""
    count, k = keys.shape
    runs, lanes = len(boxes), tile.shape[1]
    for first in range(0, count, lanes):
        fill_tile(queries, first, tile, box)
        used = min(lanes, count - first)
        store(limits, 0, filled(limits, -1.0))
        for lane in range(used):
            sizes[lane] = 0
            for place in range(k):
                pool[lane, sizes[lane]] = keys[first + lane, place]
                sizes[lane] += keys[first + lane, place] != _INFINITY_BITS | mask
            limit_bits[0, lane] = min(keys[first + lane, k - 1] | mask, _INFINITY_BITS)
        home = 0
        for run in range(runs):
            gaps[run] = squared_gap(boxes, run, box)
            if gaps[run] < gaps[home]:
                home = run
        for step in range(tree_span(runs)):
            run = home ^ step
            if run >= runs or not at_most(gaps[run] * (1 - 1e-12), load(limits, 0)):
                continue
            size = min(RUN, len(points) - run * RUN)
            euclidean(tile, points, run * RUN, size, q)
            limit = load(limits, 0)
            for point in range(size):
                hits = at_most(load(q, point), limit)
                row = first_point + run * RUN + point
                while hits:
                    lane = trailing_zeros(hits)
                    hits &= hits - 1
                    pool[lane, sizes[lane]] = q_bits[point, lane] & ~mask | row
                    sizes[lane] += row != own_point + first + lane
            for lane in range(used):
                if sizes[lane] >= 2 * k:
                    _keep_least(pool[lane], sizes[lane], k)
                    sizes[lane] = k
                    limit_bits[0, lane] = min(pool[lane, k - 1] | mask, _INFINITY_BITS)
        for lane in range(used):
            if sizes[lane] >= k:
                _keep_least(pool[lane], sizes[lane], k)
            for place in range(min(k, sizes[lane])):
                keys[first + lane, place] = pool[lane, place]


@helper
def _keep_least(keys: Array, size: int, k: int) -> None:
    """Move the k least of `size` distinct keys to the front, the greatest of them last."""
    low, high, shuffle = 0, size - 1, size
    while low < high:
        # Pivots from a fixed sequence, so that no order of the rows makes this quadratic.
        shuffle = (shuffle * 1103515245 + 12345) & 0x7FFFFFFF
        chosen = low + (shuffle * (high - low + 1) >> 31)
        pivot, keys[chosen] = keys[chosen], keys[high]
        below = np.uint64(low)
        # Always swapping costs less than the branch that would be mispredicted half the time.
        for place in range(np.uint64(low), np.uint64(high)):
            key = keys[place]
            keys[place], keys[below] = keys[below], key
            below += np.uint64(key < pivot)
        keys[high], keys[below] = keys[below], pivot
        split = np.int64(below)
        if split >= k - 1:
            high = split - 1
        if split <= k - 1:
            low = split + 1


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
