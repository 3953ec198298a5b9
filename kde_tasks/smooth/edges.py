"""Which of its listed neighbours each row listens to, and how much."""

from functools import cache

import numpy as np

from kde_tasks.blocks import Array, Engine, Rows
from kde_tasks.pairs.compiling import compiled, read_only
from kde_tasks.pairs.exponentials import exp2
from kde_tasks.pairs.lanes import filled, fma, load, maximum, minimum, store, vectors
from kde_tasks.pairs.runs import from_lanes, to_lanes
from kde_tasks.smooth import triangles
from kde_tasks.smooth.eights import in_eights, load8, sum8, zeros8
from kde_tasks.smooth.graph import Graph, gathered
from kde_tasks.smooth.moments import gather_offsets

_NO_NEIGHBOUR = np.float32(1e36)
_HALVINGS = 14


def as_metrics(inverses: Array, dims: int) -> Array:
    """Triangles of inverse shapes as `edges` reads them, with each row padded to eights."""
    sources, counts = _padding(dims)
    return inverses.take(sources, axis=1) * counts


@cache
def _padding(dims: int) -> tuple[Array, Array]:
    starts = np.cumsum([0, *(in_eights(row + 1) for row in range(dims))])
    rows, columns = triangles.places(dims)
    sources, counts = np.zeros(starts[-1], int), np.zeros(starts[-1], np.float32)
    sources[starts[rows] + columns] = np.arange(len(rows))
    counts[starts[rows] + columns] = triangles.copies(dims)
    return sources, counts


def edges(graph: Graph, metrics: Rows, size: int, listed: int, engine: Engine) -> tuple[Rows, ...]:
    """Each row's 2·size nearest among its first `listed` neighbours, and their weights.

    A pair's distance is the larger of those in its two rows' metrics. Weights fall with it as
    in MLL, but only so steeply that `size` neighbours count. That is what stops the collapse.
    """
    listed = min(listed, graph.neighbours.shape[1])
    arguments = graph.rows.x, graph.neighbours, metrics, size, listed
    width = 3 * listed + metrics.shape[1]
    cost = listed * (4 * metrics.shape[1] + 200)
    return engine.map(_edges, len(graph.rows), *arguments, width=width, cost=cost)


def _edges(
    block: slice, x: Rows, neighbours: Rows, metrics: Rows, size: int, listed: int
) -> tuple[Array, Array]:
    lists = np.ascontiguousarray(neighbours[block][:, :listed])
    own_x, own_metrics = read_only(x[block]), read_only(metrics[block], np.float32)
    q = np.empty(lists.shape, np.float32)
    offsets = np.zeros((listed, in_eights(x.shape[1])), np.float32)
    for part, local, (their_x, theirs) in gathered(lists, x, metrics):
        others = read_only(local, np.int32), read_only(their_x), read_only(theirs, np.float32)
        _distances(own_x[part], own_metrics[part], *others, offsets, q[part])
    q[lists == np.arange(block.start, block.stop, dtype=np.int32)[:, None]] = _NO_NEIGHBOUR
    kept = min(2 * size, listed)
    limits = np.partition(q, kept - 1, axis=1)[:, kept - 1].copy()
    chosen, weights = np.empty((len(q), kept), np.int32), np.empty((len(q), kept), np.float32)
    _choose(read_only(lists, np.int32), q, limits, chosen, weights)
    _weigh(weights, min(size, 0.8 * kept), vectors(kept, np.float32))
    return chosen, weights


@compiled
def _distances(
    x: Array,
    metrics: Array,
    lists: Array,
    their_x: Array,
    their_metrics: Array,
    offsets: Array,
    q: Array,
) -> None:
    dims, stride = x.shape[1], metrics.shape[1]
    for row in range(len(x)):
        gather_offsets(x, row, lists, their_x, offsets)
        for slot in range(lists.shape[1]):
            own_at, their_at = row * stride, lists[row, slot] * stride
            own = theirs = zeros8()
            for axis in range(dims):
                own_row = their_row = zeros8()
                for column in range(0, axis + 1, 8):
                    values = load8(offsets, slot * offsets.shape[1] + column)
                    own_row = fma(load8(metrics, own_at), values, own_row)
                    their_row = fma(load8(their_metrics, their_at), values, their_row)
                    own_at, their_at = own_at + 8, their_at + 8
                value = offsets[slot, axis]
                own, theirs = fma(own_row, value, own), fma(their_row, value, theirs)
            q[row, slot] = max(sum8(own), sum8(theirs))


@compiled
def _choose(lists: Array, q: Array, limits: Array, chosen: Array, excess: Array) -> None:
    """The neighbours within each row's limit, and how much farther each is than the nearest."""
    kept = chosen.shape[1]
    for row in range(len(q)):
        limit, least, ties = limits[row], limits[row], kept
        for slot in range(q.shape[1]):
            ties -= q[row, slot] < limit
            least = min(least, q[row, slot])
        place = slot = 0
        while place < kept and slot < q.shape[1]:
            chosen[row, place], excess[row, place] = lists[row, slot], q[row, slot] - least
            tied = q[row, slot] == limit
            place += (q[row, slot] < limit) | (tied & (ties > 0))
            ties, slot = ties - tied, slot + 1


@compiled
def _weigh(excess: Array, size: float, tile: Array) -> None:
    """Replace distances by weights whose effective count is `size`, bisecting log₂ of the rate."""
    for first in range(0, len(excess), tile.shape[1]):
        to_lanes(excess, first, tile)
        log_rate, step = filled(tile, -16.0), 32.0
        rate = total = filled(tile, 0.0)
        for _ in range(_HALVINGS):
            rate = 0.0 - exp2(log_rate)
            total = squares = filled(tile, 0.0)
            for slot in range(len(tile)):
                weight = exp2(maximum(-50.0, rate * load(tile, slot)))
                total, squares = total + weight, fma(weight, weight, squares)
            too_flat = (total * total - squares * size) * 1e30
            log_rate = log_rate + minimum(step, maximum(-step, too_flat))
            step /= 2
        for slot in range(len(tile)):
            # Weights too small to count become exactly zero, or a wild row's offset would.
            weight = exp2(maximum(-50.0, rate * load(tile, slot))) - 2.0**-20
            store(tile, slot, maximum(0.0, weight) / total)
        from_lanes(tile, first, excess)


def attention(lists: Rows, weights: Rows, engine: Engine) -> Array:
    """The total weight that the other rows give to each row."""
    count, kept = lists.shape
    totals = np.zeros(count)
    for rows, sums in engine.collect(_attention, count, lists, weights, width=2 * kept):
        totals[rows] += sums
    return totals


def _attention(block: slice, lists: Rows, weights: Rows) -> tuple[Array, Array]:
    listed = lists[block].ravel()
    low = listed.min()
    sums = np.bincount(listed - low, weights[block].ravel())
    rows = np.flatnonzero(sums)
    return (rows + low).astype(np.int32), sums[rows]
