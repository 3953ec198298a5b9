"""Sums that visit far fewer than all pairs, within a slack.

In any dimension, each tile of queries skips the runs that are bounded below its slack. In up to
three, a descent of the queries' k-d tree also sets aside, at each node, the runs whose sum is
smooth across that node. They are summed at a few Chebyshev nodes and interpolated, if the series
has converged, and are otherwise handed to the node's halves. That serves heavy tails and wide
kernels, which can't be skipped.
"""

import math
from typing import NamedTuple

import numpy as np

from kde_tasks.blocks import Array, pieces
from kde_tasks.pairs import interpolation
from kde_tasks.pairs.packing import SHARPNESS, SKEW, STEEPNESS, Packed
from kde_tasks.pairs.runs import HIGH, LOW, RUN, box_of, boxes_of, in_runs, runs_of
from kde_tasks.pairs.sums import POWER, RATE, STEEPEST, Summer, least_squares, run_bounds

_LEAST_TO_DESCEND = {1: 4096, 2: 20_000, 3: 40_000}
"""By dimensions: queries, and kernels that a query can't skip."""

_MOST_FLAT_RUNS = 2500
"""With more, bounding every run for every tile costs more than a descent."""

_LEAF_ROWS = {1: 1024, 2: 256, 3: 256}
_FEW_RUNS, _MOST_FLAT_ROWS = 8, 4096

_PROMISING = {1: (3.0, 3.0), 2: (1.4, 4.0), 3: (1.2, 4.0)}
"""The roughness of a run's widest kernel, in its core and in its tail, above which the series
seldom converges."""

_BAND_PAIRS, _MOST_BANDS = 300_000, 6

_RESOLVED_CORE, _RESOLVED_TAIL = 0.4, 0.8
"""The most roughness that any kernel may have for each order, lest it hide between nodes."""

_FAINT_BITS = 24
"""Runs bounded this far below the likeliest will probably be skipped."""

_FINEST_SUMMARY = 1e-6


class Plan(NamedTuple):
    orders: bool
    """Whether the queries should be put in spatial order."""
    descends: bool


def plan(kernels: Packed, queries: int, profiles: Array) -> Plan:
    """What will pay, judging by how the runs would see each other as tiles of queries."""
    runs, dims = kernels.boxes.shape[0], kernels.centres.shape[1]
    if queries < 512 or runs < 32:
        return Plan(False, False)
    boxes, traits = kernels.boxes[:], kernels.traits[:]
    probes = boxes[runs // 8 :: runs // 4]
    bounds = np.array([run_bounds(least_squares(boxes, box), traits, profiles) for box in probes])
    faint = (bounds < bounds.max(axis=1, keepdims=True) - _FAINT_BITS).mean()
    least = _LEAST_TO_DESCEND.get(dims, math.inf)
    descends = queries >= least and (runs * (1 - faint) * RUN >= least or runs > _MOST_FLAT_RUNS)
    return Plan(bool(descends or faint > 0.1), bool(descends))


def block_sums(
    queries: Array,
    kernels: Packed,
    profiles: Array,
    dropped: Array,
    known: Array,
    slack: float,
    descends: bool,
) -> Array:
    """`Summer.sums` over all the kernels, which are read a piece at a time.

    With `descends`, the queries are in spatial order, and errors include those of summaries.
    """
    parts = pieces(kernels.coefficients, kernels.heights)
    if len(parts) == 1 and not descends:
        summer = Summer(kernels, parts[0], profiles)
        return summer.sums(queries, np.arange(len(summer.boxes)), dropped, known, slack)

    tally = _Tally(queries, known, slack)
    everyone = slice(0, len(queries))
    q = least_squares(kernels.boxes[:], box_of(queries))
    bounds = run_bounds(q, kernels.traits[:], profiles)
    parts.sort(key=lambda part: -bounds[part].max())
    needed = np.ones(len(bounds), bool)
    for done, part in enumerate(parts):
        if done == 1:
            needed = tally.needed(everyone, bounds)
        runs = np.flatnonzero(needed[part])
        if len(runs):
            descent = _Descent(Summer(kernels, part, profiles), dropped - part.start * RUN, tally)
            if descends:
                descent.visit(everyone, runs)
            else:
                descent.sum_pairs(everyone, runs, 1 / (len(parts) - done))
    return tally.found


class _Tally:
    """The sums of a block of queries so far, and what is left of their slack."""

    def __init__(self, queries: Array, known: Array, slack: float) -> None:
        self.queries, self.known = queries, known
        self.found = np.full((2, *known.shape), -np.inf)
        self.summarises = slack > _FINEST_SUMMARY
        self._for_skipping = np.full(len(queries), slack)
        self.for_summaries = np.full(known.shape, 1.5 * slack)

    def floor(self, rows: slice | Array) -> Array:
        """log₂ of what these sums will at least come to, with what is known."""
        return np.fmax(self.found[0, rows], self.known[rows])

    def add(self, rows: slice | Array, found: Array) -> None:
        self.found[:, rows] = np.logaddexp2(self.found[:, rows], found)

    def spend(self, rows: slice | Array, share: float) -> float:
        """A share of these rows' slack for skipping."""
        slack = self._for_skipping[rows].min() * share
        self._for_skipping[rows] -= slack
        return float(slack)

    def needed(self, rows: slice, bounds: Array) -> Array:
        """Which runs remain, after as many as can be skipped together."""
        shares = np.exp2((bounds - self.floor(rows).min(axis=0)).max(axis=1))
        order = np.argsort(shares)
        totals, most = np.cumsum(shares[order]), self._for_skipping[rows].min() / 4
        skipped = int(np.searchsorted(totals, most))
        if skipped:
            self._for_skipping[rows] -= totals[skipped - 1]
        needed = np.ones(len(bounds), bool)
        needed[order[:skipped]] = False
        return needed


class _Descent:
    """Adds runs of one piece to a tally. Nodes are the aligned ranges of `spatial_order`."""

    def __init__(self, summer: Summer, dropped: Array, tally: _Tally) -> None:
        self._summer, self._dropped, self._tally = summer, dropped, tally
        self._dims = tally.queries.shape[1]
        self._boxes = boxes_of(in_runs(tally.queries))

    def visit(self, rows: slice, runs: Array) -> None:
        if len(runs) == 0:
            return
        if rows.stop - rows.start <= _LEAF_ROWS[self._dims] or len(runs) <= _FEW_RUNS:
            self.sum_pairs(rows, runs, 1 / 2)
            return
        leaves = self._boxes[runs_of(rows)]
        box = np.stack([leaves[:, LOW].min(axis=0), leaves[:, HIGH].max(axis=0)])
        boxes = self._summer.boxes[runs]
        q = least_squares(boxes, box)
        bounds = run_bounds(q, self._summer.traits[runs], self._summer.profiles)
        roughness = self._roughness(boxes, q, (box[HIGH] - box[LOW]) / 2)
        if len(self._dropped):
            roughness[np.isin(runs, self._dropped[rows] // RUN)] = np.inf
        smooth = roughness <= 1
        likeliest = np.maximum(bounds.max(axis=0), self._tally.floor(rows).min(axis=0))
        faint = (bounds < likeliest - _FAINT_BITS).all(axis=1)
        if self._stays_rough(rows, roughness[~faint]):
            self.sum_pairs(rows, runs, 1 / 2)
            return
        later = smooth | faint
        # The near runs go first, because the slack for the others is a share of their sum.
        self._visit_halves(rows, runs[~later])
        if not later.any():
            return
        whole = bool(smooth[(bounds - likeliest).max(axis=1).argmax()] and q.min() == 0)
        later[later] = self._tally.needed(rows, bounds[later])
        chosen = np.flatnonzero(smooth & later)
        if len(chosen):
            order = interpolation.ORDERS[self._dims]
            risks = (bounds - likeliest).max(axis=1) + order * np.log2(roughness)
            chosen = chosen[np.argsort(risks[chosen])]
            later[chosen[: self._summarise(rows, box, runs[chosen], whole)]] = False
        self._visit_halves(rows, runs[later])

    def sum_pairs(self, rows: slice | Array, runs: Array, share: float) -> None:
        tally = self._tally
        slack, queries = tally.spend(rows, share), tally.queries[rows]
        dropped = self._dropped[rows] if len(self._dropped) else self._dropped
        tally.add(rows, self._summer.sums(queries, runs, dropped, tally.floor(rows), slack))

    def _stays_rough(self, rows: slice, roughness: Array) -> bool:
        """Whether these are Gaussians that are mostly too narrow for any node below."""
        count = rows.stop - rows.start
        if count > _MOST_FLAT_ROWS or self._summer.profiles[:, POWER].any():
            return False
        shrinking = (count / (2 * _LEAF_ROWS[self._dims])) ** (1 / self._dims)
        return bool(3 * (roughness <= shrinking).sum() < len(roughness))

    def _visit_halves(self, rows: slice, runs: Array) -> None:
        middle = rows.start + (1 << (rows.stop - rows.start - 1).bit_length() - 1)
        self.visit(slice(rows.start, middle), runs)
        self.visit(slice(middle, rows.stop), runs)

    def _roughness(self, boxes: Array, q: Array, half: Array) -> Array:
        """Each run's across a box `q` away, over the most that is promising and safe.

        A kernel's roughness is the half-side in units of the length over which it bends: its
        width, or for a Student-t, further out, a share of the distance to it.
        """
        if not self._tally.summarises:
            return np.full(len(q), np.inf)
        profiles, squares = self._summer.profiles, half * half
        rates = np.where(profiles[:, POWER] == 0, 0, profiles[:, RATE])
        slopes, scaled = profiles[:, STEEPEST] ** 2, q[:, None] * rates
        near, far = _PROMISING[self._dims]
        widest = (boxes[:, STEEPNESS] @ squares)[:, None] / (near**2 + far**2 * scaled)
        core = (boxes[:, SHARPNESS] * squares).max(axis=1, keepdims=True) / (1 + scaled)
        tail = (boxes[:, SKEW] * squares).max(axis=1, keepdims=True) / scaled
        sharpest = np.minimum(core / _RESOLVED_CORE**2, tail / _RESOLVED_TAIL**2)
        hiding = sharpest / interpolation.ORDERS[self._dims] ** 2
        return np.sqrt((slopes * np.maximum(widest, hiding)).max(axis=1))

    def _summarise(self, rows: slice, box: Array, runs: Array, whole: bool) -> int:
        """Interpolate as many of these runs, from the first on, as nearly all rows can afford.

        They are tried in bands, unless they surround the box and are smoother `whole`.
        """
        tally, dims = self._tally, self._dims
        middle, half = (box[HIGH] + box[LOW]) / 2, (box[HIGH] - box[LOW]) / 2
        nodes = middle + half * interpolation.nodes(dims)
        floor, slack = tally.floor(rows), tally.for_summaries[rows] / 2
        spare = min(len(nodes) // 2, len(floor) // 8)
        usual_floor = np.partition(floor + np.log2(slack), spare, axis=0)[spare]
        bands = 1 if whole else min(_MOST_BANDS, 1 + len(runs) * RUN * len(nodes) // _BAND_PAIRS)

        nothing = np.full((len(nodes), floor.shape[1]), -np.inf)
        at_nodes, taken = np.stack([nothing, nothing]), 0
        for band in np.array_split(runs, bands):
            more = self._summer.sums(nodes, band, self._dropped[:0], nothing, 1e-300)
            trial = np.logaddexp2(at_nodes, more)
            log_unit = trial[0].max(axis=0)
            values = np.exp2(trial[0] - log_unit)
            coefficients, error = interpolation.series(values, dims)
            if not (whole or (error <= np.exp2(usual_floor - log_unit)).all()):
                break
            at_nodes, taken, best = trial, taken + len(band), (log_unit, coefficients, error)
        if not taken:
            return 0

        log_unit, coefficients, error = best
        places = (tally.queries[rows] - middle) / np.where(half > 0, half, 1)
        values = np.maximum(interpolation.evaluate(coefficients, places.T.copy()), 0)
        charge = error / (np.exp2(floor - log_unit) + values)
        errors = error + values * np.exp2((at_nodes[1] - at_nodes[0]).max(axis=0))
        found = log_unit + np.log2([values, errors])
        stragglers = np.flatnonzero(~(charge <= slack).all(axis=1))
        if len(stragglers) > min(2 * len(nodes), len(floor) // 2):
            return 0
        found[:, stragglers], charge[stragglers] = -np.inf, 0
        tally.add(rows, found)
        tally.for_summaries[rows] -= charge
        if len(stragglers):
            self.sum_pairs(rows.start + stragglers, np.sort(runs[:taken]), 1 / 8)
        return taken
