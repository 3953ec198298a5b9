"""Weighted sums over each row's neighbours: of their offsets' moments, and of their shapes."""

import numpy as np

from kde_tasks.blocks import Array, Rows
from kde_tasks.pairs.compiling import compiled, helper, read_only
from kde_tasks.pairs.lanes import fma
from kde_tasks.smooth.eights import in_eights, load8, store8, zeros8
from kde_tasks.smooth.graph import gathered


def local_moments(
    own_x: Array, lists: Array, weights: Array, x: Rows, mean_share: float
) -> tuple[Array, Array]:
    """Each row's mean offset m, and the triangle of the offsets' covariance + mean_share·mmᵀ."""
    (count, dims), padded = own_x.shape, in_eights(x.shape[1])
    means = np.empty((count, dims), np.float32)
    spreads = np.empty((count, dims * (dims + 1) // 2), np.float32)
    offsets, weighted = np.zeros((2, lists.shape[1] + 1, padded), np.float32)
    square = np.empty((padded, padded), np.float32)
    for part, local, (their_x,) in gathered(lists, x):
        _moments(
            read_only(own_x[part]),
            read_only(local, np.int32),
            read_only(weights[part], np.float32),
            read_only(their_x),
            np.float32(1 - mean_share),
            offsets,
            weighted,
            square,
            means[part],
            spreads[part],
        )
    return means, spreads


@helper
def gather_offsets(x: Array, row: int, lists: Array, their_x: Array, offsets: Array) -> None:
    """The steps from a row to its neighbours, taken in float64 and only then rounded."""
    for axis in range(x.shape[1]):
        own = x[row, axis]
        for slot in range(lists.shape[1]):
            offsets[slot, axis] = their_x[np.uint64(lists[row, slot]), axis] - own


@compiled
def _moments(
    x: Array,
    lists: Array,
    weights: Array,
    their_x: Array,
    centring: float,
    offsets: Array,
    weighted: Array,
    square: Array,
    means: Array,
    spreads: Array,
) -> None:
    dims, kept, padded = x.shape[1], lists.shape[1], len(square)
    for row in range(len(x)):
        gather_offsets(x, row, lists, their_x, offsets)
        for column in range(0, padded, 8):
            mean = zeros8()
            for slot in range(kept):
                term = load8(offsets, slot * padded + column) * weights[row, slot]
                store8(weighted, slot * padded + column, term)
                mean = mean + term
            store8(offsets, kept * padded + column, mean)
        for axis in range(0, dims, 4):
            for column in range(0, axis + 1, 8):
                s0 = s1 = s2 = s3 = zeros8()
                for slot in range(kept):
                    term = load8(weighted, slot * padded + column)
                    s0 = fma(term, offsets[slot, axis], s0)
                    s1 = fma(term, offsets[slot, axis + 1], s1)
                    s2 = fma(term, offsets[slot, axis + 2], s2)
                    s3 = fma(term, offsets[slot, axis + 3], s3)
                at = axis * padded + column
                store8(square, at, s0)
                store8(square, at + padded, s1)
                store8(square, at + 2 * padded, s2)
                store8(square, at + 3 * padded, s3)
        for axis in range(dims):
            means[row, axis] = offsets[kept, axis]
            start, pull = np.uint64(axis * (axis + 1) // 2), centring * offsets[kept, axis]
            for column in range(axis + 1):
                entry = square[axis, column] - pull * offsets[kept, column]
                spreads[row, start + np.uint64(column)] = entry


def smoothed(own: Array, lists: Array, weights: Array, shapes: Rows) -> Array:
    """Halfway from each row's own shape to the weighted mean of its neighbours' shapes."""
    result = own.copy()
    for part, local, (theirs,) in gathered(lists, shapes):
        given = read_only(weights[part], np.float32), read_only(theirs, np.float32)
        _add_neighbours(read_only(local, np.int32), *given, result[part])
    result /= 2
    return result


@compiled
def _add_neighbours(lists: Array, weights: Array, shapes: Array, result: Array) -> None:
    kept, entries = lists.shape[1], shapes.shape[1]
    for row in range(len(lists)):
        # Thirty-two entries stay in registers while every neighbour is added.
        for at in range(0, entries, 32):
            own, left = row * entries + at, entries - at
            s0 = s1 = s2 = s3 = zeros8()
            o1, o2, o3 = min(8, left - 8), min(16, left - 8), min(24, left - 8)
            for slot in range(kept):
                theirs, weight = lists[row, slot] * entries + at, weights[row, slot]
                s0 = fma(load8(shapes, theirs), weight, s0)
                s1 = fma(load8(shapes, theirs + o1), weight, s1)
                s2 = fma(load8(shapes, theirs + o2), weight, s2)
                s3 = fma(load8(shapes, theirs + o3), weight, s3)
            s0, s1 = s0 + load8(result, own), s1 + load8(result, own + o1)
            s2, s3 = s2 + load8(result, own + o2), s3 + load8(result, own + o3)
            store8(result, own, s0)
            store8(result, own + o1, s1)
            store8(result, own + o2, s2)
            store8(result, own + o3, s3)
