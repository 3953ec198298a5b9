"""Weighted second moments about each row, under a metric of the row's own.

For row i this sums wᵢⱼ and wᵢⱼΔΔᵀ over j ≠ i, where wᵢⱼ is j's weight times a Gaussian or a power
law of |AᵢΔ|². Runs are added in their own order, and rescaled only by powers of two, so that a
row's result doesn't depend on which rows share its tile.
"""

from typing import Any, NamedTuple

import numpy as np

from kde_tasks.blocks import Array, Engine, Rows, pieces, take
from kde_tasks.pairs.compiling import compiled, helper, inlined, read_only
from kde_tasks.pairs.exponentials import exp2
from kde_tasks.pairs.lanes import (
    at_most,
    filled,
    fma,
    lane_count,
    load,
    maximum,
    spread,
    store,
    vectors,
)
from kde_tasks.pairs.profiles import (
    GAUSSIAN_RATE,
    drop_terms,
    drops_any,
    log_terms,
    lowest_log,
    raise_top,
)
from kde_tasks.pairs.runs import (
    HIGH,
    LOW,
    ORIGIN,
    RUN,
    centre_tile,
    fill_tile,
    from_lanes,
    in_runs,
    rows_of,
    run_boxes,
    run_count,
    to_lanes,
)

_LONGEST_REACH = 300
"""How many of a row's widths a run may span before float32 is too coarse for it."""

_NEGLIGIBLE_BITS = 60


class Points(NamedTuple):
    x: Rows
    boxes: Rows
    offsets: Rows
    """(runs, RUN, d), float32: each row less its run's origin, in `unit`s."""
    heights: Rows
    """(runs, RUN): log₂ of each weight over the largest."""
    low: Array
    high: Array
    unit: Array
    """A power of two near each axis's range, which keeps squares within float32."""

    @classmethod
    def of(cls, x: Rows, weights: Array, engine: Engine) -> Points:
        count, dims = x.shape
        boxes = run_boxes(x, engine)
        low, high = boxes[:][:, LOW].min(axis=0), boxes[:][:, HIGH].max(axis=0)
        unit = np.ldexp(1.0, np.frexp(high - low)[1])
        (offsets,) = engine.map(
            _offsets, run_count(count), x, boxes, unit, "float32", width=2 * dims, unit=RUN
        )
        heights = engine.put(in_runs(np.log2(weights / weights.max())))
        return cls(x, boxes, offsets, heights, low, high, unit)


def _offsets(runs: slice, x: Rows, boxes: Rows, unit: Array, dtype: str) -> Array:
    return ((in_runs(x[rows_of(runs)]) - boxes[runs][:, None, ORIGIN]) / unit).astype(dtype)


def weighted_moments(
    points: Points, rows: Array, metric: Array, power: float = 0
) -> tuple[Array, Array]:
    """ln Σw, and Σw·ΔΔᵀ / Σw, about each of the points at `rows`.

    `metric` is (rows, d) for diagonal A, which gives diagonal moments, or lower-triangular
    (rows, d, d). A `power` p weighs by (1 + q)⁻ᵖ instead of exp(−q/2).
    """
    boxes = points.boxes[:]
    spans = (boxes[:, HIGH] - boxes[:, LOW]).max(axis=0) / 2
    reach = np.abs(metric) * spans
    coarse = (reach if metric.ndim == 2 else reach.sum(axis=2)).max(axis=1) > _LONGEST_REACH
    log_sums, moments = np.empty(len(rows)), np.empty(metric.shape)
    for dtype, chosen in (("float32", ~coarse), ("float64", coarse)):
        if chosen.any():
            found = _moments(points, boxes, rows[chosen], metric[chosen], power, dtype)
            log_sums[chosen], moments[chosen] = found
    return log_sums, moments


def _moments(
    points: Points, boxes: Array, rows: Array, metric: Array, power: float, dtype: str
) -> tuple[Array, Array]:
    count, dims = points.x.shape
    unit, lanes = points.unit, lane_count(dtype)
    beside = np.where(rows + 1 < count, rows + 1, rows - 1)
    queries, others = take(points.x, np.concatenate([rows, beside])).reshape(2, -1, dims)
    if metric.ndim == 2:
        first = second = np.arange(dims)
        entries, steepness = metric, (metric * unit) ** 2
        z = metric * (queries - others)
    else:
        first, second = np.tril_indices(dims)
        entries = metric[:, first, second]
        # |Δₖ| ≤ σₖ√q on every axis, so q is at least the mean of Δₖ²/σₖ².
        steepness = unit**2 / (dims * (np.linalg.inv(metric) ** 2).sum(axis=2))
        z = (metric @ (queries - others)[:, :, None])[:, :, 0]
    # The next row's term is a floor under the sum, so runs far below it can be skipped.
    floor = points.heights[:].ravel()[beside] - GAUSSIAN_RATE * (z * z).sum(axis=1)
    farthest = (_NEGLIGIBLE_BITS - floor) / GAUSSIAN_RATE if power == 0 else np.full(len(z), np.inf)

    with np.errstate(over="ignore"):
        own = np.column_stack([entries * unit[second], steepness, farthest]).astype(dtype)
    state = np.zeros((len(rows), len(first) + 2), dtype)
    state[:, 0] = lowest_log(state)
    work = vectors(2 * dims + 2 * RUN + own.shape[1] + state.shape[1], dtype)
    tile = vectors(dims * 8 // state.itemsize, np.float64).reshape(dims, lanes)
    for part in pieces(points.offsets):
        exact = dtype == "float64"
        _add_moments(
            read_only(queries / unit),
            own,
            rows - part.start * RUN,
            read_only(
                _offsets(part, points.x, boxes, unit, dtype) if exact else points.offsets[part],
                dtype,
            ),
            read_only(points.heights[part], dtype),
            boxes[part] / unit,
            min(count, part.stop * RUN) - part.start * RUN,
            GAUSSIAN_RATE if power == 0 else 1.0,
            float(power),
            state,
            tile,
            work,
            np.empty((2, dims)),
        )
    state = state.astype(np.float64)
    means = state[:, 2:] / state[:, 1:2] * (unit[first] * unit[second])
    log_sums = state[:, 0] * np.log(2) + np.log(state[:, 1])
    if metric.ndim == 2:
        return log_sums, means
    full = np.empty(metric.shape)
    full[:, first, second] = full[:, second, first] = means
    return log_sums, full


@compiled
def _add_moments(
    queries: Array,
    own: Array,
    dropped: Array,
    offsets: Array,
    heights: Array,
    boxes: Array,
    points: int,
    rate: float,
    power: float,
    state: Array,
    tile: Array,
    work: Array,
    box: Array,
) -> None:
    """Add these runs to `state`: each row's top, total and moments."""
    count, dims = queries.shape
    lanes, entries = tile.shape[1], state.shape[1] - 2
    q, weights, rest = work[:RUN], work[RUN : 2 * RUN], work[2 * RUN :]
    x, mapped, rest = rest[:dims], rest[dims : 2 * dims], rest[2 * dims :]
    sums, metric = rest[: entries + 2], rest[entries + 2 :]
    for first in range(0, count, lanes):
        fill_tile(queries, first, tile, box)
        to_lanes(own, first, metric)
        to_lanes(state, first, sums)
        for run in range(len(boxes)):
            centre_tile(tile, boxes[run, ORIGIN], x)
            least = filled(x, 0.0)
            for axis in range(dims):
                # The margin is for rounding, in a run that can be far wider than the gap.
                half = (boxes[run, HIGH, axis] - boxes[run, LOW, axis]) * 0.50001
                gap = maximum(0.0, maximum(load(x, axis) - half, -half - load(x, axis)))
                least = fma(gap * gap, load(metric, entries + axis), least)
            if not at_most(least, load(metric, entries + dims)):
                continue
            size, start = min(RUN, points - run * RUN), run * RUN
            if entries == dims:
                _diagonal_distances(metric, offsets, start, size, x, mapped, q)
            else:
                _full_distances(metric, offsets, start, size, x, q)
            top = log_terms(q, size, heights, start, rate, power, weights)
            if drops_any(start, size, dropped, first, lanes):
                top = drop_terms(weights, size, start, dropped, first)
            old, new = raise_top(sums, 0, top)
            total = filled(x, 0.0)
            for point in range(size):
                weight = exp2(load(weights, point) - top)
                store(weights, point, weight)
                total = total + weight
            store(sums, 1, fma(load(sums, 1), old, total * new))
            slot = 2
            for row in range(dims):
                if entries == dims:
                    moment = _square_moment(weights, offsets, start, size, x, row)
                    store(sums, slot, fma(load(sums, slot), old, moment * new))
                    slot += 1
                    continue
                for point in range(size):
                    step = load(x, row) - spread(offsets, (start + point) * dims + row)
                    store(q, point, load(weights, point) * step)
                for column in range(row + 1):
                    moment = _first_moment(q, offsets, start, size, x, column)
                    store(sums, slot, fma(load(sums, slot), old, moment * new))
                    slot += 1
        from_lanes(sums, first, state)


@helper
def _diagonal_distances(
    metric: Array, offsets: Array, start: int, size: int, x: Array, mapped: Array, q: Array
) -> None:
    dims = len(x)
    for axis in range(dims):
        store(mapped, axis, 0.0 - load(metric, axis) * load(x, axis))
    # Runs are padded to an even length, and two points share each load.
    for point in range(0, size, 2):
        at = (start + point) * dims
        q0 = q1 = filled(x, 0.0)
        for axis in range(dims):
            a, b = load(metric, axis), load(mapped, axis)
            z0 = fma(a, spread(offsets, at + axis), b)
            z1 = fma(a, spread(offsets, at + dims + axis), b)
            q0, q1 = fma(z0, z0, q0), fma(z1, z1, q1)
        store(q, point, q0)
        store(q, point + 1, q1)


@helper
def _full_distances(
    metric: Array, offsets: Array, start: int, size: int, x: Array, q: Array
) -> None:
    dims = len(x)
    for point in range(RUN):
        store(q, point, filled(x, 0.0))
    for row in range(dims):
        entry = row * (row + 1) // 2
        b = filled(x, 0.0)
        for axis in range(row + 1):
            b = b - load(metric, entry + axis) * load(x, axis)
        for point in range(0, size, 2):
            at = (start + point) * dims
            z0 = z1 = b
            for axis in range(row + 1):
                a = load(metric, entry + axis)
                z0 = fma(a, spread(offsets, at + axis), z0)
                z1 = fma(a, spread(offsets, at + dims + axis), z1)
            store(q, point, fma(z0, z0, load(q, point)))
            store(q, point + 1, fma(z1, z1, load(q, point + 1)))


@inlined
def _square_moment(
    weights: Array, offsets: Array, start: int, size: int, x: Array, axis: int
) -> Any:
    moment, value = filled(x, 0.0), load(x, axis)
    for point in range(size):
        step = value - spread(offsets, (start + point) * len(x) + axis)
        moment = fma(step * step, load(weights, point), moment)
    return moment


@inlined
def _first_moment(
    weights: Array, offsets: Array, start: int, size: int, x: Array, axis: int
) -> Any:
    moment, value = filled(x, 0.0), load(x, axis)
    for point in range(size):
        step = value - spread(offsets, (start + point) * len(x) + axis)
        moment = fma(step, load(weights, point), moment)
    return moment
