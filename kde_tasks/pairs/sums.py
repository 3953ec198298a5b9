"""The log-sum of packed kernels at each query, for many scales and tails in one pass.

Runs whose kernels together can't matter to a tile are skipped. Alongside each sum goes an
estimate of its rounding error, so that the caller can redo doubtful queries in float64.
"""

import math

import numpy as np

from kde_tasks.blocks import Array, pieces
from kde_tasks.pairs.compiling import compiled, helper, read_only
from kde_tasks.pairs.distances import distances
from kde_tasks.pairs.exponentials import exp2
from kde_tasks.pairs.lanes import (
    filled,
    fma,
    lane_count,
    load,
    maximum,
    minimum,
    square_root,
    store,
    vectors,
)
from kde_tasks.pairs.packing import ANCHORED, MASS, PEAK, REACH, SIZE, STEEPNESS, STRAIN, Packed
from kde_tasks.pairs.profiles import drop_terms, drops_any, fall, log_terms, lowest_log, raise_top
from kde_tasks.pairs.runs import (
    ORIGIN,
    RUN,
    box_of,
    centre_tile,
    fill_tile,
    from_lanes,
    gap,
    rows_of,
    squared_gaps,
    to_lanes,
    tree_span,
)

ROUNDOFF = 2 * 2.0**-24
"""Float32's unit roundoff, doubled because errors are added in quadrature, not at their worst."""

TOP, TOTAL, ERROR = range(3)
"""A sum's state: it is 2^top · total, give or take 2^top · error."""

RATE, POWER, STEEPEST = range(3)
"""A profile: its rate and power, and its largest slope against √q for each unit of √fall."""

_BINS = 40


def block_sums(
    queries: Array, kernels: Packed, profiles: Array, dropped: Array, known: Array, slack: float
) -> tuple[Array, Array]:
    """(queries, profiles) log₂ sums, and log₂ of their rounding errors.

    `dropped` names a kernel for each query to leave out, or is empty. `known` is log₂ of what the
    caller will add to each sum. Skipped kernels come to less than `slack` of the two together.
    """
    count, dims = queries.shape
    dtype = kernels.heights.dtype
    queries, known, profiles = read_only(queries), read_only(known), read_only(profiles)
    boxes, traits = read_only(kernels.boxes[:]), read_only(kernels.traits[:])
    state = np.zeros((count, len(profiles), 3))
    lanes = lane_count(dtype)
    work = vectors(dims + 2 * RUN + 3 * len(profiles), dtype)
    state[:, :, TOP] = lowest_log(work)
    tile = vectors(dims * 8 // dtype.itemsize, np.float64).reshape(dims, lanes)

    parts = pieces(kernels.coefficients, kernels.heights)
    log_slack = math.log2(slack / len(parts))
    bounds = None
    if len(parts) > 1:
        bounds = run_bounds(boxes, traits, box_of(queries), profiles)
        parts.sort(key=lambda part: -bounds[part].max())
    for part in parts:
        if bounds is not None:
            least = np.maximum(_log_state(state, TOTAL), known[:, None]).min(axis=0)
            if (np.logaddexp2.reduce(bounds[part]) < least + log_slack).all():
                continue
        _add_runs(
            queries,
            kernels.form,
            read_only(kernels.centres[rows_of(part)] if traits[part, ANCHORED].any() else queries),
            read_only(kernels.coefficients[part], dtype),
            read_only(kernels.heights[part], dtype),
            boxes[part],
            traits[part],
            profiles,
            dropped - part.start * RUN,
            known,
            log_slack,
            state.reshape(count, -1),
            tile,
            work,
            np.empty((2, dims)),
            np.empty((len(profiles), part.stop - part.start + 1)),
            np.empty(_BINS),
        )
    state[state[:, :, TOP] < lowest_log(work) / 2, TOP] = -np.inf
    return _log_state(state, TOTAL), _log_state(state, ERROR)


def run_bounds(boxes: Array, traits: Array, box: Array, profiles: Array) -> Array:
    """(runs, profiles): log₂ of the most that each run can add to any query inside `box`."""
    with np.errstate(over="ignore", invalid="ignore"):
        q = np.nansum(squared_gaps(boxes, box) * boxes[:, STEEPNESS], axis=1)[:, None]
        scaled, power = q * profiles[:, RATE], profiles[:, POWER]
        return traits[:, MASS, None] - np.where(power == 0, scaled, power * np.log2(1 + scaled))


def _log_state(state: Array, field: int) -> Array:
    return state[:, :, TOP] + np.log2(state[:, :, field] + 1e-300)


@compiled
def _add_runs(
    queries: Array,
    form: int,
    centres: Array,
    coefficients: Array,
    heights: Array,
    boxes: Array,
    traits: Array,
    profiles: Array,
    dropped: Array,
    known: Array,
    log_slack: float,
    state: Array,
    tile: Array,
    work: Array,
    box: Array,
    bounds: Array,
    bins: Array,
) -> None:
    count, dims = queries.shape
    runs, lanes = len(boxes), tile.shape[1]
    # An odd kernel's pair spills one row past q, into terms that are yet to be written.
    centred, q, terms = work[:dims], work[dims : dims + RUN], work[dims + RUN : dims + 2 * RUN]
    sums = work[dims + 2 * RUN :]
    if len(profiles) == 1:
        terms = q  # In place, both stay in the first-level cache.
    for first in range(0, count, lanes):
        fill_tile(queries, first, tile, box)
        to_lanes(state, first, sums)
        home = _bound_runs(boxes, traits, box, profiles, bounds)
        review = 1
        for step in range(tree_span(runs)):
            if step == review:
                _raise_cutoffs(sums, known, first, log_slack, bounds, bins)
                review *= 4
            run = home ^ step
            if run >= runs:
                continue
            size, start, measured = int(traits[run, SIZE]), run * RUN, False
            for which in range(len(profiles)):
                if bounds[which, run] < bounds[which, runs]:
                    continue
                if not measured:
                    measured = True
                    anchored = traits[run, ANCHORED] != 0
                    for kernel in range(size if anchored else 1):
                        origin = centres[start + kernel] if anchored else boxes[run, ORIGIN]
                        centre_tile(tile, origin, centred)
                        batch = 1 if anchored else size
                        distances(form, coefficients, start + kernel, batch, centred, q[kernel:])
                rate, power = profiles[which, RATE], profiles[which, POWER]
                top = log_terms(q, size, heights, start, rate, power, terms)
                if drops_any(start, size, dropped, first, lanes):
                    top = drop_terms(terms, size, start, dropped, first)
                total = filled(q, 0.0)
                for kernel in range(size):
                    total = total + exp2(load(terms, kernel) - top)

                # Twice the mean fall, in nats, bounds the q of the terms that matter.
                depth = maximum(0.0, (math.log2(RUN) - top) * (2 * math.log(2)))
                shift = ROUNDOFF * traits[run, REACH] * profiles[which, STEEPEST]
                error = fma(depth, ROUNDOFF * traits[run, STRAIN], shift * shift + ROUNDOFF * power)
                error = fma(square_root(depth), shift, error)
                top = top + traits[run, PEAK]
                slot = 3 * which
                old, new = raise_top(sums, slot + TOP, top)
                store(sums, slot + TOTAL, fma(load(sums, slot + TOTAL), old, total * new))
                # A term that rounding has wrongly shrunk still counts at the size it might have.
                might = exp2(minimum(60.0, fma(error, 1.5, top - load(sums, slot + TOP))))
                error = minimum(1e6, error) * total * might
                store(sums, slot + ERROR, fma(load(sums, slot + ERROR), old, error))
        from_lanes(sums, first, state)


@helper
def _bound_runs(boxes: Array, traits: Array, box: Array, profiles: Array, bounds: Array) -> int:
    """Bound what each run can add to the tile, clear the cutoffs, and return the likeliest run."""
    runs, home = len(boxes), 0
    for run in range(runs):
        q = 0.0
        for axis in range(box.shape[1]):
            distance = gap(boxes, run, box, axis)
            q += distance * (distance * boxes[run, STEEPNESS, axis])
        for which in range(len(profiles)):
            drop = fall(q, profiles[which, RATE], profiles[which, POWER])
            bounds[which, run] = traits[run, MASS] - drop
        if bounds[0, run] > bounds[0, home]:
            home = run
    for which in range(len(profiles)):
        bounds[which, runs] = -math.inf
    return home


@helper
def _raise_cutoffs(
    sums: Array, known: Array, first: int, log_slack: float, bounds: Array, bins: Array
) -> None:
    """Find the highest bound below which all runs together stay within every lane's slack."""
    runs = bounds.shape[1] - 1
    for which in range(len(bounds)):
        least = math.inf
        for lane in range(min(sums.shape[1], len(known) - first)):
            # A total is at least a half, unless nothing has been added.
            least = min(least, max(sums[3 * which + TOP, lane] - 1.0, known[first + lane]))
        allowance = least + log_slack
        for level in range(_BINS):
            bins[level] = 0
        beyond = 0
        for run in range(runs):
            below = allowance - bounds[which, run]
            if below >= _BINS:
                beyond += 1
            elif below >= 0:
                bins[int(below)] += 1
        level, share = _BINS, 2.0**-_BINS
        spent = beyond * share
        while level > 0 and spent + bins[level - 1] * 2 * share <= 1:
            level, share = level - 1, 2 * share
            spent += bins[level] * share
        bounds[which, runs] = max(bounds[which, runs], allowance - level)
