"""Kernels' triangular factors after a linear map, such as a choice or an order of columns."""

import math

import numpy as np

from kde_tasks.blocks import Array, Engine, take
from kde_tasks.model import KernelSet
from kde_tasks.pairs.compiling import compiled, helper, inlined, read_only

UNSQUARABLE = 1e-150


def full_widths(kernels: KernelSet, back: Array) -> Array:
    """Each kernel's H in units whose steps are Δy @ back, packed as the widths of a full set."""
    size = math.prod(kernels.widths.shape[1:]) + back.shape[1] ** 2
    cost = 20 * back.size
    return Engine().map(_full_widths, len(kernels), kernels, back, width=size, cost=cost)[0][:]


def full_widths_at(kernels: KernelSet, index: Array, back: Array) -> Array:
    return _mapped(kernels, take(kernels.widths, index), back)


def as_low_rank(kernels: KernelSet, widths: Array) -> Array:
    """(n, 1 + r, d): the widths of any set but a full one, as a low-rank set holds them."""
    if kernels.shape == "low-rank":
        return widths
    return np.broadcast_to(widths, (len(widths), kernels.dims))[:, None]


def _full_widths(block: slice, kernels: KernelSet, back: Array) -> Array:
    return _mapped(kernels, kernels.widths[block], back)


def _mapped(kernels: KernelSet, widths: Array, back: Array) -> Array:
    dims, is_full = kernels.dims, kernels.shape == "full"
    flat = widths if is_full else as_low_rank(kernels, widths).reshape(len(widths), -1)
    rank = 0 if is_full else flat.shape[1] // dims - 1
    gains = np.ascontiguousarray(back * math.sqrt(kernels.scale))
    stacked = np.empty((max(dims + rank, back.shape[1]), back.shape[1]))
    packed = np.empty((len(flat), math.comb(back.shape[1] + 1, 2)))
    _factorise(read_only(flat), is_full, rank, gains, stacked, packed)
    return packed


@compiled
def _factorise(
    widths: Array, is_full: bool, rank: int, back: Array, stacked: Array, packed: Array
) -> None:
    """QR of each Hᵀ·back, because the Cholesky factor of its square would lose twice the digits."""
    dims, size = back.shape
    for i in range(len(widths)):
        for row in range(len(stacked)):
            for column in range(size):
                stacked[row, column] = 0
        for axis in range(dims):
            if is_full:
                for row in range(axis + 1):
                    _add(stacked, row, widths[i, axis * (axis + 1) // 2 + row], back, axis)
            else:
                _add(stacked, axis, widths[i, axis], back, axis)
                for vector in range(rank):
                    _add(stacked, dims + vector, widths[i, (1 + vector) * dims + axis], back, axis)
        _triangulate(stacked)
        for column in range(size):
            for row in range(column + 1):
                value = stacked[row, column] if stacked[row, row] >= 0 else -stacked[row, column]
                packed[i, column * (column + 1) // 2 + row] = value


@inlined
def _add(stacked: Array, row: int, factor: float, back: Array, axis: int) -> None:
    for column in range(back.shape[1]):
        stacked[row, column] += factor * back[axis, column]


@helper
def _triangulate(matrix: Array) -> None:
    """Rotate each entry into the next one above it, so that zeros cost nothing and stay zero."""
    height, size = matrix.shape
    for column in range(size):
        below = -1
        for row in range(height - 1, column - 1, -1):
            if abs(matrix[row, column]) < UNSQUARABLE and row > column:
                continue
            if below >= 0:
                a, b = matrix[row, column], matrix[below, column]
                inverse = 1 / math.sqrt(a * a + b * b)
                cosine, sine = a * inverse, b * inverse
                # Unsigned indexes need no check for wrapping, so the loop runs in vectors.
                for j in range(np.uint64(column), np.uint64(size)):
                    upper, lower = matrix[row, j], matrix[below, j]
                    matrix[row, j] = cosine * upper + sine * lower
                    matrix[below, j] = cosine * lower - sine * upper
            below = row
