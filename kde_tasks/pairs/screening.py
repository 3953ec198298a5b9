"""Bounds on squared distances from a float32 product, with a margin for its rounding.

They cost a quarter as much as float64 distances, and rule most points out as neighbours.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from kde_tasks.blocks import Array, Rows
from kde_tasks.pairs.compiling import helper, inlined
from kde_tasks.pairs.distances import linear_forms
from kde_tasks.pairs.exponentials import exp2
from kde_tasks.pairs.lanes import filled, fma, if_at_most, load, maximum, minimum, store
from kde_tasks.pairs.runs import HIGH, LOW, ORIGIN, RUN, centre_tile, in_runs, rows_of, tree_span

SAFE = 1e30
"""Squares between this and its inverse are well within float32's range."""


def point_forms(runs: slice, x: Rows, boxes: Rows, unit: float) -> Array:
    """(runs, RUN, 1 + d), float32: (|p|², −2p), with p a row less its run's origin, in `unit`s."""
    with np.errstate(over="ignore"):
        offsets = (in_runs(x[rows_of(runs)]) - boxes[runs][:, None, ORIGIN]) / unit
        squares = np.einsum("rpd,rpd->rp", offsets, offsets)[:, :, None] * (1 - margin(x.shape[1]))
        squares[squares > SAFE] = np.nan  # No comparison rules such a point out.
        return np.concatenate([squares, -2 * offsets], axis=2, dtype=np.float32)


@register_jitable
def margin(dims: int) -> float:
    """Rounding moves |x|² + |p|² − 2x·p by less than this share of |x|² + |p|²."""
    return (3 * dims + 16) * 2.0**-24


@inlined
def approach(tile: Array, boxes: Array, run: int, x: Array) -> Any:
    """Centre the tile on a run. Gives x's squared gap to the run's box, |x|², and the most |p|²."""
    centre_tile(tile, boxes[run, ORIGIN], x)
    least = square = filled(x, 0.0)
    widest = 0.0
    for axis in range(len(x)):
        value, origin = load(x, axis), boxes[run, ORIGIN, axis]
        half = max(boxes[run, HIGH, axis] - origin, origin - boxes[run, LOW, axis]) * 1.000001
        gap = maximum(maximum(value, 0.0 - value) - half, 0.0)
        least, square, widest = fma(gap, gap, least), fma(value, value, square), widest + half**2
    return least * (1 - margin(len(x))), square, widest


@helper
def first_limit(
    tile: Array, forms: Array, boxes: Array, points: int, home: int, k: int, work: Array
) -> Any:
    """A squared distance within which each query surely has k points, from the runs near `home`.

    Each of a few times k slots keeps the nearest of the points that fall to it. The k-th least of
    those is little more than the k-th least of all, and bisection finds it in every lane at once.
    """
    dims = len(tile)
    x, q, slots = work[:dims], work[dims : dims + RUN], work[dims + RUN :]
    for slot in range(len(slots)):
        store(slots, slot, filled(x, np.inf))
    # More points give a tighter limit, but are measured again afterwards.
    wanted, seen = RUN + k * (min(2 << min(dims, 5), 48) if dims < 100 else 16), 0
    for step in range(tree_span(len(boxes))):
        run = home ^ step
        if seen >= wanted:
            break
        if run < len(boxes):
            _, square, widest = approach(tile, boxes, run, x)
            rest = fma(square, 1 + margin(dims), 2.01 * margin(dims) * widest + 1 / SAFE)
            linear_forms(forms, run, x, q)
            slot = seen % len(slots)
            for point in range(min(RUN, points - run * RUN)):
                # Without the zero this compiles to a masked store, which is very slow on AMD.
                kept = load(slots, slot + point) + 0.0
                store(slots, slot + point, minimum(load(q, point) + rest, kept))
            seen += RUN
    limit, exponent, stride = filled(x, np.inf), filled(x, 96.0), 128.0
    while stride > 0.002:
        trial, within = exp2(exponent - stride), filled(x, 0.0)
        for slot in range(len(slots)):
            within = within + if_at_most(load(slots, slot), trial, 1.0, 0.0)
        limit = if_at_most(k, within, trial, limit)
        exponent = if_at_most(k, within, exponent - stride, exponent)
        stride /= 2
    return limit * 1.000001
