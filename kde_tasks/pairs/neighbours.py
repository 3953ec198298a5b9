"""Exact nearest neighbours.

Points that screening can't rule out are measured in float64. A candidate is then one integer: the
bits of its squared distance, with its row number in place of the lowest. Keys order by distance,
and ties (to about twelve digits) by row number.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from kde_tasks.blocks import Array, Engine, Rows, pieces
from kde_tasks.pairs.compiling import compiled, helper, read_only, summing
from kde_tasks.pairs.distances import linear_forms
from kde_tasks.pairs.lanes import at_most, load, minimum, store, vectors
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
from kde_tasks.pairs.screening import SAFE, approach, first_limit, margin, point_forms

_INFINITY_BITS = 0x7FF << 52

_GROUP = 32
"""Runs that share a further box, and are ruled out together."""


class _Points(NamedTuple):
    x: Rows
    boxes: Rows
    forms: Rows
    unit: float
    """A power of two near the size of a usual run."""


def nearest(queries: Rows, points: Rows, k: int, engine: Engine, leave_self: bool = False) -> Rows:
    """The int32 row numbers of each query's k nearest points, nearest first.

    With `leave_self`, query i is point i, and is not its own neighbour.
    """
    return _search(_nearest, queries, points, k, engine, leave_self)


def kth_distances(x: Rows, k: int, engine: Engine) -> Array:
    """The distance from each row to the k-th nearest of the others."""
    return _search(_kth_distances, x, x, k, engine, True)[:]


def _search(
    function: Callable[..., Any],
    queries: Rows,
    points: Rows,
    k: int,
    engine: Engine,
    leave_self: bool,
) -> Rows:
    count, dims = points.shape
    if not 0 < k <= count - leave_self:
        raise ValueError(f"{count - leave_self} points can't supply {k} neighbours")
    boxes = run_boxes(points, engine)
    sizes = (boxes[:][:, HIGH] - boxes[:][:, LOW]).max(axis=1)
    unit = float(np.ldexp(1.0, np.frexp(np.median(sizes) or sizes.max())[1]))
    (forms,) = engine.map(
        point_forms, run_count(count), points, boxes, unit, width=3 * dims, unit=RUN
    )
    measured = min(count, (k + RUN) * 2 ** min(dims, 30))
    width, cost = dims + 4 * k, measured * (dims + 4) / 2 + 500 * k
    arguments = queries, _Points(points, boxes, forms, unit), k, leave_self
    return engine.map(function, queries.shape[0], *arguments, width=width, cost=cost)[0]


def _nearest(block: slice, queries: Rows, points: _Points, k: int, leave_self: bool) -> Array:
    keys, mask = _nearest_keys(block, queries, points, k, leave_self)
    keys.sort(axis=1)
    return (keys & mask).astype(np.int32)


def _kth_distances(block: slice, queries: Rows, points: _Points, k: int, leave_self: bool) -> Array:
    keys, mask = _nearest_keys(block, queries, points, k, leave_self)
    return np.sqrt((keys.max(axis=1) & ~mask).view(np.float64))


def _nearest_keys(
    block: slice, queries: Rows, points: _Points, k: int, leave_self: bool
) -> tuple[Array, int]:
    """Each query's k least keys, the greatest of them last; and the mask of a key's row number."""
    x, all_boxes, unit = read_only(queries[block]), points.boxes[:], points.unit
    dims, mask = x.shape[1], (1 << points.x.shape[0].bit_length()) - 1
    keys = np.full((len(x), k), _INFINITY_BITS | mask)
    work = vectors(1 + dims + RUN + RUN * run_count(3 * k + 3), np.float32)
    lanes = work.shape[1]
    room = (
        vectors(2 * dims, np.float64).reshape(dims, lanes),
        work,
        np.empty((lanes, 2 * k + RUN), np.int64),
        np.empty((3, lanes), np.int64),
        np.empty((2, dims)),
    )
    parts = pieces(points.x)
    gaps = np.zeros(len(all_boxes))
    if len(parts) > 1:
        gaps = squared_gaps(all_boxes, box_of(x)).sum(axis=1)
    for part in sorted(parts, key=lambda part: gaps[runs_of(part)].min()):
        if gaps[runs_of(part)].min().view(np.int64) & ~mask > keys[:, -1].max():
            break
        boxes = all_boxes[runs_of(part)] / unit
        starts = np.arange(0, len(boxes), _GROUP)
        ends = (
            np.minimum.reduceat(boxes[:, LOW], starts),
            np.maximum.reduceat(boxes[:, HIGH], starts),
        )
        _offer(
            x,
            x / unit,
            read_only(points.x[part]),
            read_only(points.forms[runs_of(part)], np.float32),
            boxes,
            np.stack(ends, axis=1),
            unit,
            part.start,
            block.start if leave_self else -len(x),
            mask,
            keys,
            *room,
        )
    return keys, mask


@compiled
def _offer(
    queries: Array,
    scaled: Array,
    points: Array,
    forms: Array,
    boxes: Array,
    groups: Array,
    unit: float,
    first_point: int,
    own_point: int,
    mask: int,
    keys: Array,
    tile: Array,
    work: Array,
    pool: Array,
    counts: Array,
    box: Array,
) -> None:
    """Let these points displace any of `keys`. The first query is the point `own_point`."""
    (count, k), (dims, lanes), runs = keys.shape, tile.shape, len(boxes)
    limits, x, q = work[:1], work[1 : 1 + dims], work[1 + dims :]
    sizes, measured, cutoffs = counts[0], counts[1], counts[2]
    for first in range(0, count, lanes):
        fill_tile(scaled, first, tile, box)
        used = min(lanes, count - first)
        middle = scaled[first + used // 2]
        home = _GROUP * _closest(groups, 0, len(groups), middle)
        home = _closest(boxes, home, min(home + _GROUP, runs), middle)
        # One more, since a query may be among the points.
        store(limits, 0, first_limit(tile, forms, boxes, len(points), home, k + 1, work[1:]))
        for lane in range(used, lanes):
            limits[0, lane] = -1
        for lane in range(used):
            sizes[lane] = 0
            for place in range(k):
                pool[lane, sizes[lane]] = keys[first + lane, place]
                sizes[lane] += keys[first + lane, place] != _INFINITY_BITS | mask
            measured[lane], cutoffs[lane] = sizes[lane], keys[first + lane, k - 1]
            _tighten(limits, lane, cutoffs[lane] | mask, unit)
        step, span = 0, tree_span(runs)
        while step < span:
            run, limit = home ^ step, load(limits, 0)
            group = run // _GROUP
            if step % _GROUP == 0 and (
                group >= len(groups) or not at_most(squared_gap(groups, group, box), limit)
            ):
                step += _GROUP
                continue
            step += 1
            if run >= runs or not at_most(squared_gap(boxes, run, box), limit):
                continue
            least, square, _ = approach(tile, boxes, run, x)
            if not at_most(least, limit):
                continue
            linear_forms(forms, run, x, q)
            limit = limit - minimum(square, SAFE) * (1 - margin(dims))
            for point in range(min(RUN, len(points) - run * RUN)):
                hits = at_most(load(q, point), limit) & (1 << used - 1 << 1) - 1
                while hits:
                    lane = trailing_zeros(hits)
                    hits &= hits - 1
                    pool[lane, sizes[lane]] = run * RUN + point
                    sizes[lane] += 1
            for lane in range(used):
                size, found = measured[lane], pool[lane]
                for place in range(size, sizes[lane]):
                    point = found[place]
                    bits = _square_bits(queries, first + lane, points, point)
                    found[size] = key = bits & ~mask | first_point + point
                    size += (key < cutoffs[lane]) & (
                        first_point + point != own_point + first + lane
                    )
                if size >= 2 * k:
                    _keep_least(found, size, k)
                    size, cutoffs[lane] = k, found[k - 1]
                    _tighten(limits, lane, cutoffs[lane] | mask, unit)
                sizes[lane] = measured[lane] = size
        for lane in range(used):
            if sizes[lane] >= k:
                _keep_least(pool[lane], sizes[lane], k)
            for place in range(min(k, sizes[lane])):
                keys[first + lane, place] = pool[lane, place]


@helper
def _tighten(limits: Array, lane: int, bits: int, unit: float) -> None:
    """Lower a lane's limit to this squared distance, in `unit`s and with room for rounding."""
    square = np.int64(min(bits, _INFINITY_BITS)).view(np.float64) / unit / unit
    if square < SAFE / 2:
        limits[0, lane] = min(limits[0, lane], square * 1.000001 + 1 / SAFE)


@summing
def _square_bits(queries: Array, query: int, points: Array, point: int) -> np.int64:
    total = 0.0
    for axis in range(queries.shape[1]):
        total += (queries[np.uint64(query), axis] - points[np.uint64(point), axis]) ** 2
    return np.float64(total).view(np.int64)


@helper
def _closest(boxes: Array, start: int, stop: int, point: Array) -> int:
    best, least = start, np.inf
    for box in range(start, stop):
        square = 0.0
        for axis in range(len(point)):
            low, high = boxes[box, LOW, axis] - point[axis], point[axis] - boxes[box, HIGH, axis]
            square += max(low, high, 0.0) ** 2
        if square < least:
            best, least = box, square
    return best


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
        split: Any = np.int64(below)
        if split >= k - 1:
            high = split - 1
        if split <= k - 1:
            low = split + 1
