"""The log-sum of packed kernels at each query, for many scales and tails in one pass.

Runs whose kernels together can't matter to a tile are skipped. Alongside each sum goes an
estimate of its rounding error, so that the caller can redo doubtful queries in float64.
"""

import math

import numpy as np

from kde_tasks.blocks import Array
from kde_tasks.pairs.compiling import compiled, helper, read_only
from kde_tasks.pairs.distances import distances
from kde_tasks.pairs.exponentials import exp2
from kde_tasks.pairs.lanes import (
    at_most,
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
from kde_tasks.pairs.packing import (
    ANCHORED,
    LOW_RANK,
    MASS,
    PEAK,
    REACH,
    SIZE,
    STEEPNESS,
    STRAIN,
    STRIP,
    Packed,
)
from kde_tasks.pairs.profiles import (
    SHALLOW_BITS,
    drop_terms,
    drops_any,
    fall,
    log_terms,
    lowest_log,
    raise_top,
    shallow_total,
)
from kde_tasks.pairs.runs import (
    ORIGIN,
    RUN,
    centre_tile,
    fill_tile,
    gap,
    rows_of,
    squared_gaps,
    tree_span,
)

ROUNDOFF = 2 * 2.0**-24
"""Float32's unit roundoff, doubled because errors are added in quadrature, not at their worst."""

_FIELDS = 4
TOP, TOTAL, CARRY, ERROR = range(_FIELDS)
"""A sum's state: it is 2^top · total, give or take 2^top · error. The carry is what rounding left
out of the total, without which thousands of faint runs would add nothing."""

RATE, POWER, STEEPEST = range(3)
"""A profile: its rate and power, and its largest slope against √q for each unit of √fall."""

_BINS = 40


class Summer:
    """A range of a set's runs, read into memory, with the room to sum any of them."""

    def __init__(self, kernels: Packed, part: slice, profiles: Array) -> None:
        dims, dtype = kernels.centres.shape[1], kernels.heights.dtype
        self.boxes, self.traits = read_only(kernels.boxes[part]), read_only(kernels.traits[part])
        self.profiles = read_only(profiles)
        anchored = self.traits[:, ANCHORED].any()
        self._kernels = (
            kernels.form,
            read_only(kernels.centres[rows_of(part)] if anchored else np.empty((0, dims))),
            read_only(kernels.coefficients[part], dtype),
            read_only(kernels.heights[part], dtype),
            self.boxes,
            self.traits,
            self.profiles,
        )
        scratch = STRIP + kernels.coefficients.shape[2] // dims if kernels.form == LOW_RANK else 0
        self._room = (
            vectors(dims * 8 // dtype.itemsize, np.float64).reshape(dims, lane_count(dtype)),
            vectors(dims + 2 * RUN + _FIELDS * len(profiles) + 1 + scratch, dtype),
            np.empty((2, dims)),
            np.empty((len(profiles), len(self.boxes) + 1)),
            np.empty(_BINS),
        )

    def sums(
        self, queries: Array, runs: Array, dropped: Array, known: Array, slack: float
    ) -> Array:
        """(2, queries, profiles): log₂ of the sums over these runs, and of their rounding errors.

        `dropped` names a kernel for each query to leave out, or is empty. `known` is log₂ of what
        the caller will add to each sum. Skipped kernels come to less than `slack` of the two.
        """
        found = np.empty((2, *known.shape))
        inputs = read_only(queries), runs, dropped, read_only(known), math.log2(slack)
        _sum_runs(*inputs, *self._kernels, *self._room, found)
        return found


def least_squares(boxes: Array, box: Array) -> Array:
    """For each run, a floor under q from any of its kernels to any query inside `box`."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.fmax(np.einsum("rd,rd->r", squared_gaps(boxes, box), boxes[:, STEEPNESS]), 0)


def run_bounds(q: Array, traits: Array, profiles: Array) -> Array:
    """(runs, profiles): log₂ of the most that each run can add, if its kernels are `q` away."""
    with np.errstate(over="ignore", invalid="ignore"):
        scaled, power = q[:, None] * profiles[:, RATE], profiles[:, POWER]
        return traits[:, MASS, None] - np.where(power == 0, scaled, power * np.log2(1 + scaled))


@compiled
def _sum_runs(
    queries: Array,
    runs: Array,
    dropped: Array,
    known: Array,
    log_slack: float,
    form: int,
    centres: Array,
    coefficients: Array,
    heights: Array,
    boxes: Array,
    traits: Array,
    profiles: Array,
    tile: Array,
    work: Array,
    box: Array,
    bounds: Array,
    bins: Array,
    found: Array,
) -> None:
    count, dims = queries.shape
    lanes = tile.shape[1]
    # An odd kernel's pair spills one row past q, into terms that are yet to be written.
    centred, q, terms = work[:dims], work[dims : dims + RUN], work[dims + RUN : dims + 2 * RUN]
    sums, scratch = work[dims + 2 * RUN :], work[dims + 2 * RUN + _FIELDS * len(profiles) :]
    if len(profiles) == 1:
        terms = q  # In place, both stay in the first-level cache.
    for first in range(0, count, lanes):
        fill_tile(queries, first, tile, box)
        for slot in range(_FIELDS * len(profiles)):
            store(sums, slot, filled(q, lowest_log(q) if slot % _FIELDS == TOP else 0.0))
        home = _bound_runs(runs, boxes, traits, box, profiles, bounds)
        review = 1
        for step in range(tree_span(len(runs))):
            if step == review:
                _raise_cutoffs(sums, known, first, log_slack, bounds, len(runs), bins)
                review *= 4
            place = home ^ step
            if place >= len(runs):
                continue
            run = runs[place]
            size, start, measured = int(traits[run, SIZE]), run * RUN, False
            for which in range(len(profiles)):
                if bounds[which, place] < bounds[which, len(runs)]:
                    continue
                if not measured:
                    measured = True
                    store(scratch, 0, filled(q, 1.0))
                    anchored = traits[run, ANCHORED] != 0
                    for kernel in range(size if anchored else 1):
                        at, batch = start + kernel, 1 if anchored else size
                        own = min(at, len(centres) - 1)
                        centre_tile(tile, centres[own] if anchored else boxes[run, ORIGIN], centred)
                        distances(form, coefficients, at, batch, centred, q[kernel:], scratch)
                rate, power = profiles[which, RATE], profiles[which, POWER]
                slot, drops = _FIELDS * which, drops_any(start, size, dropped, first, lanes)
                deep = at_most(load(sums, slot + TOP), traits[run, PEAK] - SHALLOW_BITS)
                if power or drops or deep:
                    top = log_terms(q, size, heights, start, rate, power, terms)
                    if drops:
                        top = drop_terms(terms, size, start, dropped, first)
                    total = filled(q, 0.0)
                    for kernel in range(0, size, 2):
                        total = total + exp2(load(terms, kernel) - top)
                        total = total + exp2(load(terms, kernel + 1) - top)
                else:
                    top, total = shallow_total(q, size, heights, start, rate)

                # Twice the mean fall, in nats, bounds the q of the terms that matter. A Student-t
                # answers to a relative error in q by no more than its power.
                depth = maximum(0.0, (math.log2(RUN) - top) * (2 * math.log(2)))
                lever = minimum(2 * power, depth) if power else depth
                shift = ROUNDOFF * traits[run, REACH] * profiles[which, STEEPEST]
                error = fma(depth - lever, ROUNDOFF, shift * shift + ROUNDOFF * power)
                error = fma(lever * load(scratch, 0), ROUNDOFF * traits[run, STRAIN], error)
                error = fma(square_root(lever), shift, error)
                top = top + traits[run, PEAK]
                old, new = raise_top(sums, slot + TOP, top)
                before = load(sums, slot + TOTAL) * old
                added = fma(load(sums, slot + CARRY), old, total * new)
                store(sums, slot + TOTAL, before + added)
                store(sums, slot + CARRY, added - (load(sums, slot + TOTAL) - before))
                # A term that rounding has wrongly shrunk still counts at the size it might have.
                might = exp2(minimum(60.0, fma(error, 1.5, top - load(sums, slot + TOP))))
                error = minimum(1e6, error) * total * might
                store(sums, slot + ERROR, fma(load(sums, slot + ERROR), old, error))
        for lane in range(min(lanes, count - first)):
            for which in range(len(profiles)):
                found[0, first + lane, which] = _log_state(sums, _FIELDS * which, TOTAL, lane)
                found[1, first + lane, which] = _log_state(sums, _FIELDS * which, ERROR, lane)


@helper
def _log_state(sums: Array, slot: int, field: int, lane: int) -> float:
    top = float(sums[slot + TOP, lane])
    top = -math.inf if top < lowest_log(sums) / 2 else top
    return top + math.log2(sums[slot + field, lane] + 1e-300)


@helper
def _bound_runs(
    runs: Array, boxes: Array, traits: Array, box: Array, profiles: Array, bounds: Array
) -> int:
    """Bound what each run can add to the tile, clear the cutoffs, and find the likeliest."""
    home = 0
    for place in range(len(runs)):
        q, run = 0.0, runs[place]
        for axis in range(box.shape[1]):
            distance = gap(boxes, run, box, axis)
            q += distance * (distance * boxes[run, STEEPNESS, axis])
        for which in range(len(profiles)):
            drop = fall(q, profiles[which, RATE], profiles[which, POWER])
            bounds[which, place] = traits[run, MASS] - drop
        if bounds[0, place] > bounds[0, home]:
            home = place
    for which in range(len(profiles)):
        bounds[which, len(runs)] = -math.inf
    return home


@helper
def _raise_cutoffs(
    sums: Array, known: Array, first: int, log_slack: float, bounds: Array, runs: int, bins: Array
) -> None:
    """Find the highest bound below which all runs together stay within every lane's slack."""
    for which in range(len(bounds)):
        least = math.inf
        for lane in range(min(sums.shape[1], len(known) - first)):
            so_far = _log_state(sums, _FIELDS * which, TOTAL, lane)
            least = min(least, max(so_far, known[first + lane, which]))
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
