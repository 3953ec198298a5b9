"""Many small symmetric matrices, each held as its lower triangle, row after row, in float32."""

from functools import cache

import numpy as np

from kde_tasks.blocks import Array
from kde_tasks.pairs.compiling import compiled, read_only
from kde_tasks.pairs.lanes import filled, fma, load, maximum, square_root, store, vectors
from kde_tasks.pairs.runs import from_lanes, to_lanes


@cache
def places(dims: int) -> tuple[Array, Array]:
    """The row and the column of each of a triangle's entries."""
    return np.tril_indices(dims)


def as_triangle(matrix: Array) -> Array:
    return matrix[places(len(matrix))].astype(np.float32)


def as_square(triangle: Array, dims: int) -> Array:
    square = np.empty((dims, dims))
    square[places(dims)] = square.T[places(dims)] = triangle
    return square


def copies(dims: int) -> Array:
    """How often each of a triangle's entries stands in the whole matrix."""
    rows, columns = places(dims)
    return np.where(rows == columns, np.float32(1), np.float32(2))


def relative_sizes(triangles: Array, shape: Array) -> Array:
    """tr(shape⁻¹·matrix)/d of each matrix."""
    dims = len(shape)
    return np.einsum("nt,t->n", triangles, as_triangle(np.linalg.inv(shape)) * copies(dims) / dims)


def factors(triangles: Array, dims: int) -> tuple[Array, Array]:
    """Each matrix's Cholesky factor, and its volume, the d-th root of its determinant."""
    return _run(triangles, dims, invert=False)


def inverses(triangles: Array, dims: int) -> tuple[Array, Array]:
    """Each matrix's inverse, and its volume."""
    return _run(triangles, dims, invert=True)


def _run(triangles: Array, dims: int, invert: bool) -> tuple[Array, Array]:
    results, pivots = np.empty(triangles.shape, np.float32), np.empty((len(triangles), dims), "f4")
    tile, reciprocals = vectors(triangles.shape[1], np.float64), vectors(dims, np.float64)
    _factorise(read_only(triangles, np.float32), invert, tile, reciprocals, results, pivots)
    return results, np.exp(np.einsum("nd->n", np.log(pivots)) * (-2 / dims))


@compiled
def _factorise(
    triangles: Array, invert: bool, tile: Array, reciprocals: Array, results: Array, pivots: Array
) -> None:
    """One matrix in each lane, in float64. `pivots` gets 1 over the factor's diagonal."""
    dims = len(reciprocals)
    for first in range(0, len(triangles), tile.shape[1]):
        to_lanes(triangles, first, tile)
        for row in range(dims):
            start = row * (row + 1) // 2
            for column in range(row + 1):
                other = column * (column + 1) // 2
                rest = entry = load(tile, start + column)
                for at in range(column):
                    rest = rest - load(tile, start + at) * load(tile, other + at)
                if column < row:
                    store(tile, start + column, rest * load(reciprocals, column))
                else:
                    # Below this, a pivot is only the input's rounding.
                    root = square_root(maximum(rest, fma(entry, 1e-7, 1e-36)))
                    store(tile, start + row, root)
                    store(reciprocals, row, 1.0 / root)
        for row in range(dims if invert else 0):
            start = row * (row + 1) // 2
            for column in range(row):
                total = filled(tile, 0.0)
                for at in range(column, row):
                    total = total - load(tile, start + at) * load(tile, at * (at + 1) // 2 + column)
                store(tile, start + column, total * load(reciprocals, row))
            store(tile, start + row, load(reciprocals, row))
        for row in range(dims if invert else 0):
            for column in range(row + 1):
                total = filled(tile, 0.0)
                for at in range(row, dims):
                    start = at * (at + 1) // 2
                    total = fma(load(tile, start + row), load(tile, start + column), total)
                store(tile, row * (row + 1) // 2 + column, total)
        from_lanes(tile, first, results)
        from_lanes(reciprocals, first, pivots)
